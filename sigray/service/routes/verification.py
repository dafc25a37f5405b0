"""Routes that return one result for one document: compare, verify and detect."""

import base64
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, UploadFile

from sigray.results import Result
from sigray.service import schemas
from sigray.service.dependencies import ReplicaState, ResultQuery, SignerName
from sigray.service.errors import append_client_remedy
from sigray.service.executor import UploadOpener
from sigray.store.audit import build_verdict_event
from sigray.verifier import Verifier

router = APIRouter(prefix="/v1", tags=["checks"])

_add_route = partial(router.post, response_model=schemas.Result, response_model_exclude_unset=True)


@_add_route("/compare", name="compare")
async def compare_document(
    request: Request, questioned: UploadFile, references: list[UploadFile], options: ResultQuery
) -> Any:
    """Compare a document with reference files, which are not stored."""

    def compute_result(verifier: Verifier, opener: UploadOpener) -> Result:
        document = opener.open_document(questioned)
        return verifier.compare(document, map(opener.open_document, references), **options)

    return await _run_and_log(request, "compare", compute_result)


@_add_route("/signers/{signer:path}/verify", name="verify")
async def verify_document(
    request: Request, signer: SignerName, document: UploadFile, options: ResultQuery
) -> Any:
    """Verify a document against an enrolled signer."""

    def compute_result(verifier: Verifier, opener: UploadOpener) -> Result:
        # The prefetch decodes the document while the signer's profile is loaded.
        return verifier.verify(signer, opener.open_document(document, prefetch=True), **options)

    return await _run_and_log(request, "verify", compute_result)


@_add_route("/detect", name="detect")
async def detect_signatures(request: Request, document: UploadFile, options: ResultQuery) -> Any:
    """Report whether a document is signed, and the location of each signature."""

    def compute_result(verifier: Verifier, opener: UploadOpener) -> Result:
        return verifier.check(opener.open_document(document), [], **options)[0]

    return await _run_and_log(request, "detect", compute_result)


async def _run_and_log(
    request: Request, action: str, compute_result: Callable[[Verifier, UploadOpener], Result]
) -> dict[str, Any]:
    """Compute a result on the executor, add it to the audit log, and return the response body."""
    replica: ReplicaState = request.app.state.replica
    start_time = time.monotonic()

    def build_response(opener: UploadOpener) -> dict[str, Any]:
        body = (result := compute_result(replica.verifier, opener)).to_dict()
        body["message"] = append_client_remedy(result.message, result.reason, request.scope)
        if result.pictures:
            jpegs = vars(result.pictures).items()
            body["pictures"] = {name: base64.b64encode(jpeg) for name, jpeg in jpegs if jpeg}
        duration_seconds = time.monotonic() - start_time
        replica.audit_log.record_verdicts(action, [build_verdict_event(body)], duration_seconds)
        return body

    return await replica.executor.run_task(build_response)
