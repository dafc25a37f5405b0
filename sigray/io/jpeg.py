"""Strict JPEG decoding. Pillow and PDFium ignore libjpeg's warnings, and fill in missing data."""

import re

import numpy as np
from numpy.typing import NDArray

from sigray.io.input_file import make_corrupt_file_error

# Some cameras write a few extraneous bytes into valid files, so only 100 or more are corruption.
_DATA_LOSS_PATTERN = re.compile(
    r"premature end|bad \w+ code|instead of RST|\d{3} extraneous bytes", re.IGNORECASE
)
_END_MARKER = b"\xff\xd9"


def decode_jpeg(name: str, data: bytes, color_space: str) -> NDArray[np.uint8] | None:
    """Decode `data` to [height, width, channels] in `color_space`, which is "GRAY" or "RGB".

    Returns:
        None if libjpeg reports a problem other than data loss. A lenient decoder may then succeed.

    Raises:
        UnreadableError: If part of the image in the document `name` is missing or corrupt.
    """
    return _decode_strictly(name, data, colorspace=color_space)


def validate_jpeg(name: str, data: bytes) -> None:
    """Raise UnreadableError for the document `name` if part of the JPEG is missing or corrupt."""
    # A minimum size selects the smallest scale, at which all the data is still entropy-decoded.
    _decode_strictly(name, data, colorspace="GRAY", min_height=1, min_width=1)


def _decode_strictly(name: str, data: bytes, **options: object) -> NDArray[np.uint8] | None:
    import simplejpeg

    # Some scanners pad the data with zeros before the end marker. The image may need a few of them.
    body, marker, trailer = data.rpartition(_END_MARKER)
    if body.endswith(bytes(64)):
        data = body.rstrip(b"\0") + bytes(64) + marker + trailer
    try:
        pixels: NDArray[np.uint8] = simplejpeg.decode_jpeg(data, strict=True, **options)
    except ValueError as error:
        if _DATA_LOSS_PATTERN.search(str(error)):
            raise make_corrupt_file_error(name, error) from error
        return None
    return pixels
