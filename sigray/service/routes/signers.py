"""Routes to enroll, list, show and remove signers and references. Names may contain slashes."""

import re
import time
from collections.abc import Collection
from typing import Annotated

from fastapi import APIRouter, Query, Response, UploadFile

from sigray.errors import UsageError
from sigray.service.dependencies import RegionQuery, ReplicaStateDependency, SignerName
from sigray.service.errors import NotFoundError
from sigray.service.executor import UploadOpener
from sigray.service.job_results import delete_orphaned_images
from sigray.service.schemas import Enrolment, Exclusion, Reference, Removal, Signer, SignerSummary
from sigray.store.serialization import encode_png

router = APIRouter(prefix="/v1/signers", tags=["signers"])


@router.get("")
def list_signers(
    replica: ReplicaStateDependency,
    prefix: Annotated[str, Query(description="A case-insensitive prefix of the name.")] = "",
    limit: Annotated[int | None, Query(ge=1, le=2**31 - 1)] = None,
) -> list[SignerSummary]:
    """Return the enrolled signers, sorted by name."""
    return [
        SignerSummary(
            signer=signer.name,
            references=signer.reference_count,
            last_enrolled=signer.last_enrolled,
        )
        for signer in replica.store.list_signers(prefix, limit)
    ]


@router.post("/{signer:path}/references", name="enroll")
async def enroll_signer(
    replica: ReplicaStateDependency,
    signer: SignerName,
    references: list[UploadFile],
    region: RegionQuery,
) -> Enrolment:
    """Store the signatures in these files as references, atomically. Duplicates are skipped."""
    if re.search(r"/references(/[^/]*)?$", signer):  # Its URLs would match another signer's routes.
        raise UsageError(f"The signer name {signer!r} ends in /references or /references/ID.")
    start_time = time.monotonic()

    def enroll_uploads(opener: UploadOpener) -> Enrolment:
        added = replica.verifier.enroll(signer, map(opener.open_document, references), **region)
        replica.audit_log.record_duration("enroll", time.monotonic() - start_time)
        return Enrolment(
            signer=signer,
            added=[Reference(**reference.to_dict()) for reference in added],
            excluded=[Exclusion(**exclusion.to_dict()) for exclusion in added.excluded],
            references=len(replica.store.get_reference_ids(signer)),
        )

    return await replica.executor.run_task(enroll_uploads)


@router.get("/{signer:path}/references")
def list_references(replica: ReplicaStateDependency, signer: SignerName) -> list[Reference]:
    """Return the references of a signer in enrollment order."""
    return [Reference(**reference.to_dict()) for reference in replica.store.get_references(signer)]


@router.get(
    "/{signer:path}/references/{id}",
    response_class=Response,
    responses={200: {"content": {"image/png": {}}}},
)
def show_reference(replica: ReplicaStateDependency, signer: SignerName, id: str) -> Response:
    """Return the image of a reference."""
    for reference in replica.store.get_references(signer):
        if reference.id == id:
            return Response(encode_png(reference.crop), media_type="image/png")
    raise NotFoundError(f"{signer!r} has no reference {id!r}.")


@router.delete("/{signer:path}/references/{id}")
def remove_reference(replica: ReplicaStateDependency, signer: SignerName, id: str) -> Removal:
    """Delete a reference from the store, and its image from the reports of all batches."""
    if id not in replica.store.get_reference_ids(signer):
        raise NotFoundError(f"{signer!r} has no reference {id!r}.")
    return _remove_references(replica, signer, [id])


@router.get("/{signer:path}")
def show_signer(replica: ReplicaStateDependency, signer: SignerName) -> Signer:
    """Return a signer and their references."""
    return Signer(signer=signer, references=list_references(replica, signer))


@router.delete("/{signer:path}")
def remove_signer(replica: ReplicaStateDependency, signer: SignerName) -> Removal:
    """Delete a signer from the store, and their images from the reports of all batches."""
    return _remove_references(replica, signer, ())


def _remove_references(
    replica: ReplicaStateDependency, signer: str, reference_ids: Collection[str]
) -> Removal:
    try:
        removed_count = replica.store.remove_references(signer, reference_ids)
    finally:  # Runs for an unknown signer too, so that a retry completes an interrupted removal.
        for results_directory in replica.directory.glob("batches/*/results"):
            delete_orphaned_images(results_directory, replica.store, signer)
    return Removal(signer=signer, removed=removed_count)
