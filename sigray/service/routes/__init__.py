"""The HTTP routes, one module per resource.

The name of a route (its function name unless `name=` is given) is its OpenAPI operation id, its
parameter names are the fields of the request, and its docstring is its OpenAPI description.
"""
