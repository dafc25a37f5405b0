"""Reading a file of any supported format, and its attached documents, as one page sequence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sigray.errors import EncryptedError, SigrayError, TooLargeError, UnreadableError
from sigray.io import limits
from sigray.io.input_file import InputFile, UnknownFormatError
from sigray.io.page import Page, PageReader
from sigray.io.raster import RasterReader


@dataclass
class _UnreadableAttachment:
    """One page that raises `error`, so that the document's other pages can still be selected."""

    error: SigrayError
    page_count: int = 1

    def read_pages(self, page_numbers: Sequence[int]) -> Iterator[Page]:
        raise self.error


class FileReader:
    """The PageReader for a file. The pages of a PDF's attachments follow the PDF's own pages.

    Attachments that are neither documents nor containers, such as an invoice's XML, are ignored.

    Attributes:
        has_certificate: Whether the file or an attachment is a PDF with a digital signature.
    """

    def __init__(self, file: InputFile) -> None:
        self._name = file.name
        self._readers: list[PageReader] = []
        self._attachment_count = self._attachment_bytes = self.page_count = 0
        self.has_certificate = False
        self._add_file(file, depth=0)

    def read_pages(self, page_numbers: Sequence[int]) -> Iterator[Page]:
        """Decode and yield the pages with the given ascending, 1-based numbers."""
        offset = 0
        for reader in self._readers:
            numbers = [n - offset for n in page_numbers if 0 < n - offset <= reader.page_count]
            for page in reader.read_pages(numbers) if numbers else ():
                yield replace(page, number=page.number + offset)
            offset += reader.page_count

    def _add_file(self, file: InputFile, depth: int) -> None:
        if (format_name := file.detect_format()) != "PDF":
            self._add_reader(RasterReader(file, format_name))
            return
        from sigray.io.pdf import PdfReader  # Imports PDFium, which image files do not need.

        self._add_reader(reader := PdfReader(file))
        self.has_certificate |= reader.has_certificate
        for attachment in reader.iter_attachments() if reader.attachment_count else ():
            self._add_attachment(attachment, depth + 1)

    def _add_attachment(self, file: InputFile, depth: int) -> None:
        assert isinstance(file.content, bytes)
        self._attachment_count += 1
        self._attachment_bytes += len(file.content)
        if (
            self._attachment_count > limits.MAX_ATTACHMENT_COUNT
            or self._attachment_bytes > limits.MAX_ATTACHMENT_BYTES
            or depth > limits.MAX_ATTACHMENT_DEPTH
        ):
            raise TooLargeError(
                f"{self._name} exceeds the limit of {limits.MAX_ATTACHMENT_COUNT:,} attachments, "
                f"with {limits.MAX_ATTACHMENT_BYTES:,} bytes in total and a nesting depth of "
                f"{limits.MAX_ATTACHMENT_DEPTH}. Extract them first."
            )
        try:
            self._add_file(file, depth)
        except UnknownFormatError:
            return
        except (UnreadableError, EncryptedError) as error:
            self._add_reader(_UnreadableAttachment(error))

    def _add_reader(self, reader: PageReader) -> None:
        self._readers.append(reader)
        self.page_count += reader.page_count
        limits.check_page_count(self._name, self.page_count)
