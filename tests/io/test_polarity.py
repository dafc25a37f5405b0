import numpy as np
import pytest
from PIL import Image

from sigray.imaging import GrayImage
from sigray.io.document import open_document


def read_pixels(pixels: GrayImage) -> GrayImage:
    return next(open_document(pixels).iter_pages()).pixels


def test_negative_is_inverted(sample_image: GrayImage) -> None:
    assert np.array_equal(read_pixels(255 - sample_image), sample_image)


def test_sparse_negative_with_a_white_border_is_inverted(sample_image: GrayImage) -> None:
    page = np.pad(np.pad(sample_image, 700, constant_values=255), 100)
    assert np.array_equal(read_pixels(255 - page), page)


def test_dark_photo_is_unchanged(sample_image: GrayImage) -> None:
    illumination = np.linspace(0.15, 0.4, sample_image.shape[1])
    photo = (
        sample_image * illumination + np.random.default_rng(0).uniform(0, 12, sample_image.shape)
    ).astype(np.uint8)
    assert np.array_equal(read_pixels(photo), photo)


@pytest.mark.parametrize("angle", [0, 20])
@pytest.mark.parametrize("is_blank", [False, True])
def test_page_on_a_black_scanner_bed_is_unchanged(
    sample_image: GrayImage, angle: int, is_blank: bool
) -> None:
    page = np.pad(
        np.full_like(sample_image, 255) if is_blank else sample_image, 60, constant_values=255
    )
    scan = np.array(Image.fromarray(np.pad(page, 200)).rotate(angle))
    assert np.array_equal(read_pixels(scan), scan)


def test_single_black_pixel_is_unchanged() -> None:
    assert read_pixels(np.zeros((1, 1), np.uint8)).tolist() == [[0]]
