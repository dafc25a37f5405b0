"""Detection of lost data in CCITT fax streams, which libtiff and PDFium decode without an error."""

import io
from typing import Literal

import numpy as np
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base

from sigray.errors import UnreadableError
from sigray.io.input_file import make_corrupt_file_error
from sigray.io.pillow import guard_decoding

type BitOrder = Literal["big", "little"]

_END_OF_LINE_ZERO_COUNT = 11  # An end-of-line code is at least 11 zero bits and then a one.
_INVALID_ZERO_RUN = bytes(3)  # Longer than any run of zero bits in Group 4, even with alignment.
_INVALID_CODES = b"\x02" * 16
_PROBE_ROW_COUNT = 32


def validate_group3(name: str, data: bytes, row_count: int, bit_order: BitOrder = "big") -> None:
    """Raise UnreadableError if `data` has end-of-line codes, but too few for `row_count` rows."""
    code_count = len(_find_end_of_line_codes(data, bit_order))
    if 0 < code_count < row_count - 1 or not any(data):
        cause = f"its fax data has only {code_count:,} of {row_count:,} rows"
        raise make_corrupt_file_error(name, cause)


def validate_group4(name: str, data: bytes, bit_order: BitOrder = "big") -> None:
    """Raise UnreadableError if `data` has a run of zeros before its end-of-block code."""
    head, zero_run, _ = data.partition(_INVALID_ZERO_RUN)
    # The end-of-block code is two end-of-line codes, and only padding follows it.
    if zero_run and len(_find_end_of_line_codes(head[-5:], bit_order)) < 2:
        raise make_corrupt_file_error(name, f"its fax data is zeroed at byte {len(head):,}")


def validate_unknown_variant(name: str, data: bytes, width: int, height: int) -> None:
    """Raise UnreadableError if a PDF's fax image is incomplete. PDFium hides its parameters."""
    if data[:1] == b"\0" and data[1:2] < b"\x20":  # Only Group 3 begins with an end-of-line code.
        validate_group3(name, data, height)
        return
    validate_group4(name, data)
    try:
        _decode_group4(name, data, width, min(height, _PROBE_ROW_COUNT))
    except UnreadableError:
        return  # libtiff cannot decode this variant, such as Group 4 with byte-aligned rows.
    # libtiff only warns at the end of truncated data, but reports an error for an invalid code.
    _decode_group4(name, data + _INVALID_CODES, width, height)


def _decode_group4(name: str, data: bytes, width: int, height: int) -> None:
    directory = TiffImagePlugin.ImageFileDirectory_v2()
    directory[Base.ImageWidth], directory[Base.ImageLength] = width, height
    directory[Base.Compression] = TiffImagePlugin.COMPRESSION_INFO_REV["group4"]
    # `save` adds the end of the directory to the offset.
    directory[Base.StripOffsets], directory[Base.StripByteCounts] = 0, len(data)
    with guard_decoding(name):
        directory.save(stream := io.BytesIO())
        stream.write(data)
        Image.open(stream, formats=["TIFF"]).load()


def _find_end_of_line_codes(data: bytes, bit_order: BitOrder) -> np.ndarray:
    one_indices = np.flatnonzero(np.unpackbits(np.frombuffer(data, np.uint8), bitorder=bit_order))
    return one_indices[np.diff(one_indices, prepend=-1) > _END_OF_LINE_ZERO_COUNT]
