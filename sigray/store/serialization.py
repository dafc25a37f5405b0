"""Conversion of references and feature arrays to and from column values."""

import io
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sigray.errors import StoreError
from sigray.imaging import Box, Crop
from sigray.verification.references import Reference

# Byte offsets in version 1.0 of the `.npy` format.
_NPY_HEADER_LENGTH_OFFSET, _NPY_HEADER_TEXT_OFFSET = 8, 10


def encode_png(crop: Crop) -> bytes:
    """Return the pixels of `crop` as a PNG file."""
    buffer = io.BytesIO()
    Image.fromarray(crop.pixels).save(buffer, "PNG")
    return buffer.getvalue()


def serialize_reference(signer: str, reference: Reference) -> dict[str, Any]:
    """Return a row of `schema.references`, without `position` and `enrolled_utc`."""
    return {
        "id": reference.id,
        "signer": signer,
        "signer_folded": signer.casefold(),
        # File names can contain lone surrogates, and the numbers can be NumPy scalars.
        "source": reference.source.encode(errors="replace").decode(),
        "document_sha256": reference.document_sha256,
        "page": int(reference.page),
        "page_box": [int(value) for value in reference.box],
        "crop_box": [int(value) for value in reference.crop.box],
        "crop_png": encode_png(reference.crop),
    }


def deserialize_reference(row: Mapping[str, Any]) -> Reference:
    """Return the reference in a row of `schema.references`.

    Raises:
        StoreError: The image in the row cannot be decoded.
    """
    try:
        pixels = np.array(Image.open(io.BytesIO(row["crop_png"]), formats=["PNG"]))
    except (OSError, SyntaxError) as error:
        raise StoreError(
            f"Reference {row['id']} of {row['signer']!r} is damaged. Remove it and enroll it again."
        ) from error
    crop, box = Crop(pixels, Box(*row["crop_box"])), Box(*row["page_box"])
    return Reference(row["id"], crop, row["source"], row["document_sha256"], row["page"], box)


def serialize_array(array: NDArray[np.float32]) -> bytes:
    """Return `array` as an `.npy` file."""
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def deserialize_array(npy: bytes) -> NDArray[np.float32]:
    """Return a read-only view of the array in an `.npy` file.

    This replaces `np.load`, which spends nearly all its time parsing the same few headers.
    """
    data_offset = npy.index(b"\n", _NPY_HEADER_TEXT_OFFSET) + 1
    shape, is_fortran_order, dtype = _parse_npy_header(npy[_NPY_HEADER_LENGTH_OFFSET:data_offset])
    values = np.frombuffer(npy, dtype, offset=data_offset)
    return values.reshape(shape, order="F" if is_fortran_order else "C")


@lru_cache
def _parse_npy_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    return np.lib.format.read_array_header_1_0(io.BytesIO(header))
