"""Image types, boxes, resizing, connected components and ink extraction."""

from sigray.imaging.components import ConnectedComponents
from sigray.imaging.images import (
    Box,
    Crop,
    GrayImage,
    InkMap,
    Pixels,
    convert_to_gray,
    convert_to_ink_map,
    get_image_box,
    get_ink_bounding_box,
    limit_pixel_count,
    pad_to_multiple,
    rescale,
    resize,
    rotate_image,
)
from sigray.imaging.ink import (
    MAX_INK_PIXELS,
    extract_ink,
    normalize_background,
)

__all__ = [
    "MAX_INK_PIXELS",
    "Box",
    "ConnectedComponents",
    "Crop",
    "GrayImage",
    "InkMap",
    "Pixels",
    "convert_to_gray",
    "convert_to_ink_map",
    "extract_ink",
    "get_image_box",
    "get_ink_bounding_box",
    "limit_pixel_count",
    "normalize_background",
    "pad_to_multiple",
    "rescale",
    "resize",
    "rotate_image",
]
