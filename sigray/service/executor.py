"""Serial execution of the requests of a replica, with uploads decoded in a subprocess."""

import asyncio
import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from starlette.datastructures import UploadFile

from sigray.errors import SigrayError
from sigray.io.decoder import DecoderProcess
from sigray.io.document import Document
from sigray.io.page import Page, PageReader
from sigray.service import limits, uploads


@dataclass(frozen=True)
class UploadOpener:
    """Opens the uploads of one request as documents."""

    upload_directory: Path
    decoder: DecoderProcess
    cancel_event: threading.Event

    def open_document(self, upload: UploadFile, prefetch: bool = False) -> Document:
        """Save and open `upload`. With `prefetch`, its first page is decoded in the background."""
        path = uploads.save_upload(upload, Path(tempfile.mkdtemp(dir=self.upload_directory)))
        document = self.decoder.open_document(path, prefetch)
        reader = _CancellableReader(document.reader, document.page_count, self.cancel_event)
        return replace(document, name=path.name, reader=reader)


@dataclass
class _CancellableReader:
    reader: PageReader
    page_count: int
    cancel_event: threading.Event

    def read_pages(self, page_numbers: Sequence[int]) -> Iterator[Page]:
        for page in self.reader.read_pages(page_numbers):
            if self.cancel_event.is_set():
                raise SigrayError("The request was canceled.")
            yield page


class RequestExecutor:
    """Runs the CPU-bound part of each request on one worker thread, in arrival order."""

    def __init__(self, service_directory: Path) -> None:
        self._service_directory = service_directory
        self._thread_pool = ThreadPoolExecutor(1, "sigray-requests")
        self._decoder = DecoderProcess(limits.DEFAULT_LIMITS.timeout_seconds / 2)

    async def run_task[T](self, task: Callable[[UploadOpener], T]) -> T:
        """Return the result of `task`. If the caller is canceled, `task` stops at its next page."""
        cancel_event = threading.Event()
        try:
            future = self._thread_pool.submit(self._run_in_thread, task, cancel_event)
            return await asyncio.wrap_future(future)
        finally:
            cancel_event.set()

    def close(self) -> None:
        """Cancel the queued tasks, wait for the running one, and stop the decoder."""
        self._thread_pool.shutdown(cancel_futures=True)
        self._decoder.close()

    def _run_in_thread[T](
        self, task: Callable[[UploadOpener], T], cancel_event: threading.Event
    ) -> T:
        with uploads.create_upload_directory(self._service_directory) as directory:
            try:
                return task(UploadOpener(directory, self._decoder, cancel_event))
            except SigrayError as error:
                # Do not reveal the server's paths to the client.
                message = re.sub(rf"{re.escape(str(directory))}/\w+/", "", str(error))
                raise type(error)(message) from error
