"""Conversion of Pillow images and NumPy arrays to 8-bit grayscale and RGB with square pixels."""

import math
import struct
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageStat

from sigray.errors import UnreadableError
from sigray.imaging import GrayImage
from sigray.io import limits

# Pixel aspect ratios in this range are corrected. A smaller one (a fine fax has 204 × 196 dpi) does
# not justify the blur of resampling, and a larger one indicates an incorrect resolution tag.
_MIN_PIXEL_ASPECT, _MAX_PIXEL_ASPECT = 1.1, 4.5
_PIXELS_PER_STRIP = 2**18
_MIN_LIGHT_INK_LEVEL = 180  # The antialiased edge of premultiplied white ink is 191 on white.

# An image has visible color if, in a sample of its pixels, a few have two channels that differ by
# more than the chroma noise of a lossy encoding of a gray image.
_COLOR_SAMPLE_SIZE = 2**19
_MAX_GRAY_CHROMA = 12
_MIN_COLOR_PIXEL_COUNT = 8

_EXIF_TRANSPOSES: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class PageImages(NamedTuple):
    """A [height, width] grayscale image, and its [height, width, 3] RGB version if it has color."""

    pixels: GrayImage
    color: NDArray[np.uint8] | None = None


def convert_image(name: str, image: Image.Image, allow_in_place: bool = False) -> PageImages:
    """Convert `image` to arrays, applying its pixel aspect and EXIF orientation.

    Args:
        name: The document's name, for error messages.
        image: An image in any mode. Transparency is composited onto white, or onto black if the
            ink is light, which makes the result a negative.
        allow_in_place: Decode directly into the result if possible. The current frame must not be
            loaded yet, and is unusable afterwards.

    Raises:
        UnreadableError: If the image has no pixels.
        TooLargeError: If it exceeds a size limit.
    """
    _validate_size(name, *image.size)
    aspect = _get_pixel_aspect(image)
    is_stretched = _MIN_PIXEL_ASPECT < max(aspect, 1 / aspect) < _MAX_PIXEL_ASPECT
    if allow_in_place and _can_decode_in_place(image) and not is_stretched:
        return PageImages(_decode_in_place(image))
    image.load()
    # `ImageOps.exif_transpose` also rewrites the EXIF, which can fail.
    transpose = _EXIF_TRANSPOSES.get(_get_orientation(image))
    image = _convert_to_8_bits(image)
    if image.mode != "L" and not _has_visible_color(image):
        image = image.convert("L")
    if is_stretched:
        size = round(image.width / min(aspect, 1)), round(image.height * max(aspect, 1))
        limits.check_image_size(name, *size)
        image = image.resize(size, Image.Resampling.BILINEAR)
    if transpose is not None:
        image = image.transpose(transpose)
    if image.mode == "L":
        return PageImages(_copy_to_array(image, "L"))
    return PageImages(_copy_to_array(image, "L"), _copy_to_array(image, "RGB"))


def convert_array(name: str, array: NDArray[Any]) -> PageImages:
    """Convert `array` to new uint8 arrays.

    Args:
        name: The document's name, for error messages.
        array: Shaped [height, width] or [height, width, channels], with 1, 3 (RGB) or 4 (RGBA)
            channels. Its dtype is uint8, uint16, bool, or a float type with values in [0, 1].

    Raises:
        UnreadableError: If the shape, dtype or values are unsupported.
        TooLargeError: If it exceeds a size limit.
    """
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise UnreadableError(
            f"An array shaped {array.shape} is not an image. "
            "Expected [height, width], or [height, width, 3 or 4] for RGB or RGBA."
        )
    _validate_size(name, array.shape[1], array.shape[0])
    kind = array.dtype.kind
    if kind == "u" and array.itemsize <= 2:
        white_level = np.iinfo(array.dtype).max
    elif kind == "b" or (kind == "f" and array.min() >= 0 and array.max() <= 1):
        white_level = 1
    else:
        raise UnreadableError(
            f"This array of {array.dtype} is not an image. "
            "Expected uint8, uint16, bool, or floats that all lie between 0 and 1."
        )
    return convert_image(name, Image.fromarray(_scale_to_uint8(array, white_level)))


def _validate_size(name: str, width: int, height: int) -> None:
    if not (width and height):
        raise UnreadableError(f"{name} has no pixels. Check how it was created or cropped.")
    limits.check_image_size(name, width, height)


def _can_decode_in_place(image: Image.Image) -> bool:
    """Return whether the decoder writes one gray byte per pixel, with no postprocessing."""
    is_gray_tiff = getattr(image, "use_load_libtiff", False) and image.mode in ("1", "L")
    return is_gray_tiff and _get_orientation(image) not in _EXIF_TRANSPOSES


def _decode_in_place(image: Image.Image) -> GrayImage:
    """Decode into a NumPy buffer. Copying a large page out of Pillow is slower than decoding it."""
    pixels = np.zeros(image.size[::-1], np.uint8)
    image.im = buffer = Image.fromarray(pixels).im
    image.load()
    if image.im is not buffer:
        return _copy_to_array(image, "L")
    # Detach the buffer, or the next page of a TIFF would overwrite this one.
    image.im = Image.new("P", (1, 1)).im
    return pixels


def _copy_to_array(image: Image.Image, mode: str) -> NDArray[np.uint8]:
    """Copy in strips. `np.array(image)` makes three full copies, which is as slow as decoding."""
    width, height = image.size
    pixels = np.empty((height, width) if mode == "L" else (height, width, 3), np.uint8)
    strip_height = _PIXELS_PER_STRIP // width + 1
    for top in range(0, height, strip_height):
        bottom = min(top + strip_height, height)
        strip = image.crop((0, top, width, bottom))
        pixels[top:bottom] = np.asarray(strip if strip.mode == mode else strip.convert(mode))
    return pixels


def _scale_to_uint8(values: NDArray[Any], white_level: int) -> GrayImage:
    if values.dtype == np.uint8:
        return values
    scaled = np.multiply(values, 255 / white_level, dtype=np.float32)
    pixels: GrayImage = scaled.round(out=scaled).clip(0, 255, out=scaled).astype(np.uint8)
    return pixels


def _convert_to_8_bits(image: Image.Image) -> Image.Image:
    """Convert to Pillow's mode L, RGB or RGBX, with no transparency."""
    if image.mode.startswith(("I", "F")):
        # Pillow would clip these modes to 255. Only the 16-bit modes define a white level.
        values = np.asarray(image)
        maximum = 65535 if ";16" in image.mode else values.max()
        pixels = _scale_to_uint8(values, 1 if maximum <= 1 else 255 if maximum <= 255 else 65535)
        if "transparency" in image.info:
            pixels[values == image.info["transparency"]] = 255
        return Image.fromarray(pixels)
    mode = "L" if _is_gray_mode(image) else "RGB"
    if image.has_transparency_data:
        foreground = image.convert("LA" if image.mode == "La" else "RGBA")
        on_white = _composite(foreground, mode, "white")
        if _has_light_ink(foreground, on_white):
            return _composite(foreground, mode, "black")
        return on_white
    return image if image.mode in (mode, "RGBX") else image.convert(mode)


def _composite(foreground: Image.Image, mode: str, background: str) -> Image.Image:
    composite = Image.new(mode, foreground.size, background)
    composite.paste(foreground, mask=foreground.getchannel("A"))
    return composite


def _has_light_ink(foreground: Image.Image, on_white: Image.Image) -> bool:
    """Return whether a mostly transparent image is faint on white and distinct on black."""
    if ImageStat.Stat(foreground.getchannel("A")).mean[0] > 127:
        return False
    darkest_level = ImageStat.Stat(on_white.convert("L")).extrema[0][0]
    return (
        darkest_level > _MIN_LIGHT_INK_LEVEL
        and ImageStat.Stat(_composite(foreground, "L", "black")).extrema[0][1] > 127
    )


def _is_gray_mode(image: Image.Image) -> bool:
    if image.mode in ("P", "PA") and (palette := image.getpalette()):
        return palette[0::3] == palette[1::3] == palette[2::3]
    return Image.getmodebase(image.mode) == "L"


def _has_visible_color(image: Image.Image) -> bool:
    # Nearest-neighbor sampling preserves the chroma of thin strokes, which averaging would reduce.
    stride = math.ceil(math.sqrt(image.width * image.height / _COLOR_SAMPLE_SIZE))
    size = math.ceil(image.width / stride), math.ceil(image.height / stride)
    sample = image.resize(size, Image.Resampling.NEAREST)
    channels = np.stack([np.asarray(channel) for channel in sample.split()[:3]])
    chroma = np.ptp(channels, axis=0)
    return bool(np.count_nonzero(chroma > _MAX_GRAY_CHROMA) >= _MIN_COLOR_PIXEL_COUNT)


def _get_pixel_aspect(image: Image.Image) -> float:
    """Return the height of a pixel divided by its width, in the image as `load` returns it."""
    tags = getattr(image, "tag_v2", None)
    if tags is None:
        x_dpi, y_dpi = image.info.get("dpi", (0, 0))
    else:
        # A TIFF's `info` can hold a previous page's resolution, and `load` applies the orientation.
        x_dpi, y_dpi = tags.get(ExifTags.Base.XResolution), tags.get(ExifTags.Base.YResolution)
        if tags.get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
            x_dpi, y_dpi = y_dpi, x_dpi
    return float(x_dpi) / float(y_dpi) if x_dpi and y_dpi else 1.0


def _get_orientation(image: Image.Image) -> object:
    # Image editors often write malformed EXIF data, which does not affect the pixels.
    with suppress(SyntaxError, ValueError, struct.error):
        return image.getexif().get(ExifTags.Base.Orientation)
    return None
