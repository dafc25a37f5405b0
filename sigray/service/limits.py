"""Limits on the body size, duration and concurrency of requests."""

from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from sigray.service.errors import append_client_remedy, make_error_response


@dataclass(frozen=True)
class RequestLimits:
    """The limits that apply to one request."""

    max_body_bytes: int
    timeout_seconds: float


DEFAULT_LIMITS = RequestLimits(64 * 2**20, 60)
BATCH_UPLOAD_LIMITS = RequestLimits(2**30, 1800)
MAX_ONGOING_REQUESTS = 6
"""Per replica. One request is verified while the others are uploading or waiting."""
MAX_QUEUED_REQUESTS = 16
"""Per proxy."""
MAX_CONCURRENT_BATCH_UPLOADS = 3
"""Per proxy. More could occupy all request slots of a replica, and buffer 1 GiB each if queued."""
CHUNK_BYTES = 2 * 2**20
"""The size of the body chunks that a proxy forwards to a replica."""


def get_route_path(scope: Scope) -> str:
    """Return the request path without the prefix at which the application is mounted."""
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


def is_batch_upload(scope: Scope) -> bool:
    """Return whether the request submits a batch."""
    return (scope["method"], get_route_path(scope)) == ("POST", "/v1/batches")


def _get_request_limits(scope: Scope) -> RequestLimits:
    if is_batch_upload(scope):
        return BATCH_UPLOAD_LIMITS
    if get_route_path(scope).startswith("/v1/batches"):  # Downloading results can be slow too.
        return RequestLimits(DEFAULT_LIMITS.max_body_bytes, BATCH_UPLOAD_LIMITS.timeout_seconds)
    return DEFAULT_LIMITS


class LimitedRequest:
    """Wraps the ASGI `receive` and `send` of a request to enforce its body size limit.

    Until the application starts its response, `reject` can send an error response instead.
    """

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self.limits = _get_request_limits(scope)
        self._received_bytes = 0
        self._has_response_started = self._is_rejected = False

    def exceeds_content_length(self) -> bool:
        """Return whether the Content-Length header declares a body over the limit."""
        content_length = Headers(scope=self._scope).get("content-length", "")
        return content_length.isdecimal() and int(content_length) > self.limits.max_body_bytes

    async def receive(self) -> Message:
        """Return the next message. If the body is over the limit, reject it and disconnect."""
        message = await self._receive()
        self._received_bytes += len(message.get("body", b""))
        if self._received_bytes <= self.limits.max_body_bytes:
            return message
        await self.reject_as_too_large()
        return {"type": "http.disconnect"}

    async def receive_chunk(self) -> Message:
        """Like `receive`, but merge messages into `CHUNK_BYTES`, since each costs a remote call."""
        body = bytearray()
        while (message := await self.receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) >= CHUNK_BYTES or not message.get("more_body"):
                return {**message, "body": bytes(body)}
        return message

    async def send(self, message: Message) -> None:
        """Send a message of the application's response, unless the request was rejected."""
        if not self._is_rejected:
            self._has_response_started = True
            await self._send(message)

    async def reject(self, reason: str, message: str) -> None:
        """Send an error response, unless a response has already started."""
        if not self._has_response_started:
            self._has_response_started = self._is_rejected = True
            await make_error_response(reason, message)(self._scope, self._receive, self._send)

    async def reject_as_too_large(self) -> None:
        """Respond with status 413."""
        message = f"The request body exceeds the limit of {self.limits.max_body_bytes:,} bytes."
        await self.reject("too_large", append_client_remedy(message, "body_too_large", self._scope))

    async def reject_as_timed_out(self) -> None:
        """Respond with status 504."""
        message = f"The request exceeded the timeout of {self.limits.timeout_seconds:g} seconds."
        await self.reject("timeout", append_client_remedy(message, "timeout", self._scope))
