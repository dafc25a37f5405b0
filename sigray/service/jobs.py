"""Batch jobs, stored as directories so that all replicas share them and they survive restarts.

The layout under the service directory is:

    waiting/ID/   documents/, claims/ and options.json; deleted when the job ends
    batches/ID/   status.json, lock, results/, and the file `cancel` if cancellation was requested
"""

import fcntl
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any, Literal

from pydantic import BaseModel, Field
from starlette.datastructures import UploadFile

from sigray.errors import UsageError
from sigray.io.storage import write_atomically
from sigray.service import uploads
from sigray.service.errors import BusyError, NotFoundError, NotReadyError

MAX_PENDING_JOBS = 100


class JobOptions(BaseModel):
    """The content of options.json. The fields are keyword arguments of `run_batch`."""

    signer_from_folder: bool = False
    document_column: str | None = None
    signer_columns: list[str] = []


class BatchStatus(BaseModel):
    """The state and progress of a batch."""

    id: str
    created: datetime
    state: Literal["queued", "running", "done", "failed", "cancelled"] = "queued"
    done: int = Field(default=0, description="The number of documents verified so far.")
    total: int | None = Field(default=None, description="The number of documents, once known.")
    verdicts: dict[str, int] | None = Field(default=None, description="Final rows per verdict.")
    message: str | None = Field(default=None, description="The cause of a failure or delay.")

    @property
    def has_ended(self) -> bool:
        """Whether the state is final."""
        return self.state not in ("queued", "running")


class BatchJob:
    """The files of one job. Only the holder of its lock may change its status.

    Raises:
        NotFoundError: `job_id` is malformed. Methods raise this if the job does not exist.
    """

    def __init__(self, service_directory: Path, job_id: str) -> None:
        if not re.fullmatch("[0-9a-f]{16}", job_id):
            raise NotFoundError(f"{job_id!r} is not a valid batch id.")
        self.id = job_id
        self.input_directory = service_directory / "waiting" / job_id
        self.directory = service_directory / "batches" / job_id
        self.results_directory = self.directory / "results"

    def get_status(self) -> BatchStatus:
        """Read the current status from disk."""
        with self._translate_not_found():
            return BatchStatus.model_validate_json((self.directory / "status.json").read_bytes())

    def require_results(self) -> Path:
        """Return the results directory, or raise `NotReadyError` unless the job is done."""
        if (state := self.get_status().state) != "done":
            raise NotReadyError(f"Batch {self.id} has no results: its state is {state}.")
        return self.results_directory

    @contextmanager
    def acquire_lock(self, blocking: bool) -> Iterator[IO[bytes]]:
        """Yield the locked lock file. The kernel releases the lock if its holder dies.

        Raises:
            BlockingIOError: `blocking` is false and the lock is held elsewhere.
        """
        with self._translate_not_found():
            lock_file = (self.directory / "lock").open("ab")
        with lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
            yield lock_file

    def update_status(self, **changes: Any) -> None:
        """Change status fields unless the job has ended. Delete the uploads of an ended job."""
        if not (status := self.get_status()).has_ended:
            self.save_status(status := status.model_copy(update=changes))
        if status.has_ended:
            shutil.rmtree(self.input_directory, ignore_errors=True)
            if status.state != "done":
                shutil.rmtree(self.results_directory, ignore_errors=True)

    def save_status(self, status: BatchStatus) -> None:
        """Replace the status atomically."""
        write_atomically(self.directory / "status.json", status.model_dump_json().encode())

    @property
    def is_cancel_requested(self) -> bool:
        """Whether any replica has called `cancel`."""
        return (self.directory / "cancel").exists()

    def cancel(self) -> None:
        """Request cancellation, and block until the job has stopped."""
        with self._translate_not_found():
            (self.directory / "cancel").touch()
        with self.acquire_lock(blocking=True):
            self.update_status(state="cancelled")

    def delete(self) -> None:
        """Cancel the job and delete all of its files."""
        self.cancel()
        with self.acquire_lock(blocking=True), self._translate_not_found():
            # The rename hides the job atomically. If the deletion is then interrupted,
            # `delete_stale_uploads` completes it.
            trash_directory = self.directory.rename(self.directory.parents[1] / "uploads" / self.id)
        shutil.rmtree(trash_directory, ignore_errors=True)

    @contextmanager
    def _translate_not_found(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise NotFoundError(f"Batch {self.id} does not exist.") from None


def submit_job(
    service_directory: Path,
    documents: Sequence[UploadFile],
    claims: UploadFile | None,
    options: JobOptions,
) -> BatchStatus:
    """Save the uploads as a new queued job, and return its status.

    Raises:
        BusyError: `MAX_PENDING_JOBS` jobs are already queued or running.
        UsageError: The options conflict, or a file name is invalid or repeated.
    """
    if len(list((service_directory / "waiting").iterdir())) >= MAX_PENDING_JOBS:
        raise BusyError(f"{MAX_PENDING_JOBS} batches are pending. Try again when one has ended.")
    if claims and options.signer_from_folder:
        raise UsageError("The fields claims and signer_from_folder are mutually exclusive.")
    status = BatchStatus(id=secrets.token_hex(8), created=datetime.now(UTC))
    job = BatchJob(service_directory, status.id)
    with uploads.create_upload_directory(service_directory) as upload_directory:
        staging_directory = upload_directory / "inputs"
        for document in documents:
            uploads.save_upload(document, staging_directory / "documents")
        if claims:
            uploads.save_upload(claims, staging_directory / "claims")
        (staging_directory / "options.json").write_text(options.model_dump_json(), encoding="utf-8")
        job.save_status(status)
        staging_directory.rename(job.input_directory)
    return status


def list_jobs(service_directory: Path, pending_only: bool = False) -> list[BatchStatus]:
    """Return the statuses of all jobs, or of the queued and running ones, oldest first."""
    statuses = []
    for directory in (service_directory / ("waiting" if pending_only else "batches")).iterdir():
        with suppress(NotFoundError):  # The job was deleted concurrently.
            statuses.append(BatchJob(service_directory, directory.name).get_status())
    return sorted(statuses, key=lambda status: status.created)
