"""Routes to submit, monitor, download, cancel and delete batches."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response, UploadFile
from fastapi.responses import FileResponse, StreamingResponse

from sigray.batch.tables import CSV_FILE_NAME, PARQUET_FILE_NAME
from sigray.service import job_results, jobs
from sigray.service.dependencies import ReplicaStateDependency
from sigray.service.jobs import BatchJob, BatchStatus, JobOptions

router = APIRouter(prefix="/v1/batches", tags=["batches"])

_MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
}


@router.post("", status_code=202)
def submit_batch(
    replica: ReplicaStateDependency,
    documents: list[UploadFile],
    claims: UploadFile | None = None,
    signer_from_folder: Annotated[bool, Form()] = False,
    document_column: Annotated[str | None, Form()] = None,
    signer_column: Annotated[list[str] | None, Form()] = None,
) -> BatchStatus:
    """Queue documents, or ZIP files of documents, for verification.

    `claims` is a table of documents and their signers, whose columns `document_column` and
    `signer_column` select. Alternatively, `signer_from_folder` takes each signer from the name of
    the document's directory. With neither, signatures are only detected.
    """
    options = JobOptions(
        signer_from_folder=signer_from_folder,
        document_column=document_column,
        signer_columns=signer_column or [],
    )
    return jobs.submit_job(replica.directory, documents, claims, options)


@router.get("")
def list_batches(replica: ReplicaStateDependency) -> list[BatchStatus]:
    """Return the status of every batch, oldest first."""
    return jobs.list_jobs(replica.directory)


@router.get("/{id}")
def show_batch(replica: ReplicaStateDependency, id: str) -> BatchStatus:
    """Return the status of a batch."""
    return BatchJob(replica.directory, id).get_status()


@router.get(
    "/{id}/results",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
def fetch_results(
    replica: ReplicaStateDependency, id: str, format: Literal["json", "csv", "parquet"] = "json"
) -> Response:
    """Return one result per document and claim, including the extra columns of the claims."""
    directory, media_type = BatchJob(replica.directory, id).require_results(), _MEDIA_TYPES[format]
    if format == "json":
        return StreamingResponse(job_results.stream_json(directory), media_type=media_type)
    file_name = CSV_FILE_NAME if format == "csv" else PARQUET_FILE_NAME
    return FileResponse(directory / file_name, media_type=media_type, filename=file_name)


@router.get(
    "/{id}/report", response_class=Response, responses={200: {"content": {"application/zip": {}}}}
)
def fetch_report(replica: ReplicaStateDependency, id: str) -> Response:
    """Return a ZIP file of `report.html`, its images and the result tables."""
    directory = BatchJob(replica.directory, id).require_results()
    job_results.delete_orphaned_images(directory, replica.store)  # The CLI can also remove signers.
    headers = {"Content-Disposition": f'attachment; filename="sigray-{id}.zip"'}
    return StreamingResponse(job_results.stream_zip(directory), 200, headers, "application/zip")


@router.post("/{id}/cancel")
def cancel_batch(replica: ReplicaStateDependency, id: str) -> BatchStatus:
    """Stop a batch and delete its uploads. A batch that has already ended is not changed."""
    (job := BatchJob(replica.directory, id)).cancel()
    return job.get_status()


@router.delete("/{id}", status_code=204)
def delete_batch(replica: ReplicaStateDependency, id: str) -> None:
    """Stop a batch and delete all of its files."""
    BatchJob(replica.directory, id).delete()
