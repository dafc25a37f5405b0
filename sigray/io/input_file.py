"""The encoded bytes of a document, on disk or in memory, and detection of their format."""

import io
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from sigray.errors import MissingFileError, UnreadableError, UsageError
from sigray.io import limits

# The keys are Pillow's format names.
_MAGIC_PATTERNS = {
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "WEBP": rb"RIFF....WEBP",
    "BMP": rb"BM.{13}\x00\x00\x00",
    "JPEG2000": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "GIF": rb"GIF8[79]a",
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1(....){1,6}avi[fs])",
    "HEIF": rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)",
    "PPM": rb"P[1-6]\s+[\d#]",
    "PDF": rb"\s*%PDF-",
}
_CONTAINER_PATTERNS = {
    "a Word document (docx)": rb"PK\x03\x04.*word/",
    "a ZIP file or a ZIP-based office document (such as docx)": rb"PK\x03\x04|PK\x05\x06",
    "an Outlook message (msg) or a legacy Office document": rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "a PKCS #7 envelope (p7m)": (
        rb"0.{1,5}\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07|-----BEGIN (PKCS7|CMS)"
        rb"|MI[A-Za-z0-9+/]{1,6}(CSqGSIb3DQEH|kqhkiG9w0BB|JKoZIhvcNAQc)"
    ),
    "an X9.37 image cash letter": (
        rb"(\0\0\0P|P\0\0\0)?(01\d\d[PT]|\xf0\xf1[\xf0-\xf9]{2}[\xd7\xe3])"
    ),
    "an email message (eml)": (
        rb"(?i)(From [^\n]*\n)?([\w-]+:[^\n]*\n|[ \t][^\n]*\n)*"
        rb"(From|Received|Return-Path|Delivered-To|Message-ID|MIME-Version):"
    ),
    "a tar, gzip, 7z or RAR archive": rb".{257}ustar|\x1f\x8b\x08|7z\xbc\xaf|Rar!\x1a",
}


class UnknownFormatError(UnreadableError):
    """A file is empty, or is neither a supported document nor a known container."""


@dataclass(frozen=True)
class InputFile:
    """A file that can be opened repeatedly: its name for messages, and its path or its bytes."""

    name: str
    content: Path | bytes = field(repr=False)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Yield a seekable binary stream.

        Raises:
            MissingFileError: If the path does not exist.
            UnreadableError: If it is not a regular file, or a read in the block fails.
            TooLargeError: If the file exceeds `limits.MAX_FILE_BYTES`.
        """
        try:
            with self._open_stream() as stream:
                yield stream
        except (FileNotFoundError, NotADirectoryError) as error:
            raise MissingFileError(f"{self.name} does not exist. Check the path.") from error
        except OSError as error:
            raise UnreadableError(
                f"{self.name} cannot be read: {error.strerror}. Check the path and its permissions."
            ) from error

    def detect_format(self) -> str:
        """Return the format name from the magic number.

        Raises:
            UnknownFormatError: If the format is not recognized.
            UnreadableError: If the file is a container of other documents.
        """
        with self.open() as stream:
            header = stream.read(1024)
        if not header:
            raise UnknownFormatError(f"{self.name} is empty. Copy or scan it again.")
        for format_name, pattern in _MAGIC_PATTERNS.items():
            if re.match(pattern, header, re.DOTALL):
                return format_name
        for description, pattern in _CONTAINER_PATTERNS.items():
            if re.match(pattern, header, re.DOTALL):
                raise UnreadableError(
                    f"{self.name} is {description}. Extract the documents in it first."
                )
        # A PDF header may follow other bytes, but it also does in a container that holds a PDF.
        if b"%PDF-" in header:
            return "PDF"
        raise UnknownFormatError(
            f"{self.name} is not in a format that sigray reads. "
            "Save it as PDF, TIFF, PNG, JPEG, HEIC, AVIF, WebP, BMP, PNM, JPEG 2000 or GIF."
        )

    def _open_stream(self) -> BinaryIO:
        if isinstance(self.content, bytes):
            limits.check_file_size(self.name, len(self.content))
            return io.BytesIO(self.content)
        try:
            status = self.content.stat()
        except ValueError as error:
            raise MissingFileError(f"{self.name!r} is not a valid path.") from error
        if stat.S_ISDIR(status.st_mode):
            raise UnreadableError(f"{self.name} is a directory. Name a file in it.")
        # Opening a pipe blocks until it has a writer, and a device may never reach end of file.
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError(f"{self.name} is a pipe or a device. Save it to a file first.")
        limits.check_file_size(self.name, status.st_size)
        return self.content.open("rb")


def read_file_object(stream: io.Reader[bytes]) -> InputFile:
    """Read `stream` into memory from its current position, and leave it open.

    Raises:
        UsageError: If `stream` is in text mode or is already at its end.
        UnreadableError: If it is closed or a read fails.
        TooLargeError: As soon as more than `limits.MAX_FILE_BYTES` have been read.
    """
    name = name if isinstance(name := getattr(stream, "name", None), str) else "<file>"
    buffer = io.BytesIO()
    try:
        if not isinstance(stream.read(0), bytes):
            raise UsageError(f"{name} is open in text mode. Open it in binary mode ('rb').")
        while chunk := stream.read(2**20):
            buffer.write(chunk)
            limits.check_file_size(name, buffer.tell())
    except (OSError, ValueError) as error:
        raise UnreadableError(f"{name} cannot be read: {error!r}.") from error
    if not buffer.tell():
        raise UsageError(f"{name} is empty or is positioned at its end. Rewind it with seek(0).")
    return InputFile(name, buffer.getvalue())


def make_corrupt_file_error(name: str, cause: object) -> UnreadableError:
    """Return the error for the file `name` that cannot be decoded because of `cause`."""
    return UnreadableError(f"{name} is truncated or damaged ({cause}). Copy or scan it again.")
