"""Presentation of an evaluation as tables, warnings, JSON, HTML and MLflow runs."""
