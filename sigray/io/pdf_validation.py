"""Detection of truncated PDFs and corrupt embedded images, which PDFium renders without error."""

import io
import math
import re
import zlib
from typing import BinaryIO

import pypdfium2 as pdfium

from sigray.io import fax
from sigray.io.input_file import make_corrupt_file_error
from sigray.io.jpeg import validate_jpeg

_CHUNK_BYTES = 2**16
_END_PATTERN = re.compile(rb"%%EOF|startxref\s+\d+|obj\b")
_MAX_BYTES_PER_PIXEL = 9  # 16-bit CMYK, and a PNG predictor byte in a row of one pixel.


def is_truncated(stream: BinaryIO) -> bool:
    """Return whether the PDF ends before its last trailer. Any padding may follow the trailer."""
    size = stream.seek(0, io.SEEK_END)
    for end in range(size, 0, -_CHUNK_BYTES):
        stream.seek(max(end - _CHUNK_BYTES, 0))
        chunk = stream.read(_CHUNK_BYTES + 64)  # The overlap covers a marker at the boundary.
        if matches := list(_END_PATTERN.finditer(chunk)):
            # An object after the trailer begins an incomplete incremental update, which may be the
            # one that added the signature.
            marker, trailing_bytes = matches[-1][0], chunk[matches[-1].end() :]
            return marker == b"obj" or trailing_bytes.lstrip()[:1].isdigit()
    return True


def validate_image(name: str, image: pdfium.PdfImage) -> None:
    """Raise UnreadableError for the document `name` if part of `image` is missing or corrupt."""
    filters = image.get_filters()
    match filters[-1:]:
        case ["JPXDecode" | "JBIG2Decode"]:
            is_valid = _can_decode(image)
        case ["DCTDecode" | "DCT"]:
            validate_jpeg(name, bytes(image.get_data(decode_simple=True)))
            is_valid = image.get_metadata().bits_per_pixel > 0
        case ["CCITTFaxDecode" | "CCF"]:
            data = bytes(image.get_data(decode_simple=True))
            fax.validate_unknown_variant(name, data, *image.get_px_size())
            is_valid = bool(data)
        case _:
            is_valid = _has_all_rows(image, filters)
    if not is_valid:
        raise make_corrupt_file_error(name, "an image in it cannot be decoded")


def _can_decode(image: pdfium.PdfImage) -> bool:
    try:
        image.get_bitmap().close()
    except pdfium.PdfiumError:
        return False
    return True


def _has_all_rows(image: pdfium.PdfImage, filters: list[str]) -> bool:
    metadata = image.get_metadata()
    width, height = metadata.width, metadata.height
    if filters == ["FlateDecode"]:
        max_bytes = _MAX_BYTES_PER_PIXEL * width * height
        byte_count, is_complete = _count_inflated_bytes(bytes(image.get_data()), max_bytes)
    else:
        byte_count, is_complete = len(image.get_data(decode_simple=True)), True
    if not metadata.bits_per_pixel:
        return not width * height
    if is_complete and byte_count >= height * math.ceil(width * metadata.bits_per_pixel / 8):
        return True
    # PDFium reports the depth after expansion to 8 or 24 bits, so accept each exact size.
    # That also accepts a Flate stream that lacks only its checksum.
    return any(
        byte_count // height - math.ceil(width * bits / 8) in (0, 1)
        for bits in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
    )


def _count_inflated_bytes(data: bytes, max_bytes: int) -> tuple[int, bool]:
    """Return the size, counted up to about `max_bytes`, and whether the checksum was verified."""
    decompressor, byte_count = zlib.decompressobj(), 0
    try:
        for start in range(0, len(data), 4096):
            byte_count += len(decompressor.decompress(data[start : start + 4096]))
            if decompressor.eof or byte_count > max_bytes:
                break
    except zlib.error:
        return 0, False
    return byte_count, decompressor.eof
