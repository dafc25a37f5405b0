import hashlib
import io
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from sigray.errors import UnreadableError, UsageError
from sigray.imaging import GrayImage
from sigray.io.document import DocumentSource, open_document


def encode_image(image: Image.Image, format_name: str, **options: Any) -> bytes:
    stream = io.BytesIO()
    image.save(stream, format_name, **options)
    return stream.getvalue()


def read_pixels(source: DocumentSource) -> GrayImage:
    [page] = open_document(source).iter_pages()
    assert (page.number, page.pixels.dtype.name) == (1, "uint8")
    return page.pixels


@pytest.mark.parametrize(
    ("format_name", "mode"),
    [
        *[("PNG", mode) for mode in ("L", "RGB", "P")],
        *[("TIFF", mode) for mode in ("L", "CMYK", "I", "F")],
        *[(format_name, "RGB") for format_name in ("BMP", "GIF", "WEBP", "JPEG2000")],
        *[("PPM", mode) for mode in ("L", "RGB")],
    ],
)
def test_lossless_formats_decode_to_identical_pixels(
    sample_image: GrayImage, format_name: str, mode: str
) -> None:
    data = encode_image(Image.fromarray(sample_image).convert(mode), format_name, lossless=True)
    assert np.array_equal(read_pixels(data), sample_image)


@pytest.mark.parametrize("format_name", ["PNG", "TIFF", "JPEG2000", "PPM"])
def test_16_bit_images_are_scaled_to_8_bits(sample_image: GrayImage, format_name: str) -> None:
    image = Image.fromarray(sample_image.astype(np.uint16) * 257)
    assert np.array_equal(read_pixels(encode_image(image, format_name)), sample_image)


def test_1_bit_image_decodes_to_black_and_white(sample_image: GrayImage) -> None:
    data = encode_image(Image.fromarray(sample_image > 127), "TIFF", compression="group4")
    assert np.array_equal(read_pixels(data), (sample_image > 127) * 255)


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
def test_alpha_is_composited_onto_white(sample_image: GrayImage, mode: str) -> None:
    ink = Image.fromarray(np.dstack([np.zeros_like(sample_image), 255 - sample_image])).convert(
        mode
    )
    assert np.array_equal(read_pixels(encode_image(ink, "PNG")), sample_image)


@pytest.mark.parametrize(("mode", "key"), [("L", 7), ("P", 7), ("RGB", (7, 7, 7)), ("I;16", 1799)])
def test_transparent_color_becomes_white(sample_image: GrayImage, mode: str, key: object) -> None:
    keyed = np.where(sample_image == 255, 7, sample_image)
    image = Image.fromarray(keyed.astype(np.uint16) * 257 if mode == "I;16" else keyed)
    assert np.array_equal(
        read_pixels(encode_image(image.convert(mode), "PNG", transparency=key)), sample_image
    )


@pytest.mark.parametrize("format_name", ["PNG", "TIFF", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(
    sample_image: GrayImage, format_name: str, orientation: int
) -> None:
    stored = Image.fromarray(sample_image)
    stored.getexif()[274] = {6: 8, 8: 6}.get(orientation, orientation)  # The inverse rotation.
    exif = Image.Exif()
    exif[274] = orientation
    data = encode_image(ImageOps.exif_transpose(stored), format_name, exif=exif)
    for source in (data, Image.open(io.BytesIO(data))):
        assert np.abs(read_pixels(source).astype(int) - sample_image).max() <= (
            60 if format_name == "JPEG" else 0
        )


def test_malformed_exif_is_ignored(sample_image: GrayImage) -> None:
    data = encode_image(Image.fromarray(sample_image), "PNG", exif=b"Exif\0\0nonsense")
    assert np.array_equal(read_pixels(data), sample_image)


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"dpi": (204, 98)}, (200, 160)),
        ({"dpi": (100, 200)}, (96, 320)),
        ({"dpi": (204, 98), "tiffinfo": {274: 6}}, (160, 200)),
        ({"dpi": (204, 196)}, (96, 160)),
        ({"dpi": (300, 1)}, (96, 160)),
    ],
)
def test_fax_is_resampled_to_square_pixels(
    sample_image: GrayImage, options: dict[str, Any], shape: object
) -> None:
    pixels = read_pixels(
        encode_image(Image.fromarray(sample_image > 127), "TIFF", compression="group3", **options)
    )
    assert pixels.shape == shape
    assert pixels.mean() == pytest.approx((sample_image > 127).mean() * 255, abs=1)


def test_iter_pages_selects_tiff_pages() -> None:
    first, *rest = (Image.new("L", (10 * index, 8), 200 + index) for index in (1, 2, 3))
    document = open_document(encode_image(first, "TIFF", save_all=True, append_images=rest))
    assert [page.pixels[0, 0] for page in document.iter_pages()] == [201, 202, 203]
    assert [(page.number, page.pixels.shape[1]) for page in document.iter_pages([3, 1, 3])] == [
        (1, 10),
        (3, 30),
    ]
    with pytest.raises(UsageError, match="has 3 pages, so there is no page 4"):
        document.iter_pages(range(1, 10**12))


@pytest.mark.parametrize("mode", ["1", "L"])
def test_tiff_page_does_not_overwrite_the_previous_page(sample_image: GrayImage, mode: str) -> None:
    scans = [
        np.where(np.roll(sample_image, 9 * index, 1) > 128, 255, 0).astype(np.uint8)
        for index in range(3)
    ]
    first, *rest = (Image.fromarray(scan).convert(mode) for scan in scans)
    rest[0].encoderinfo = {"compression": "raw"}
    tiff = encode_image(first, "TIFF", save_all=True, append_images=rest, compression="tiff_lzw")
    pages = list(open_document(tiff).iter_pages())
    assert np.array_equal([page.pixels for page in pages], scans)


def test_preview_frames_are_not_pages(sample_image: GrayImage) -> None:
    image, preview = Image.fromarray(sample_image).convert("RGB"), Image.new("RGB", (16, 9))
    assert read_pixels(
        encode_image(image, "MPO", save_all=True, append_images=[preview])
    ).shape == (96, 160)
    preview = preview.copy()  # The copy has no JPEG encoder settings.
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    assert read_pixels(
        encode_image(image, "TIFF", save_all=True, append_images=[preview])
    ).shape == (96, 160)


def test_format_is_detected_from_content(sample_image: GrayImage, tmp_path: Path) -> None:
    path, data = tmp_path / "scan.pdf", encode_image(Image.fromarray(sample_image), "PNG")
    path.write_bytes(data)
    document = open_document(path)
    assert (document.name, document.sha256) == (str(path), hashlib.sha256(data).hexdigest())
    assert open_document(data).name == "<bytes>"
    assert np.array_equal(read_pixels(str(path)), sample_image)


def test_supported_arrays_are_converted(sample_image: GrayImage) -> None:
    black = np.zeros_like(sample_image)
    for array in (
        np.asfortranarray(sample_image),
        sample_image[:, :, None],
        np.dstack([sample_image] * 3),
        np.dstack([black, black, black, 255 - sample_image]),
        sample_image.astype(np.uint16) * 257,
        np.dstack([sample_image / 255] * 3),
    ):
        assert np.array_equal(read_pixels(array), sample_image)
    assert np.array_equal(read_pixels(sample_image > 127), (sample_image > 127) * 255)
    assert not np.shares_memory(read_pixels(sample_image), sample_image)


def test_pixel_hash_includes_the_shape(sample_image: GrayImage) -> None:
    assert open_document(sample_image).sha256 == open_document(Image.fromarray(sample_image)).sha256
    assert open_document(sample_image).sha256 != open_document(sample_image.reshape(160, 96)).sha256


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(9, np.uint8), "shaped"),
        (np.zeros((3, 9, 9), np.uint8), "shaped"),
        (np.zeros((0, 9), np.uint8), "no pixels"),
        (np.zeros((9, 9), np.int64), "int64"),
        (np.full((9, 9), 255.0), "between 0 and 1"),
        (np.full((9, 9), np.nan), "between 0 and 1"),
    ],
)
def test_unsupported_arrays_are_rejected(array: DocumentSource, cause: str) -> None:
    with pytest.raises(UnreadableError, match=cause):
        open_document(array)


def test_reading_an_image_does_not_import_large_libraries(
    sample_image: GrayImage, tmp_path: Path
) -> None:
    Image.fromarray(sample_image).save(tmp_path / "scan.tif")
    script = (
        "import sys; from sigray.io.document import open_document;"
        "list(open_document(sys.argv[1]).iter_pages());"
        "print({'pypdfium2', 'scipy', 'skimage', 'pyarrow'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, str(tmp_path / "scan.tif")]
    assert subprocess.check_output(command, text=True) == "set()\n"


def test_heic_primary_image_is_the_first_page_and_is_oriented(sample_image: GrayImage) -> None:
    exif, data = Image.Exif(), io.BytesIO()
    exif[274] = 6
    file = pillow_heif.from_pillow(Image.new("RGB", (64, 64)))
    file.add_from_pillow(Image.fromarray(np.rot90(sample_image)).convert("RGB"))
    file[1].info["exif"] = exif.tobytes()
    file.save(data, quality=90, primary_index=1)
    page, second_page = open_document(data.getvalue()).iter_pages()
    assert second_page.pixels.shape == (64, 64)
    assert np.abs(page.pixels.astype(int) - sample_image).mean() < 2
