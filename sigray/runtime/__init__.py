"""Process-level infrastructure: configuration, environment variables, Ray and MLflow."""
