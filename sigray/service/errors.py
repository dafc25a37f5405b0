"""JSON error responses, and the remedies that the HTTP API and the web page add to messages."""

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Scope

from sigray.errors import SigrayError, append_remedy

RETRY_AFTER_SECONDS = 1

_STATUS_BY_REASON = {
    "bad_request": 400,
    "unauthorized": 401,
    **dict.fromkeys(("not_found", "unknown_signer"), 404),
    "not_ready": 409,
    "too_large": 413,
    **dict.fromkeys(("unreadable", "encrypted", "no_signature", "several_hands"), 422),
    "busy": 429,
    **dict.fromkeys(("bad_store", "storage", "unavailable"), 503),
    "timeout": 504,
}

# The keys are reasons, except for "body_too_large", which is one of the causes of "too_large".
API_REMEDIES = {
    "no_signature": "To select one, crop the file or add ?pages=N&box=X,Y,W,H to the URL.",
    "several_hands": "To enroll only one, crop the file or add ?pages=N&box=X,Y,W,H to the URL.",
    "unknown_signer": "To enroll a signer, send POST /v1/signers/{signer}/references.",
    "body_too_large": "Send a large document to POST /v1/batches, and split a large batch.",
    "timeout": "Add ?pages=N to the URL, or send a long document to POST /v1/batches.",
}
WEB_PAGE_REMEDIES = {
    "no_signature": "If the file has a signature, crop the file to it and try again.",
    "several_hands": "Crop each reference file to the signer's signature.",
    "unknown_signer": "Choose a signer from the list, or add reference files instead.",
    "body_too_large": "Try smaller files, or only the signed pages.",
    "timeout": "Try a file with only the signed pages.",
}


class NotFoundError(SigrayError):
    """The requested batch or reference does not exist."""

    reason = "not_found"


class NotReadyError(SigrayError):
    """The requested batch has no results because its state is not "done"."""

    reason = "not_ready"


class BusyError(SigrayError):
    """The batch queue is full."""

    reason = "busy"


def append_client_remedy(message: str, reason: str, scope: Scope) -> str:
    """Append the remedy for the client of the request in `scope`: the web page or an API caller."""
    is_web_page = Headers(scope=scope).get("x-sigray-client") == "web-page"
    return append_remedy(message, reason, WEB_PAGE_REMEDIES if is_web_page else API_REMEDIES)


def make_error_response(reason: str, message: str) -> JSONResponse:
    """Return `{"reason": ..., "message": ...}` with the status for `reason`, or 500 by default."""
    status_code, headers = _STATUS_BY_REASON.get(reason, 500), {}
    if status_code == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if status_code in (429, 503):
        headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    return JSONResponse({"reason": reason, "message": message}, status_code, headers)
