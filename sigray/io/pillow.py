"""Strict decoding with Pillow: a complete image or a SigrayError, and no output on stderr."""

import ctypes
import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, ImageFile, UnidentifiedImageError, _imaging

from sigray.errors import SigrayError
from sigray.io import limits
from sigray.io.input_file import make_corrupt_file_error
from sigray.runtime.overrides import patch_attribute

_LOCK = threading.Lock()  # Every setting that `guard_decoding` changes is process-global.
_NULL_HANDLER = logging.NullHandler()

_IMAGING_LIBRARY = ctypes.CDLL(_imaging.__file__)
_failed_libtiff_routines: set[bytes] = set()
_record_libtiff_error = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p)(
    lambda routine, message, arguments: _failed_libtiff_routines.add(routine)
)


@contextmanager
def guard_decoding(name: str) -> Iterator[None]:
    """Serialize the block's Pillow calls, silence their warnings and translate their errors.

    Raises:
        UnreadableError: If the document `name` is truncated or corrupt.
        TooLargeError: If Pillow detects a decompression bomb.
    """
    with (
        _LOCK,
        warnings.catch_warnings(action="ignore"),
        _capture_libtiff_errors(name),
        # Training scripts often enable this setting, which pads a truncated image with black.
        patch_attribute(ImageFile, "LOAD_TRUNCATED_IMAGES", False),
    ):
        logging.getLogger("PIL").addHandler(_NULL_HANDLER)
        try:
            yield
        except SigrayError:
            raise
        except Image.DecompressionBombError as error:
            raise limits.make_image_size_error(name, "excessive size") from error
        except UnidentifiedImageError as error:
            raise make_corrupt_file_error(name, "its header is invalid or unsupported") from error
        except Exception as error:  # The decoders raise many exception types on corrupt input.
            raise make_corrupt_file_error(name, error) from error


@contextmanager
def _capture_libtiff_errors(name: str) -> Iterator[None]:
    """Replace libtiff's error handler, which prints to stderr. Pillow has no API for this."""
    set_handler = getattr(_IMAGING_LIBRARY, "TIFFSetErrorHandler", None)
    if set_handler is None:  # libtiff is linked statically, as on Windows.
        yield
        return
    set_handler.argtypes, set_handler.restype = [ctypes.c_void_p], ctypes.c_void_p
    _failed_libtiff_routines.clear()
    previous_handler = set_handler(_record_libtiff_error)
    try:
        yield
    finally:
        set_handler(previous_handler)
    # libtiff continues after an invalid Group 4 code, but the remaining rows are noise. Group 3
    # resynchronizes at the next row, and a received fax often has a few corrupt ones.
    if b"Fax4Decode" in _failed_libtiff_routines:
        raise make_corrupt_file_error(name, "its fax data is corrupt")
