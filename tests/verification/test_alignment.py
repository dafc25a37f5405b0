import cv2
import numpy as np
import pytest

from sigray.corpora.synthetic import SyntheticWriter
from sigray.imaging import extract_ink
from sigray.verification.alignment import find_affine_matches, iter_alignments
from sigray.verification.preprocessing import compute_thumbnail

THUMBNAIL = compute_thumbnail(extract_ink(SyntheticWriter(1).sign(0)))


def test_affine_search_recovers_translation():
    shifted = np.roll(THUMBNAIL, (4, -8), axis=(0, 1))
    other = compute_thumbnail(extract_ink(SyntheticWriter(2).sign(0)))
    match, other_match = find_affine_matches([THUMBNAIL, other], shifted)
    assert match.transform.tolist() == [[1, 0, -8], [0, 1, 4]]
    assert match.correlation > 0.9 > other_match.correlation


def test_alignment_recovers_smooth_displacement():
    y, x = np.indices(THUMBNAIL.shape, np.float32)
    y_offsets = 2 * np.sin(x / 15)
    bent = cv2.remap(THUMBNAIL, x, y - y_offsets, cv2.INTER_LINEAR)
    alignments = list(iter_alignments(THUMBNAIL, bent, np.eye(2, 3, dtype=np.float32)))
    assert [item.warped.shape for item in alignments] == [(16, 32), (32, 64), (64, 128)]
    errors = alignments[-1].displacement - np.stack([np.zeros_like(x), y_offsets])
    assert np.median(np.hypot(*errors)[THUMBNAIL > 0.3]) == pytest.approx(0, abs=0.2)
