import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from sigray.detection.heuristics import is_solid_region

from sigray.corpora.synthetic import SyntheticWriter, render_card, render_cheque, render_letter
from sigray.detection import detect_signatures, get_default_detections, segment_crop
from sigray.detection.postprocessing import (
    Candidate,
    decode_boxes,
    merge_adjacent_boxes,
    suppress_overlapping_boxes,
)
from sigray.imaging import Box, Crop
from sigray.model import Model

SIGNATURE = SyntheticWriter(1).sign(0)


def detect_default_signatures(image, model):
    return get_default_detections(detect_signatures(image, model))


def make_signatures(count):
    return [SyntheticWriter(20 + index).sign(0) for index in range(count)]


def render_text(text, font_size):
    image = Image.new("L", (font_size * len(text) * 2 // 3 + 40, font_size * 2), 245)
    ImageDraw.Draw(image).text((20, font_size // 3), text, 20, ImageFont.load_default(font_size))
    return np.array(image)


def render_smudge(sigma, shape=(200, 500)):
    page = np.full(shape, 245, np.uint8)
    cv2.ellipse(page, (shape[1] // 2, shape[0] // 2), (110, 45), 15, 0, 360, 60, -1)
    return cv2.GaussianBlur(page, (0, 0), sigma)


@pytest.mark.parametrize(
    "render_page",
    [
        lambda: render_letter(make_signatures(1), 1),
        lambda: render_letter(make_signatures(3), 2),
        lambda: render_cheque(make_signatures(1)[0], 3),
        lambda: render_card(make_signatures(6), 4),
        lambda: render_card(make_signatures(1), 5),
    ],
)
def test_each_signature_has_one_detection(model, render_page):
    page = render_page()
    detections = detect_default_signatures(page.pixels, model)
    assert len(detections) == len(page.boxes)
    assert all(max(box.iou(detection.box) for detection in detections) > 0.5 for box in page.boxes)


def test_cropped_signature_does_not_load_page_detector():
    model = Model("shipped")
    assert len(detect_default_signatures(SIGNATURE, model)) == 1
    assert list(model._sessions) == ["cleaner"]


@pytest.mark.parametrize("axis", [0, 1])
def test_two_signatures_on_blank_background_are_separate(model, axis):
    signatures = (cv2.resize(SyntheticWriter(1).sign(attempt), (420, 160)) for attempt in (0, 1))
    image = np.concatenate([np.pad(item, 60, constant_values=255) for item in signatures], axis)
    assert len(detect_default_signatures(image, model)) == 2


def test_adjacent_signatures_form_one_group_in_page_coordinates(model):
    words = (cv2.resize(SyntheticWriter(seed).sign(0), (400, 150)) for seed in (1, 2))
    line = np.hstack([np.pad(word, 40, constant_values=255) for word in words])
    page = np.pad(line, [(300, 0), (200, 0)], constant_values=255)
    region = Box(200, 300, *line.shape[::-1])
    (group,) = detect_signatures(page, model, region)
    assert len(group.parts) == 2
    assert group.merged.box.iou(group.parts[0].box.union(group.parts[1].box)) > 0.7
    assert all(region.intersection(item.box) == item.box for item in group.candidates)


def test_signature_on_blank_page_keeps_full_resolution(model):
    page = np.full((3300, 2500), 250, np.uint8)
    page[Box(900, 2000, *SIGNATURE.shape[::-1]).slices] = SIGNATURE.clip(0, 250)
    (detection,) = detect_default_signatures(page, model)
    assert detection.ink.shape[1] > 0.8 * SIGNATURE.shape[1]


@pytest.mark.parametrize(
    "render_image",
    [
        lambda: np.full((300, 600), 255, np.uint8),
        lambda: np.zeros((300, 600), np.uint8),
        lambda: np.zeros((1, 1), np.uint8),
        lambda: np.random.default_rng(0).normal(235, 6, (300, 600)).clip(0, 255).astype(np.uint8),
        lambda: np.random.default_rng(0).integers(256, size=(300, 600), dtype=np.uint8),
        lambda: cv2.line(np.full((200, 600), 255, np.uint8), (30, 150), (570, 150), 0, 2),
        lambda: render_text("Authorised Officer", 48),
        lambda: render_text("VOID", 120),
        lambda: render_smudge(1),
        lambda: render_smudge(3),
        lambda: render_smudge(1, (2200, 1700)),
        lambda: render_smudge(12),
        lambda: render_smudge(6, (2200, 1700)),
        lambda: render_letter([], 7).pixels,
        lambda: render_cheque(None, 8).pixels,
    ],
)
def test_blank_printed_and_smudged_images_have_no_detections(model, render_image):
    assert detect_signatures(render_image(), model) == []


def test_signature_in_shaded_field_is_not_a_solid_region():
    shaded = SIGNATURE // 2
    crop = Crop(np.pad(shaded, 20, constant_values=255), Box(20, 20, *shaded.shape[::-1]))
    assert not is_solid_region(crop)
    assert is_solid_region(Crop(render_smudge(1), Box(140, 49, 224, 107)))


def test_segmentation_removes_print_and_ruled_lines(model):
    clean = np.pad(SIGNATURE, ((0, 50), (0, 0)), constant_values=255)
    height, width = clean.shape
    cluttered = cv2.line(clean.copy(), (0, height - 55), (width, height - 55), 0, 2)
    cv2.putText(cluttered, "Managing Director", (40, height - 15), 0, 0.9, 0, 2)
    expected, actual = (
        detect_default_signatures(image, model)[0].ink for image in (clean, cluttered)
    )
    assert actual[-45:].sum() == 0
    assert ((actual > 0) != (expected > 0)).sum() < 0.15 * (expected > 0).sum()


@pytest.mark.parametrize("is_on_page", [False, True])
def test_segment_crop_reproduces_detected_ink(model, is_on_page):
    image = render_letter([SIGNATURE], 1).pixels if is_on_page else SIGNATURE
    (detection,) = detect_default_signatures(image, model)
    assert np.array_equal(segment_crop(detection.crop, model).ink, detection.ink)


def test_segment_crop_keeps_faint_signature_on_black_line(model):
    image = np.pad(255 - (255 - SIGNATURE) // 5, ((10, 50), (30, 30)), constant_values=255)
    height, width = image.shape
    cv2.line(image, (0, height - 60), (width, height - 60), 0, 2)
    cv2.putText(image, "Managing Director", (40, height - 15), 0, 0.9, 0, 2)
    ink = segment_crop(Crop(image, Box(30, 10, *SIGNATURE.shape[::-1])), model).ink
    assert (ink[10:-50, 30:-30] > 0)[SIGNATURE < 100].mean() > 0.7


def test_decode_boxes_returns_box_for_heatmap_peak():
    maps = np.zeros((5, 8, 8), np.float32)
    maps[:, 2, 3] = 0.75, 20, 10, 30, 5
    maps[0, 2, 4] = 0.5
    assert decode_boxes(maps, 0.3) == [Candidate(Box(8, 10, 50, 15), 0.75)]


def test_suppression_drops_box_inside_more_confident_box():
    outer, inner, adjacent = Box(0, 0, 100, 40), Box(0, 0, 40, 40), Box(90, 0, 100, 40)
    candidates = [Candidate(inner, 0.5), Candidate(adjacent, 0.4), Candidate(outer, 0.9)]
    assert [box for box, _ in suppress_overlapping_boxes(candidates)] == [outer, adjacent]


def test_merge_adjacent_boxes_merges_only_close_boxes_on_one_line():
    first, second = Candidate(Box(0, 0, 100, 40), 0.5), Candidate(Box(105, 5, 80, 40), 0.7)
    distant, below = Candidate(Box(205, 0, 100, 40), 0.9), Candidate(Box(0, 35, 100, 40), 0.6)
    merged = Candidate(Box(0, 0, 185, 45), 0.7)
    assert merge_adjacent_boxes([second, distant, first, below]) == [distant, merged, below]
