"""The paperwork benchmark's generator and metrics, without corpora or installed fonts."""

import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFont

from benchmarks.paperwork import masks, pages
from benchmarks.paperwork.assets import Assets
from benchmarks.paperwork.corpora import Corpora
from benchmarks.paperwork.metrics import compute_coverage, compute_eer, count_matches
from benchmarks.paperwork.verification import CONDITIONS
from sigray import Box


@pytest.fixture(autouse=True)
def use_default_font(monkeypatch):
    monkeypatch.setattr(masks, "load_font", lambda path, size: ImageFont.load_default(size))


@pytest.fixture
def signature_mask():
    mask, x = np.zeros((160, 400), np.float32), np.arange(10, 390)
    points = np.column_stack([x, 80 + 60 * np.sin(x / 20)]).astype(np.int32)
    cv2.polylines(mask, [points], False, 1, 7)
    return masks.crop_mask(mask)


def create_assets(seed_key, role="validation"):
    return Assets(Corpora(Path("corpora"), role), Path("fonts"), seed_key)


@pytest.mark.parametrize("condition", CONDITIONS)
def test_sample_is_deterministic_rgb_with_ink_at_ground_truth(condition, signature_mask):
    sample = CONDITIONS[condition](signature_mask, create_assets("a"))
    image = Image.open(io.BytesIO(sample.data))
    assert image.mode == "RGB" and image.format in ("JPEG", "PNG")
    x, y = sample.ink_points[0].astype(int).T
    assert np.median(np.asarray(image.convert("L"))[y, x]) < 170
    assert compute_coverage(sample.ink_points[0], sample.boxes[0]) == 1
    assert sample.data == CONDITIONS[condition](signature_mask, create_assets("a")).data
    assert sample.data != CONDITIONS[condition](signature_mask, create_assets("a", "test")).data


def test_attendance_sheet_has_60_disjoint_signatures(signature_mask):
    boxes = pages.generate_attendance_sheet([signature_mask] * 60, create_assets("a")).boxes
    assert len(boxes) == 60
    assert all(box.iou(other) == 0 for index, box in enumerate(boxes) for other in boxes[:index])


def test_rendered_date_has_aspect_and_ink_ratios_of_text():
    date = pages.render_date(create_assets("a"))
    assert date.shape[1] > 3 * date.shape[0] and 0.05 < date.mean() < 0.5


def test_distractors_are_filtered_by_role(tmp_path):
    (tmp_path / "distractors").mkdir()
    (tmp_path / "distractors/roles.csv").write_text("file,role\nlogos/a,train\nlogos/b,test\n")
    assert [path.name for path in Corpora(tmp_path, "test").list_distractors("logos")] == ["b"]


@pytest.mark.parametrize(
    ("genuine", "forged", "expected"),
    [([0, 1], [2, 3], 0), ([0, 2], [1, 3], 0.5), ([1], [1], 0.5), ([np.inf], [np.inf], 1)],
)
def test_eer_counts_unscored_signatures_as_rejected(genuine, forged, expected):
    assert compute_eer(np.array(genuine), np.array(forged)) == expected


def test_duplicate_detection_matches_once():
    box = Box(0, 0, 10, 10)
    assert count_matches([box], [box, box], 0.5) == 1
