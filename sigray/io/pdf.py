"""Rendering PDF pages with PDFium, including their annotations and form fields."""

import logging
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import batched, chain

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from sigray.errors import EncryptedError, TooLargeError, UnreadableError
from sigray.imaging import GrayImage, get_image_box
from sigray.io import limits
from sigray.io.grayscale import convert_image
from sigray.io.input_file import InputFile, UnknownFormatError, make_corrupt_file_error
from sigray.io.page import Page
from sigray.io.pdf_annotations import convert_widgets_to_stamps, iter_annotations
from sigray.io.pdf_color import may_have_color
from sigray.io.pdf_images import find_overlay_images, iter_annotation_images, iter_page_images
from sigray.io.pdf_text import hide_live_text
from sigray.io.pdf_validation import is_truncated, validate_image
from sigray.runtime.overrides import patch_attribute

RENDER_DPI = 200

_MAX_PAPER_AREA = 13 * 19 * 72**2  # A3+ in square points, the largest size of an office scanner.
_PAGES_PER_OPEN = 8  # PDFium caches every decoded image until the document is closed.
_LOCK = threading.RLock()  # PDFium is not thread-safe, even across documents.


class PdfReader:
    """The PageReader for PDF files. Construction validates the file and counts the pages."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        with file.open() as stream:
            if is_truncated(stream):
                raise make_corrupt_file_error(file.name, "the end of the PDF is missing")
        with self._open_pdf() as pdf, _LOCK:
            self.page_count: int = len(pdf)
            self.attachment_count: int = pdf.count_attachments()
            has_form = pdf.get_formtype() != raw.FORMTYPE_NONE
        limits.check_page_count(file.name, self.page_count)
        self.has_certificate = False
        if has_form:
            from sigray.io.pdf_signatures import has_signed_field  # Imports pikepdf, which is slow.

            self.has_certificate = has_signed_field(file)

    def iter_attachments(self) -> Iterator[InputFile]:
        """Yield the attached files, which include the members of a portfolio."""
        with self._open_pdf() as pdf:
            for index in range(self.attachment_count):
                with _LOCK:
                    file = _read_attachment(self._file.name, pdf.get_attachment(index))
                yield file

    def read_pages(self, page_numbers: Sequence[int]) -> Iterator[Page]:
        """Render and yield the pages with the given 1-based numbers."""
        for chunk in batched(page_numbers, _PAGES_PER_OPEN, strict=False):
            with self._open_pdf() as pdf:
                for number in chunk:
                    with _LOCK, closing(pdf[number - 1]) as page:
                        rendered_page = _render_page(self._file.name, number, page)
                    yield rendered_page

    @contextmanager
    def _open_pdf(self) -> Iterator[pdfium.PdfDocument]:
        name = self._file.name
        try:
            with self._file.open() as stream:
                with _LOCK:
                    pdf = pdfium.PdfDocument(stream)
                try:
                    with _LOCK:
                        _init_forms(name, pdf)
                    yield pdf
                finally:
                    with _LOCK:
                        pdf.close()
        except pdfium.PdfiumError as error:
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                raise EncryptedError(
                    f"{name} is encrypted. Open it with its password and save an unencrypted copy."
                ) from error
            raise make_corrupt_file_error(name, str(error).rstrip(".")) from error


def _init_forms(name: str, pdf: pdfium.PdfDocument) -> None:
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise UnreadableError(
            f"{name} is a dynamic XFA form, whose pages only Adobe's software can render. "
            "Print it to a PDF."
        )
    # A static XFA form also has ordinary fields. For it, pypdfium2 logs advice to reinstall.
    with patch_attribute(logging.getLogger(pdfium.PdfDocument.__module__), "disabled", True):
        pdf.init_forms()


def _read_attachment(name: str, attachment: pdfium.PdfAttachment) -> InputFile:
    attachment_name = f"{name}/{attachment.get_name()}"
    try:
        return InputFile(attachment_name, bytes(attachment.get_data()))
    except pdfium.PdfiumError:  # It is empty, or refers to an external file.
        return InputFile(attachment_name, b"")


def _reject_attached_documents(name: str, number: int, page: pdfium.PdfPage) -> None:
    """Raise UnreadableError if a file attachment annotation holds a document or a container."""
    for annotation in iter_annotations(page):
        if handle := raw.FPDFAnnot_GetFileAttachment(annotation):
            file = _read_attachment(name, pdfium.PdfAttachment(handle, page.pdf))
            with suppress(UnknownFormatError):
                file.detect_format()
                raise UnreadableError(
                    f"{file.name} is attached to a comment on page {number} of a PDF. "
                    "Extract it and remove the comment first."
                )


def _render_page(name: str, number: int, page: pdfium.PdfPage) -> Page:
    _reject_attached_documents(name, number, page)
    if not page.formenv:
        convert_widgets_to_stamps(page)
    page_objects, image_sizes = list(page.get_objects()), []
    for image, _ in chain(iter_page_images(page_objects), iter_annotation_images(page)):
        image_sizes.append(size := image.get_px_size())
        limits.check_image_size(name, *size)
        validate_image(name, image)
    # pypdfium2 rounds the bitmap size up, so a floating-point error could add a row.
    scale = _compute_scale(name, page.get_width(), page.get_height(), image_sizes) * (1 - 1e-7)
    if may_have_color(page, page_objects):
        with closing(page.render(scale=scale, rev_byteorder=True, prefer_bgrx=True)) as bitmap:
            pixels, color = convert_image(name, bitmap.to_pil())
    else:
        pixels, color = _render_gray(page, scale), None
    overlay_boxes = find_overlay_images(page, page_objects, get_image_box(pixels))
    textless_pixels = _render_gray(page, scale) if hide_live_text(page, page_objects) else None
    return Page(number, pixels, overlay_boxes, color, textless_pixels)


def _render_gray(page: pdfium.PdfPage, scale: float) -> GrayImage:
    # `grayscale=True` differs only for blended colors, and is three times slower on a gray scan.
    with closing(page.render(scale=scale, force_bitmap_format=raw.FPDFBitmap_Gray)) as bitmap:
        return np.array(bitmap.to_numpy()).reshape(bitmap.height, bitmap.width)


def _compute_scale(
    name: str, width: float, height: float, image_sizes: list[tuple[int, int]]
) -> float:
    """Return the pixels per point at which to render a page of `width` × `height` points."""
    if not (width > 0 and height > 0):
        raise make_corrupt_file_error(name, "a page has no size")
    area = width * height
    area_limited_scale = math.sqrt(limits.MAX_RENDERED_PIXEL_COUNT / area)
    scale = min(RENDER_DPI / 72, area_limited_scale, limits.MAX_SIDE_LENGTH / max(width, height))
    if scale * 72 < limits.MIN_RENDERED_DPI:
        raise TooLargeError(
            f"{name} has a page of {width / 72:,.0f} × {height / 72:,.0f} inches, which cannot be "
            f"rendered within the limit of {limits.MAX_RENDERED_PIXEL_COUNT:,} pixels. "
            "Print it to a PDF with a standard paper size."
        )
    # Some tools embed a scan at one point per pixel. Upscaling such a page adds no detail.
    page_size = sorted((round(width), round(height)))
    if area > _MAX_PAPER_AREA and any(sorted(size) == page_size for size in image_sizes):
        return min(scale, 1.0)
    return scale
