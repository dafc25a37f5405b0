"""ASGI middleware for authentication and request limits.

The Ray Serve proxy imports this module, so it must not import slow-loading libraries.
"""

import asyncio
import hashlib
import hmac
import logging
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sigray.service import limits
from sigray.service.limits import LimitedRequest, get_route_path

PUBLIC_PATHS = {"/", "/page.css", "/page.js", "/openapi.json", "/healthz"}
_SERVE_PROXY_PATHS = {"/-/routes", "/-/healthz"}
_UNAVAILABLE_MESSAGE = "No replica is available. Try again."

logger = logging.getLogger("ray.serve")


@dataclass
class AuthAndLimitsMiddleware:
    """Authenticates requests before their body is read, and enforces the size and time limits.

    Paths in `PUBLIC_PATHS` need no API key. Unhandled exceptions become JSON responses.
    """

    app: ASGIApp
    api_key_sha256: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = LimitedRequest(scope, receive, send)
        if get_route_path(scope) not in PUBLIC_PATHS and not self._has_valid_key(scope):
            message = "Send the service's API key in the header 'Authorization: Bearer KEY'."
            return await request.reject("unauthorized", message)
        if request.exceeds_content_length():
            return await request.reject_as_too_large()

        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
            await request.send(message)

        try:
            async with asyncio.timeout(request.limits.timeout_seconds):
                await self.app(scope, request.receive, send_with_security_headers)
        except TimeoutError:
            await request.reject_as_timed_out()
        except Exception as error:
            logger.exception("Unhandled exception in a request.")
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            await request.reject("failed", f"Internal error ({cause}). See the service's log.")
        return None

    def _has_valid_key(self, scope: Scope) -> bool:
        scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
        digest = hashlib.sha256(key.strip().encode()).hexdigest()
        return scheme.lower() == "bearer" and hmac.compare_digest(digest, self.api_key_sha256)


class ProxyLimitsMiddleware:
    """Enforces the limits in the Ray Serve proxy, and converts its plain-text errors to JSON.

    The proxy needs its own limits because it buffers the bodies of queued requests in memory.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._batch_upload_slots = asyncio.Semaphore(limits.MAX_CONCURRENT_BATCH_UPLOADS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or get_route_path(scope) in _SERVE_PROXY_PATHS:
            return await self.app(scope, receive, send)
        request = LimitedRequest(scope, receive, send)
        if request.exceeds_content_length():
            return await request.reject_as_too_large()
        if not limits.is_batch_upload(scope):
            return await self._forward_request(scope, request)
        if self._batch_upload_slots.locked():
            message = f"{limits.MAX_CONCURRENT_BATCH_UPLOADS} batches are uploading. Try again."
            return await request.reject("busy", message)
        async with self._batch_upload_slots:
            return await self._forward_request(scope, request)

    async def _forward_request(self, scope: Scope, request: LimitedRequest) -> None:
        # The proxy takes its timeout from this header, so overwrite any value the client sent.
        timeout_seconds = request.limits.timeout_seconds
        MutableHeaders(scope=scope)["x-request-timeout-seconds"] = str(timeout_seconds)

        async def send_errors_as_json(message: Message) -> None:
            status = message.get("status")
            if status and Headers(scope=message).get("content-type") != "application/json":
                if status == 408:
                    await request.reject_as_timed_out()
                elif status == 429:
                    await request.reject("busy", "Too many requests are queued. Try again.")
                elif status in (404, 503):  # 404 means that the application is not deployed yet.
                    await request.reject("unavailable", _UNAVAILABLE_MESSAGE)
            await request.send(message)

        await self.app(scope, request.receive_chunk, send_errors_as_json)
        # The proxy sends no response if the replica dies. Otherwise this call has no effect.
        await request.reject("unavailable", _UNAVAILABLE_MESSAGE)


def proxy_middleware() -> list[Middleware]:
    """Return the proxy's middleware. Serve configs name this function, so its name is fixed."""
    return [Middleware(ProxyLimitsMiddleware)]
