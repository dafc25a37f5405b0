"""The subprocess that runs one batch job, at the lowest CPU priority so that requests come first.

It takes the job id as its argument, and the `ServiceConfig` as one line of JSON on stdin.
"""

import os
import re
import signal
import sys
import tempfile
import threading
import time
from contextlib import closing
from typing import Any

import cv2

from sigray.batch import run_batch
from sigray.errors import SigrayError, StorageError, StoreError
from sigray.io.tables import MissingColumnsError
from sigray.service import job_results
from sigray.service.config import ServiceConfig
from sigray.service.jobs import BatchJob, JobOptions
from sigray.store.audit import AuditLog, build_verdict_event

MAX_NICENESS = 19
PROGRESS_INTERVAL_SECONDS = 0.5


def run_job(config: ServiceConfig, job: BatchJob) -> None:
    """Run `job`, whose lock must be held, and record the outcome in its status."""
    try:
        job.update_status(state="running", message=None)
        _verify_documents(config, job)
    except SigrayError as error:
        # Do not reveal the server's paths to the client.
        prefixes = "|".join(re.escape(str(path)) for path in (job.input_directory, job.directory))
        message = re.sub(rf"({prefixes})/(\w+/)?", "", str(error))
        if isinstance(error, MissingColumnsError):
            message += " To use other columns, set the fields document_column and signer_column."
        # After a database outage or a full disk, the job keeps its uploads and is retried.
        is_transient = isinstance(error, StoreError | StorageError)
        job.update_status(state="queued" if is_transient else "failed", message=message)


def _verify_documents(config: ServiceConfig, job: BatchJob) -> None:
    options = JobOptions.model_validate_json((job.input_directory / "options.json").read_bytes())
    input_path = job.input_directory / "documents"
    claims_path = next(job.input_directory.glob("claims/*"), None)
    if options.signer_from_folder and len(paths := list(input_path.iterdir())) == 1:
        input_path = paths[0]  # A single ZIP file contains the directories of the signers.
    last_report_time = 0.0

    def report_progress(done: int, total: int) -> None:
        nonlocal last_report_time
        if done == total or time.monotonic() - last_report_time > PROGRESS_INTERVAL_SECONDS:
            job.update_status(done=done, total=total)
            last_report_time = time.monotonic()

    verifier, results_directory = config.create_verifier(), job.results_directory
    arguments: dict[str, Any] = options.model_dump() | {"workers": 0, "progress": report_progress}
    summary = run_batch(input_path, results_directory, verifier, claims_path, **arguments)
    # References may have been removed while the job ran.
    job_results.delete_orphaned_images(results_directory, verifier.store)
    with closing(AuditLog(config.store, verifier.model_id)) as audit_log:
        for rows in job_results.iter_row_chunks(results_directory):
            events = [build_verdict_event(row, batch=job.id) for row in rows]
            audit_log.record_verdicts("batch", events)
    verdict_counts = {str(verdict): count for verdict, count in summary.verdicts.items()}
    job.update_status(state="done", verdicts=verdict_counts)


def _exit_on_parent_death() -> None:
    os.read(0, 1)  # Returns when the replica's end of the pipe closes.
    os.killpg(os.getpid(), signal.SIGKILL)  # The process group includes the decoder.


def main() -> None:
    """Run the job named on the command line."""
    os.nice(MAX_NICENESS)
    cv2.setNumThreads(1)
    config = ServiceConfig.model_validate_json(sys.stdin.buffer.readline())
    threading.Thread(target=_exit_on_parent_death, daemon=True).start()
    job = BatchJob(config.directory, sys.argv[1])
    # Temporary files that remain after a kill are then deleted with the uploads.
    tempfile.tempdir = str(job.input_directory)
    run_job(config, job)


if __name__ == "__main__":
    main()
