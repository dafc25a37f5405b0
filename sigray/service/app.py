"""The FastAPI application. It does not depend on Ray."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from sigray.errors import SigrayError
from sigray.service.config import ServiceConfig
from sigray.service.dependencies import ReplicaState
from sigray.service.errors import append_client_remedy, make_error_response
from sigray.service.guards import PUBLIC_PATHS, AuthAndLimitsMiddleware
from sigray.service.routes import batches, signers, system, verification
from sigray.service.schemas import Error
from sigray.service.validation import get_form_schema, reject_unknown_fields


def create_app(config: ServiceConfig) -> FastAPI:
    """Return the application of one replica. It opens the model and the store at startup."""

    @asynccontextmanager
    async def manage_replica_state(app: FastAPI) -> AsyncIterator[None]:
        with closing(ReplicaState(config)) as app.state.replica:
            yield

    app = _Application(
        title="sigray",
        summary="Find handwritten signatures in documents, and tell genuine ones from forgeries.",
        version=version("sigray"),
        lifespan=manage_replica_state,
        docs_url=None,  # Swagger UI and ReDoc load their scripts from a CDN.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        redirect_slashes=False,
        dependencies=[Depends(reject_unknown_fields)],
        generate_unique_id_function=lambda route: route.name,
        responses={
            "4XX": {"model": Error, "description": "The request was rejected."},
            "5XX": {"model": Error, "description": "The service failed or is unavailable."},
        },
        exception_handlers={
            SigrayError: _handle_sigray_error,
            RequestValidationError: _handle_validation_error,
            HTTPException: _handle_http_exception,
        },
    )
    app.add_middleware(AuthAndLimitsMiddleware, api_key_sha256=config.api_key_sha256)
    for module in (verification, signers, batches, system):
        app.include_router(module.router)
    return app


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Add the rules that are enforced outside FastAPI: the API key and no unknown fields."""
        if self.openapi_schema:
            return self.openapi_schema
        openapi = super().openapi()
        openapi["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, operations in openapi["paths"].items():
            for operation in operations.values():
                operation["security"] = [] if path in PUBLIC_PATHS else [{"key": []}]
                if form_schema := get_form_schema(operation, openapi):
                    form_schema["additionalProperties"] = False
        return openapi


async def _handle_sigray_error(request: Request, error: SigrayError) -> Response:
    message = append_client_remedy(str(error), error.reason, request.scope)
    return make_error_response(error.reason, message)


async def _handle_validation_error(_: Request, error: RequestValidationError) -> Response:
    # Omit the "input" of each item, which can be an entire file.
    lines = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}." for item in error.errors()[:5])
    return make_error_response("bad_request", " ".join(lines))


async def _handle_http_exception(_: Request, error: HTTPException) -> Response:
    if isinstance(cause := error.__cause__, OSError):  # FastAPI reports a full disk as a bad body.
        return make_error_response("storage", f"The upload could not be saved: {cause.strerror}.")
    if error.status_code == 404:
        return make_error_response("not_found", "Unknown route. /openapi.json lists the routes.")
    response = make_error_response("bad_request", error.detail)
    response.status_code = error.status_code
    response.headers.update(error.headers or {})
    return response
