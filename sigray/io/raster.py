"""Reading image files. Each frame is a page, except for thumbnails and previews."""

import re
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import BinaryIO

from PIL import Image, ImageFile

from sigray.errors import UnreadableError
from sigray.io import limits, tiff
from sigray.io.grayscale import PageImages, convert_image
from sigray.io.input_file import InputFile
from sigray.io.jpeg import decode_jpeg
from sigray.io.page import Page
from sigray.io.pillow import guard_decoding

_PLUGIN_NAMES = {"TIFF": "Tiff", "WEBP": "WebP", "JPEG2000": "Jpeg2K", "AVIF": "Avif"}


class RasterReader:
    """The PageReader for image files. Construction validates the header and counts the pages."""

    def __init__(self, file: InputFile, format_name: str) -> None:
        self._file, self._format_name = file, format_name
        with file.open() as stream, guard_decoding(file.name):
            image = self._open_image(stream)
            self._frame_indices = _find_frames(file.name, image, format_name)
            limits.check_image_size(file.name, *image.size)
            if format_name == "PPM":
                _reject_pnm_sequence(file.name, image, stream)
            image.verify()  # Verifies a PNG's checksums, which `load` skips.
        self.page_count = len(self._frame_indices)

    def read_pages(self, page_numbers: Sequence[int]) -> Iterator[Page]:
        """Decode and yield the pages with the given 1-based numbers."""
        name = self._file.name
        with self._file.open() as stream:
            with guard_decoding(name):
                image = self._open_image(stream)
            for number in page_numbers:
                with guard_decoding(name):
                    image.seek(self._frame_indices[number - 1])
                    pixels, color = self._decode_frame(image, stream)
                if number == page_numbers[-1]:
                    image.close()  # Frees Pillow's copy before the caller processes the page.
                yield Page(number, pixels, color=color)

    def _decode_frame(self, image: Image.Image, stream: BinaryIO) -> PageImages:
        name = self._file.name
        limits.check_image_size(name, *image.size)
        if self._format_name == "TIFF":
            tiff.validate_frame(name, image, stream)
        elif self._format_name == "JPEG":
            image = _decode_jpeg_image(name, image, stream)
        return convert_image(name, image, allow_in_place=True)

    def _open_image(self, stream: BinaryIO) -> ImageFile.ImageFile:
        if self._format_name == "HEIF":
            from pi_heif.as_plugin import HeifImageFile

            # Registering the plugin with Pillow would replace the application's own HEIF plugin.
            return HeifImageFile(stream)  # type: ignore[no-untyped-call]
        # If the requested format's plugin is not loaded, Pillow imports all of its plugins.
        if self._format_name in _PLUGIN_NAMES:
            import_module(f"PIL.{_PLUGIN_NAMES[self._format_name]}ImagePlugin")
        return Image.open(stream, formats=[self._format_name])


def _find_frames(name: str, image: Image.Image, format_name: str) -> list[int]:
    """Return the indices of the frames that are pages, in page order."""
    if format_name == "TIFF":
        return tiff.find_page_frames(name, image)
    primary_index = image.tell()
    if format_name == "JPEG":  # Its other frames are previews, gain maps or stereo views.
        return [primary_index]
    limits.check_page_count(name, frame_count := getattr(image, "n_frames", 1))
    return sorted(range(frame_count), key=lambda index: index != primary_index)


def _decode_jpeg_image(name: str, image: Image.Image, stream: BinaryIO) -> Image.Image:
    """Return `image` decoded strictly, or `image` itself if only Pillow can decode it."""
    stream.seek(0)
    pixels = decode_jpeg(name, stream.read(), "GRAY" if image.mode == "L" else "RGB")
    if pixels is None or image.mode == "CMYK":  # Pillow handles Adobe's inverted CMYK.
        return image
    decoded_image = Image.fromarray(pixels[:, :, 0] if image.mode == "L" else pixels)
    decoded_image.info = image.info
    return decoded_image


def _reject_pnm_sequence(name: str, image: ImageFile.ImageFile, stream: BinaryIO) -> None:
    """Raise UnreadableError if another image follows the first, since Pillow would ignore it."""
    row_bytes = -(-image.width // 8) if image.mode == "1" else image.width * len(image.getbands())
    for bytes_per_sample in 1, 2:
        stream.seek(image.tile[0].offset + bytes_per_sample * row_bytes * image.height)
        if re.match(rb"\s*P[1-6]\s+[\d#]", stream.read(32)):
            raise UnreadableError(f"{name} is a PNM file with several images. Save it as TIFF.")
