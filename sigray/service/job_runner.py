"""The thread of a replica that polls for pending batch jobs and runs each in a subprocess."""

import logging
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO

from sigray.runtime.environment import build_subprocess_environment
from sigray.service import jobs, uploads
from sigray.service.config import ServiceConfig
from sigray.service.errors import NotFoundError
from sigray.service.jobs import BatchJob

POLL_INTERVAL_SECONDS = 0.5
RETRY_DELAY_SECONDS = 10
MAX_ATTEMPTS = 3

logger = logging.getLogger("ray.serve")


class JobRunner:
    """Runs pending jobs one at a time, oldest first, from construction until `close`."""

    def __init__(self, config: ServiceConfig) -> None:
        self._config, self._stop_event = config, threading.Event()
        self._thread = threading.Thread(target=self._poll_jobs, name="sigray-batches", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop polling. A running job is killed and stays pending, so any replica can resume it."""
        self._stop_event.set()
        self._thread.join()

    def _poll_jobs(self) -> None:
        directory = self._config.directory
        while not self._stop_event.wait(POLL_INTERVAL_SECONDS):
            try:
                uploads.delete_stale_uploads(directory)
                for status in jobs.list_jobs(directory, pending_only=True):
                    job = BatchJob(directory, status.id)
                    with suppress(BlockingIOError, NotFoundError):  # Locked or deleted elsewhere.
                        with job.acquire_lock(blocking=False) as lock_file:
                            self._run_with_retries(job, lock_file)
                        if not job.get_status().has_ended:  # Requeued after a storage failure.
                            self._stop_event.wait(RETRY_DELAY_SECONDS)
            except Exception:
                logger.exception("Failed to run the pending batches.")
                self._stop_event.wait(RETRY_DELAY_SECONDS)

    def _run_with_retries(self, job: BatchJob, lock_file: IO[bytes]) -> None:
        for _ in range(MAX_ATTEMPTS):
            if job.is_cancel_requested or job.get_status().has_ended:
                job.update_status(state="cancelled")  # For an ended job, this only deletes uploads.
                return
            if self._stop_event.is_set() or (exit_code := self._run_process(job, lock_file)) == 0:
                return
        if not (self._stop_event.is_set() or job.is_cancel_requested):
            message = f"The batch process died {MAX_ATTEMPTS} times, last with status {exit_code}."
            job.update_status(state="failed", message=message)

    def _run_process(self, job: BatchJob, lock_file: IO[bytes]) -> int:
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "sigray.service.job_process", job.id],
            stdin=subprocess.PIPE,
            bufsize=0,
            process_group=0,  # Lets `killpg` also kill the process's decoder, even if that hangs.
            pass_fds=[lock_file.fileno()],  # Keeps the job locked for as long as the process lives.
            env=build_subprocess_environment(),
        ) as process:
            assert process.stdin
            with suppress(BrokenPipeError):
                # The config can contain the store's password, and every user can read arguments.
                process.stdin.write(self._config.model_dump_json().encode() + b"\n")
            while process.poll() is None:
                if self._stop_event.wait(POLL_INTERVAL_SECONDS) or job.is_cancel_requested:
                    os.killpg(process.pid, signal.SIGKILL)
                    break
        return process.returncode
