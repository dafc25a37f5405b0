"""Finding the pages of a TIFF file, and validating the compressed data that libtiff does not."""

import itertools
from typing import Any, BinaryIO

from PIL.ExifTags import Base

from sigray.io import limits
from sigray.io.fax import BitOrder, validate_group3, validate_group4
from sigray.io.input_file import make_corrupt_file_error
from sigray.io.jpeg import validate_jpeg


def find_page_frames(name: str, tiff_image: Any) -> list[int]:
    """Return the indices of the TIFF frames that are pages, not reduced-resolution thumbnails."""
    indices: list[int] = []
    for index in itertools.count():
        try:
            tiff_image.seek(index)
        except EOFError as error:
            raise make_corrupt_file_error(name, f"it ends at page {len(indices)}") from error
        if not tiff_image.tag_v2.get(Base.NewSubfileType, 0) & 1:
            indices.append(index)
        limits.check_page_count(name, max(len(indices), index // 2))
        # `n_frames` is unsuitable, because it treats a truncated directory as the last one.
        if tiff_image.tag_v2.next == 0:
            break
    return indices or [0]


def validate_frame(name: str, tiff_image: Any, stream: BinaryIO) -> None:
    """Raise UnreadableError if the current frame's fax or JPEG data in `stream` is incomplete."""
    compression, tags = tiff_image.info.get("compression"), tiff_image.tag_v2
    if compression not in ("group3", "group4", "tiff_ccitt", "jpeg"):
        return
    offsets = tags.get(Base.TileOffsets) or tags.get(Base.StripOffsets, ())
    byte_counts = tags.get(Base.TileByteCounts) or tags.get(Base.StripByteCounts, ())
    bit_order: BitOrder = "little" if tags.get(Base.FillOrder) == 2 else "big"
    height = tags[Base.ImageLength]
    strip_height = tags.get(Base.TileLength) or tags.get(Base.RowsPerStrip, height)
    for index, (offset, byte_count) in enumerate(zip(offsets, byte_counts, strict=False)):
        stream.seek(offset)
        data = stream.read(byte_count)
        if compression == "jpeg":
            # The shared tables are a JPEG stream of their own, with start and end markers.
            tables = tags.get(Base.JPEGTables)
            validate_jpeg(name, tables[:-2] + data[2:] if tables else data)
        elif compression == "group3":
            validate_group3(name, data, min(strip_height, height - index * strip_height), bit_order)
        else:
            validate_group4(name, data, bit_order)
