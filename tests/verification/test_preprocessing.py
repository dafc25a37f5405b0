import cv2
import numpy as np
import pytest

from sigray.corpora.synthetic import SyntheticWriter
from sigray.imaging import extract_ink, get_ink_bounding_box, rescale
from sigray.verification.preprocessing import (
    CANVAS_SHAPE,
    EXTENT_IN_STD,
    STROKES_HEIGHT,
    STROKES_WIDTH,
    center_on_canvas,
    normalize_strokes,
    warp_grid_to_image,
)

SIGNATURE = SyntheticWriter(3).sign(0)
SCAN_VARIATIONS = {
    "margins": lambda image: np.pad(image, ((10, 90), (200, 3)), constant_values=255),
    "resolution": lambda image: cv2.resize(image, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC),
    "gray paper": lambda image: (image * 0.6).astype(np.uint8),
    "faint ink": lambda image: (255 - (255 - image) * 0.35).astype(np.uint8),
    "shadow": lambda image: (image * np.linspace(0.55, 1, image.shape[1])).astype(np.uint8),
}


@pytest.mark.parametrize("variation", SCAN_VARIATIONS)
def test_normalize_strokes_is_invariant_to_scan_conditions(variation):
    images = SIGNATURE, SCAN_VARIATIONS[variation](SIGNATURE)
    expected, actual = (normalize_strokes(extract_ink(image)).ravel() for image in images)
    assert np.corrcoef(expected, actual)[0, 1] > 0.95
    assert actual.sum() == pytest.approx(expected.sum(), rel=0.15)


def test_normalize_strokes_centers_and_scales_ink():
    ink = np.zeros((90, 700), np.float32)
    ink[10:60, 100:400] = 1
    moments = cv2.moments(normalize_strokes(ink))
    mass, half_size = moments["m00"], (STROKES_WIDTH / 2, STROKES_HEIGHT / 2)
    center = moments["m10"] / mass + 0.5, moments["m01"] / mass + 0.5
    std = np.sqrt([moments["mu20"] / mass, moments["mu02"] / mass])
    assert center == pytest.approx(half_size, abs=0.2)
    assert std * EXTENT_IN_STD == pytest.approx(half_size, rel=0.01)


def test_warp_grid_to_image_inverts_normalize_strokes():
    ink = extract_ink(SCAN_VARIATIONS["margins"](SIGNATURE))
    restored = warp_grid_to_image(normalize_strokes(ink), ink)
    assert np.corrcoef(restored.ravel(), ink.ravel())[0, 1] > 0.85


def test_center_on_canvas_centers_ink_and_fills_crop_at_any_size():
    ink = extract_ink(SyntheticWriter(1).sign(0))
    canvas = center_on_canvas(ink)
    moments, box = cv2.moments(canvas), get_ink_bounding_box(canvas)
    center = moments["m01"] / moments["m00"], moments["m10"] / moments["m00"]
    assert center == pytest.approx((84.5, 120.5), abs=0.51)
    margins = box.x - 11, 231 - box.x - box.width, box.y - 10, 160 - box.y - box.height
    assert -1 <= min(margins) <= 2
    enlarged_ink = np.pad(rescale(ink, 2), [(0, 90), (300, 0)])
    assert get_ink_bounding_box(center_on_canvas(enlarged_ink)) == pytest.approx(box, abs=2)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (900, 2)])
@pytest.mark.parametrize("intensity", [0, 1])
def test_center_on_canvas_accepts_extreme_shapes(shape, intensity):
    canvas = center_on_canvas(np.pad(np.full(shape, intensity, np.float32), 4))
    assert (canvas.shape, canvas.max() > 0) == (CANVAS_SHAPE, intensity)
