"""PDFs that were signed on a device, with a pasted image or by certificate."""

import numpy as np
import pytest
from skimage.morphology import skeletonize

from sigray import Box
from sigray.corpora.synthetic import render_letter
from tests.end_to_end.samples import GENUINE_SIGNATURE, get_outcome
from tests.io.pdfs import (
    build_certified_pdf,
    build_encrypted_pdf,
    build_image_pdf,
    build_pdf,
    build_stream,
    format_points,
)

PAGE_SHAPE = 2200, 1700
PAGE_SIZE_POINTS = "612 792"
SIGNATURE_BOX = Box(300, 1000, *GENUINE_SIGNATURE.shape[::-1])
SIGNATURE_TOP = PAGE_SHAPE[0] - SIGNATURE_BOX.y  # PDF coordinates start at the bottom.
TEXT_CONTENT = " ".join(
    f"BT /F 11 Tf 90 {y} Td (Please find the signed agreement enclosed, as discussed.) Tj ET"
    for y in range(700, 460, -16)
)


def format_line_segments():
    """Return the signature's skeleton as short segments in points, as a tablet records it."""
    skeleton, left, top = skeletonize(GENUINE_SIGNATURE < 170), SIGNATURE_BOX.x, SIGNATURE_TOP
    return [
        format_points(left + x, top - y, left + x + dx, top - y - dy)
        for y, x in np.argwhere(skeleton)
        for dy, dx in ((0, 1), (1, -1), (1, 0), (1, 1))
        if skeleton[y + dy, x + dx]
    ]


def format_signature_path():
    operators = ("{} {} m {} {} l".format(*segment.split()) for segment in format_line_segments())
    return f"1 J 1 w {' '.join(operators)} S"


def format_signed_content():
    return f"{TEXT_CONTENT} {format_signature_path()}"


def build_annotated_pdf(subtype, appearance="", root_entries=""):
    left, _, width, height = SIGNATURE_BOX
    rectangle = format_points(left, SIGNATURE_TOP - height, left + width, SIGNATURE_TOP)
    appearance_entry = "/AP<</N 6 0 R>>" if appearance else ""
    return build_pdf(
        f"<</Type/Annot/Subtype{subtype}/F 4/Rect[{rectangle}]{appearance_entry}>>",
        build_stream(appearance, f"/Subtype/Form/BBox[{rectangle}]"),
        size=PAGE_SIZE_POINTS,
        content=TEXT_CONTENT,
        page_entries="/Annots[5 0 R]",
        root_entries=root_entries,
    )


PDF_BUILDERS = {
    "page content": lambda: build_pdf(size=PAGE_SIZE_POINTS, content=format_signed_content()),
    "ink annotation": lambda: build_annotated_pdf("/Ink", format_signature_path()),
    "ink annotation without appearance": lambda: build_annotated_pdf(
        f"/Ink/C[0 0 0.5]/InkList[[{']['.join(format_line_segments())}]]"
    ),
    "form field": lambda: build_annotated_pdf(
        "/Widget/FT/Sig/T(s)", format_signature_path(), "/AcroForm<</Fields[5 0 R]>>"
    ),
    "empty password": lambda: build_encrypted_pdf(b"", format_signed_content(), PAGE_SIZE_POINTS),
    "with certificate": lambda: build_certified_pdf(
        size=PAGE_SIZE_POINTS, content=format_signed_content()
    ),
}


@pytest.mark.parametrize("variant", PDF_BUILDERS)
def test_vector_signature_is_verified(verify_document, variant):
    result = verify_document(PDF_BUILDERS[variant]())
    assert get_outcome(result) == ("genuine", "match")
    assert result.box.iou(SIGNATURE_BOX) > 0.4


@pytest.mark.parametrize("is_scanned", [False, True])
def test_pasted_image_is_scored_but_needs_review(check_claims, verify_document, is_scanned):
    background = [(render_letter([], 1).pixels[:2200, :1654], 0, 0)] if is_scanned else []
    pdf = build_image_pdf(
        PAGE_SHAPE, *background, (GENUINE_SIGNATURE, 300, 1780), content=TEXT_CONTENT
    )
    result = verify_document(pdf)
    assert get_outcome(result) == ("review", "pasted_image") and result.forgery_probability < 0.5
    assert get_outcome(check_claims(pdf)[0]) == ("signed", "pasted_image")


def test_pdf_signed_only_by_certificate_needs_review(check_claims, verify_document):
    pdf = build_certified_pdf(size=PAGE_SIZE_POINTS, content=TEXT_CONTENT)
    assert get_outcome(verify_document(pdf)) == ("review", "electronic_signature")
    assert get_outcome(check_claims(pdf)[0]) == ("signed", "electronic_signature")
    empty_field_pdf = build_certified_pdf(value="", size=PAGE_SIZE_POINTS, content=TEXT_CONTENT)
    assert get_outcome(verify_document(empty_field_pdf)) == ("unsigned", "no_signature")
