"""Decoding in a subprocess, so that a file that hangs or crashes a decoder fails only itself.

The processes exchange pickles over the subprocess's stdin and stdout. A request is ("open", path),
("read", page_numbers) for the first of those pages, or ("next", page_numbers) for each later one.
Every request has one response, which is a value or a SigrayError.
"""

import mmap
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sigray.errors import SigrayError, TooLargeError, UnreadableError
from sigray.io.document import Document, open_document
from sigray.io.limits import DECODE_TIMEOUT_SECONDS, MAX_DECODER_BYTES
from sigray.io.page import Page
from sigray.runtime.environment import build_subprocess_environment

SHARED_MEMORY_BYTES = 140 << 20
"""Enough for color A4 at 600 dpi. A larger page uses the pipe, which is three times slower."""
WATCHDOG_INTERVAL_SECONDS = 0.25


class _SharedPage(NamedTuple):
    """A page without its uint8 arrays, which are in shared memory.

    Attributes:
        page: The page's other attributes.
        layout: The shape and byte offset of each array, by attribute name.
    """

    page: Page
    layout: dict[str, tuple[tuple[int, ...], int]]


class DecoderProcess:
    """Decodes one document at a time in a subprocess, which starts on demand and after a crash.

    Args:
        timeout_seconds: The time allowed for opening a document or decoding one page.
    """

    def __init__(self, timeout_seconds: float = DECODE_TIMEOUT_SECONDS) -> None:
        self._timeout_seconds = timeout_seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._shared_memory: mmap.mmap | None = None
        self._open_path: Path | None = None
        self._response_pending = False
        self._wait_token: object = None  # Identifies the current wait for the watchdog, if any.

    def open_document(self, path: Path, prefetch: bool = False) -> Document:
        """Open `path` like `document.open_document`, but validate and decode it in the subprocess.

        Args:
            path: A local file.
            prefetch: If the document has one page, start decoding it in the background.

        Raises:
            UnreadableError: Also if the subprocess crashes or times out, here or on a page.
        """
        if self._response_pending:  # Discard the previous document's prefetched page or error.
            with suppress(SigrayError):
                self._receive_response(path)
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process, self._shared_memory = _start_subprocess()
            threading.Thread(
                target=self._enforce_timeout, args=[self._process], daemon=True
            ).start()
        self._send_request("open", path)
        sha256, page_count, has_certificate = self._receive_response(path)
        self._open_path = path
        if prefetch and page_count == 1:
            self._send_request("read", [1])
        return Document(str(path), sha256, _RemoteReader(self, path, page_count), has_certificate)

    def read_pages(self, path: Path, page_numbers: Sequence[int]) -> Iterator[Page]:
        """Yield pages of `path`, reopening it first if the subprocess has another document open."""
        if path != self._open_path:
            self.open_document(path)
        for index in range(len(page_numbers)):
            if not self._response_pending:
                self._send_request("next" if index else "read", page_numbers)
            yield self._receive_response(path)

    def close(self) -> None:
        """Kill the subprocess. A later call to `open_document` starts a new one."""
        if self._process is not None:
            with suppress(BrokenPipeError), self._process:
                self._process.kill()
            self._process = self._open_path = self._shared_memory = None
            self._response_pending = False

    def _send_request(self, command: str, argument: object) -> None:
        assert self._process and self._process.stdin
        self._response_pending = True
        with suppress(OSError):  # `_receive_response` reports a dead subprocess.
            self._process.stdin.write(pickle.dumps((command, argument)))
            self._process.stdin.flush()

    def _receive_response(self, path: Path) -> Any:
        assert self._process and self._process.stdout
        self._wait_token = object()
        try:
            response = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            self.close()
            raise UnreadableError(
                f"{path} crashed its decoder, or a page exceeded the timeout of "
                f"{self._timeout_seconds:g} seconds. Save or scan it again."
            ) from error
        finally:
            self._wait_token = None
        self._response_pending = False
        if isinstance(response, SigrayError):
            raise response
        if isinstance(response, _SharedPage):
            images = {
                attribute: np.ndarray(shape, np.uint8, self._shared_memory, offset).copy()
                for attribute, (shape, offset) in response.layout.items()
            }
            return response.page.replace_images(images)
        return response

    def _enforce_timeout(self, process: subprocess.Popen[bytes]) -> None:
        """Run the watchdog loop: kill `process` if one wait for a response exceeds the timeout."""
        wait_token, start_time = None, 0.0
        while self._process is process:
            if self._wait_token is None or self._wait_token is not wait_token:
                wait_token, start_time = self._wait_token, _read_process_clock(process.pid)
            elif _read_process_clock(process.pid) - start_time > self._timeout_seconds:
                process.kill()
            time.sleep(WATCHDOG_INTERVAL_SECONDS)


def _read_process_clock(pid: int) -> float:
    """Return monotonic seconds, minus (on Linux) the time that `pid` has spent in the run queue.

    Excluding that time keeps a valid file from timing out on an overloaded machine.
    """
    with suppress(OSError):
        run_queue_nanoseconds = Path(f"/proc/{pid}/schedstat").read_bytes().split()[1]
        return time.monotonic() - int(run_queue_nanoseconds) / 1e9
    return time.monotonic()


def _start_subprocess() -> tuple[subprocess.Popen[bytes], mmap.mmap | None]:
    with ExitStack() as stack:
        shared_memory, descriptors = None, []
        if hasattr(os, "memfd_create"):  # The memory is anonymous, so it has no name to open it by.
            stack.callback(os.close, descriptor := os.memfd_create("sigray-page"))
            os.ftruncate(descriptor, SHARED_MEMORY_BYTES)
            shared_memory, descriptors = mmap.mmap(descriptor, 0), [descriptor]
        script = f"from {__name__} import serve_requests; serve_requests(*{descriptors})"
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=descriptors,
            env=build_subprocess_environment(),
        )
    return process, shared_memory


@dataclass
class _RemoteReader:
    decoder: DecoderProcess
    path: Path
    page_count: int

    def read_pages(self, page_numbers: Sequence[int]) -> Iterator[Page]:
        return self.decoder.read_pages(self.path, page_numbers)


def serve_requests(memory_descriptor: int | None = None) -> None:
    """Run the subprocess's main loop until stdin closes.

    Args:
        memory_descriptor: The file descriptor of the shared memory, if the platform supports it.
    """
    import cv2

    cv2.setNumThreads(1)
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # A lower limit is already set.
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_DECODER_BYTES, MAX_DECODER_BYTES))
    # Redirect stdout, so that output from native libraries cannot corrupt the responses.
    response_stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    shared_memory = None if memory_descriptor is None else mmap.mmap(memory_descriptor, 0)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        command, argument = pickle.load(sys.stdin.buffer)
        response: object
        try:
            if command == "open":
                document = open_document(argument)
                response = document.sha256, document.page_count, document.has_certificate
            else:
                if command == "read":
                    pages = document.reader.read_pages(argument)
                response = _write_shared_memory(shared_memory, next(pages))
        except SigrayError as error:
            response = error
        except MemoryError:
            response = TooLargeError(f"A page needs over {MAX_DECODER_BYTES >> 30} GiB to decode.")
        pickle.dump(response, response_stream, pickle.HIGHEST_PROTOCOL)
        response_stream.flush()


def _write_shared_memory(shared_memory: mmap.mmap | None, page: Page) -> Page | _SharedPage:
    """Move each of the page's arrays to shared memory if it fits."""
    if shared_memory is None:
        return page
    layout, offset = {}, 0
    for attribute, array in page.get_images().items():
        if offset + array.size <= len(shared_memory):
            np.ndarray(array.shape, np.uint8, shared_memory, offset)[:] = array
            layout[attribute] = array.shape, offset
            offset += array.size
    return _SharedPage(page.replace_images(dict.fromkeys(layout)), layout)
