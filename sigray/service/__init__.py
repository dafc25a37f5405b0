"""The HTTP service. `app` builds an ASGI application, and `deployment` runs it on Ray Serve."""
