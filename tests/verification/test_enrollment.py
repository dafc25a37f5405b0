from dataclasses import replace

import pytest

from sigray.corpora.synthetic import SyntheticWriter, render_card
from sigray.errors import MultipleWritersError, NoSignatureError
from sigray.verification import enrollment

SIGNER, IMPOSTOR = SyntheticWriter(1), SyntheticWriter(4)


@pytest.mark.parametrize(
    ("marks", "expected_indices", "expected_error"),
    [
        ("s", [0], None),
        ("Ssi", [0, 1], None),
        ("ssi", [0, 1], None),
        ("si", [], NoSignatureError),
        ("Isss", [0], MultipleWritersError),
    ],
)
def test_uncertain_mark_is_enrolled_if_alone_or_similar(
    verifier, monkeypatch, marks, expected_indices, expected_error
):
    """In `marks`, "s" is the signer's and "i" an impostor's. Lowercase marks are uncertain."""
    writers = [SIGNER if mark in "Ss" else IMPOSTOR for mark in marks]
    card = render_card([writer.sign(index) for index, writer in enumerate(writers)], 1)
    select_detections = enrollment.select_reference_detections

    def get_mark_index(box):
        return card.boxes.index(max(card.boxes, key=box.iou))

    def select_with_uncertainty(*arguments):
        return [
            replace(detection, is_uncertain=marks[get_mark_index(detection.box)].islower())
            for detection in select_detections(*arguments)
        ]

    monkeypatch.setattr(enrollment, "select_reference_detections", select_with_uncertainty)
    preview = verifier.preview_enrollment("one", card.pixels)
    assert sorted(get_mark_index(item.box) for item in preview.added) == expected_indices
    excluded_count = len(marks) - len(expected_indices)
    assert [item.reason for item in preview.excluded] == ["uncertain_mark"] * excluded_count
    assert type(preview.error) is (expected_error or type(None))
