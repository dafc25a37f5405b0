"""Rejection of unknown and repeated request fields, both of which FastAPI ignores silently."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from fastapi import Request

from sigray.errors import UsageError


async def reject_unknown_fields(request: Request) -> None:
    """Validate the names in the query string and the form against the route's OpenAPI operation.

    Raises:
        UsageError: A field is unknown, or is repeated although it is not an array.
    """
    openapi = request.app.openapi()
    if not (operations := openapi["paths"].get(request.scope["route"].path_format)):
        return  # The files of the web page are not in the OpenAPI document.
    operation = operations[request.method.lower()]
    parameters = operation.get("parameters", [])
    query_schemas = {item["name"]: item["schema"] for item in parameters if item["in"] == "query"}
    _validate_fields("query", request.query_params.multi_items(), query_schemas)
    if form_schema := get_form_schema(operation, openapi):
        _validate_fields("form", (await request.form()).multi_items(), form_schema["properties"])


def get_form_schema(operation: Mapping[str, Any], openapi: Mapping[str, Any]) -> Any:
    """Return the JSON schema of the multipart form of `operation`, or None if it has no body."""
    if not (body := operation.get("requestBody")):
        return None
    name = body["content"]["multipart/form-data"]["schema"]["$ref"].rpartition("/")[2]
    return openapi["components"]["schemas"][name]


def _validate_fields(
    location: str, fields: Iterable[tuple[str, object]], schemas: Mapping[str, Any]
) -> None:
    for name, count in Counter(name for name, _ in fields).items():
        if name not in schemas:
            allowed = ", ".join(schemas) or "none"
            raise UsageError(f"Unknown {location} field {name[:100]!r}. Allowed: {allowed}.")
        variants = schemas[name].get("anyOf", [schemas[name]])
        if count > 1 and all(variant.get("type") != "array" for variant in variants):
            raise UsageError(f"The {location} field {name!r} takes one value, but has {count}.")
