import io

import numpy as np
import pytest
from PIL import Image

from sigray.io import decoder as decoder_module
from sigray.io.decoder import DecoderProcess
from sigray.io.document import open_document
from tests.io.pdfs import CORNER_SQUARE, build_image_pdf, build_pdf, build_stream
from tests.io.test_images import encode_image


@pytest.fixture
def color_image(sample_image):
    """The sample drawing in blue ink, shaped [96, 160, 3]."""
    return np.dstack([sample_image, sample_image, np.maximum(sample_image, 180)])


def read_page(source):
    [page] = open_document(source).iter_pages()
    if page.color is not None:
        luma = np.asarray(Image.fromarray(page.color).convert("L"), int)
        assert np.abs(luma - page.pixels).max() <= 1
    return page


@pytest.mark.parametrize(
    ("format_name", "mode"),
    [("PNG", "RGB"), ("PNG", "RGBA"), ("GIF", "RGB"), ("TIFF", "CMYK"), ("WEBP", "RGB")],
)
def test_color_is_preserved(color_image, format_name, mode):
    data = encode_image(Image.fromarray(color_image).convert(mode), format_name, lossless=True)
    assert np.array_equal(read_page(data).color, color_image)


def test_color_of_in_memory_sources_is_preserved(color_image):
    for source in color_image, color_image / 255, Image.fromarray(color_image):
        assert np.array_equal(read_page(source).color, color_image)


@pytest.mark.parametrize(
    ("format_name", "mode"),
    [("PNG", "1"), ("PNG", "P"), ("PNG", "LA"), ("JPEG", "RGB"), ("PDF", "L"), ("PDF", "RGB")],
)
def test_gray_content_has_no_color(sample_image, format_name, mode):
    data = encode_image(Image.fromarray(sample_image).convert(mode), format_name)
    assert read_page(data).color is None


def test_one_thin_stroke_on_a_large_page_is_visible_color():
    array = np.full((2200, 1700, 3), 255, np.uint8)
    array[np.arange(900, 1100), np.arange(200) // 2 + 700] = 30, 30, 70
    assert np.array_equal(read_page(array).color, array)


def test_transparency_is_composited_onto_white(color_image, sample_image):
    is_ink = (sample_image < 255)[:, :, None]
    array = np.dstack([color_image * is_ink, is_ink * np.uint8(255)])
    assert np.array_equal(read_page(array).color, color_image)


def test_color_has_the_geometry_and_polarity_of_pixels(color_image):
    exif = Image.Exif()
    exif[274] = 6
    negative = Image.fromarray(255 - np.rot90(color_image))
    page = read_page(encode_image(negative, "PNG", exif=exif))
    assert np.array_equal(page.color, color_image)
    assert np.array_equal(page.rotate(3).color, np.rot90(color_image, 3))
    stretched = encode_image(Image.fromarray(color_image), "TIFF", dpi=(200, 100))
    assert read_page(stretched).color.shape == (192, 160, 3)


@pytest.mark.parametrize(
    "data",
    [
        build_pdf(content=f"0 0 1 rg {CORNER_SQUARE}"),
        build_pdf(content="0 0 1 RG 20 w 0 9 m 18 9 l S"),
        build_image_pdf((200, 400), (np.zeros((50, 50), bool), 0, 150), content="0 0 1 rg"),
        build_pdf(
            "<</Type/Annot/Subtype/Stamp/F 4/Rect[0 0 18 18]/AP<</N 6 0 R>>>>",
            build_stream(f"0 0 1 rg {CORNER_SQUARE}", "/Subtype/Form/BBox[0 0 18 18]"),
            page_entries="/Annots[5 0 R]",
        ),
        build_pdf(
            build_stream(
                f"0 0 1 rg {CORNER_SQUARE}",
                "/PatternType 1/PaintType 1/TilingType 1/BBox[0 0 18 18]/XStep 18/YStep 18",
            ),
            content=f"/Pattern cs /P scn {CORNER_SQUARE}",
            page_entries="/Resources<</Pattern<</P 5 0 R>>>>",
        ),
    ],
    ids=["fill", "stroke", "image-mask", "annotation", "pattern"],
)
def test_pdf_object_is_rendered_in_color(data):
    assert read_page(data).color[175, 25].tolist() == [0, 0, 255]


@pytest.mark.parametrize("mode", ["RGB", "P", "RGBA"], ids=["jpeg", "indexed", "jpeg2000"])
def test_pdf_image_is_rendered_in_color(color_image, mode):
    Image.fromarray(color_image).convert(mode).save(data := io.BytesIO(), "PDF", resolution=200)
    assert np.abs(read_page(data.getvalue()).color.astype(int) - color_image).mean() < 4


@pytest.mark.parametrize("bytes_per_pixel", [4, 1], ids=["shared", "piped"])
def test_subprocess_returns_color(color_image, tmp_path, monkeypatch, bytes_per_pixel):
    monkeypatch.setattr(decoder_module, "SHARED_MEMORY_BYTES", 96 * 160 * bytes_per_pixel)
    Image.fromarray(color_image).save(path := tmp_path / "blue.png")
    decoder = DecoderProcess()
    try:
        assert np.array_equal(read_page(decoder.open_document(path)).color, color_image)
    finally:
        decoder.close()
