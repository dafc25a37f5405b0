"""Opening any supported source as a Document, whose pages are decoded on demand."""

import hashlib
import io
import os
from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sigray.errors import UsageError
from sigray.io.file_reader import FileReader
from sigray.io.grayscale import PageImages, convert_array, convert_image
from sigray.io.input_file import InputFile, read_file_object
from sigray.io.page import Page, PageReader
from sigray.io.pillow import guard_decoding
from sigray.io.polarity import normalize_polarity


@dataclass
class _ArrayReader:
    images: PageImages
    page_count: int = 1

    def read_pages(self, page_numbers: Sequence[int]) -> Iterator[Page]:
        for number in page_numbers:
            pixels, color = deepcopy(self.images)
            yield Page(number, pixels, color=color)


@dataclass(frozen=True, eq=False)
class Document:
    """A validated document. It keeps no file open between calls, so it has no `close` method.

    Attributes:
        name: The path, or a placeholder such as "<bytes>", for results and error messages.
        sha256: The hex digest of the file, or of the shape and pixels of an in-memory image.
        reader: The decoder for the document's format.
        has_certificate: Whether it is a PDF with a digital signature, which is not validated.
    """

    name: str
    sha256: str
    reader: PageReader = field(repr=False)
    has_certificate: bool = False

    @property
    def page_count(self) -> int:
        return self.reader.page_count

    def iter_pages(self, page_numbers: Collection[int] | None = None) -> Iterator[Page]:
        """Decode pages one at a time, in ascending order.

        Each page is dark on light, with the file's EXIF or PDF rotation applied.

        Args:
            page_numbers: The 1-based numbers of the pages to decode. None selects all pages.

        Raises:
            UsageError: Immediately, if a page number is out of range.
            UnreadableError: During iteration, if a page is corrupt.
            TooLargeError: During iteration, if a page exceeds a limit.
        """
        valid_numbers = range(1, self.page_count + 1)
        page_numbers = valid_numbers if page_numbers is None else page_numbers
        for number in page_numbers:
            if number not in valid_numbers:
                raise UsageError(
                    f"{self.name} has {self.page_count} page{'s' * (self.page_count != 1)}, "
                    f"so there is no page {number!r}."
                )
        pages = self.reader.read_pages(sorted(set(map(int, page_numbers))))
        return map(normalize_polarity, pages)


type DocumentSource = (
    str | os.PathLike[str] | bytes | io.Reader[bytes] | Image.Image | NDArray[Any] | Document
)


def open_document(source: DocumentSource) -> Document:
    """Validate and hash a source. Corruption inside a page is detected when the page is decoded.

    Args:
        source: A path, the bytes of a file, a binary file object, a Pillow image, an array shaped
            [height, width] or [height, width, 1, 3 or 4], or a Document, which is returned as is.
            A file object is read once from its current position and is not closed.

    Raises:
        MissingFileError: If a path does not exist.
        UnreadableError: If the source is corrupt, is a container, or has an unsupported format.
        EncryptedError: If it is a PDF that needs a password.
        TooLargeError: If it exceeds a limit in `sigray.io.limits`.
        UsageError: If `source` has another type.
    """
    match source:
        case Document():
            return source
        case Image.Image():
            with guard_decoding("<image>"):
                return _open_array_document("<image>", convert_image("<image>", source))
        case np.ndarray():
            return _open_array_document("<array>", convert_array("<array>", source))
        case bytes() | bytearray() | memoryview():
            return _open_file_document(InputFile("<bytes>", bytes(source)))
        case str() | os.PathLike():
            return _open_file_document(
                InputFile(name := os.fsdecode(source), Path(name).absolute())
            )
        case io.Reader():
            return _open_file_document(read_file_object(source))
    raise UsageError(
        "A document is a path, bytes, a binary file object, a Pillow image or an array, "
        f"not {type(source).__name__}."
    )


def _open_array_document(name: str, images: PageImages) -> Document:
    digest = hashlib.sha256(str(images.pixels.shape).encode())
    digest.update(images.pixels.data)
    return Document(name, digest.hexdigest(), _ArrayReader(images))


def _open_file_document(file: InputFile) -> Document:
    reader = FileReader(file)
    with file.open() as stream:
        digest = hashlib.file_digest(stream, "sha256")  # type: ignore[call-overload]
    return Document(file.name, digest.hexdigest(), reader, reader.has_certificate)
