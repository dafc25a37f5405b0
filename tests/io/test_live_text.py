from unittest.mock import Mock

import pytest

from sigray.corpora.synthetic import SyntheticWriter
from sigray.detection import Detection, DetectionGroup
from sigray.imaging import Box
from sigray.io.decoder import DecoderProcess
from sigray.io.document import open_document
from sigray.verification import pages
from tests.io.pdfs import build_image_object, build_pdf, build_stream

FONT = "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Times-Italic>>>>"
TEXT = "BT /F 22 Tf 12 30 Td (Ada Lovelace) Tj ET"
STROKE = "0.5 w 20 20 m 40 90 60 -20 80 50 c 90 70 100 10 125 40 c S"
IMAGE = "q 144 0 0 72 0 0 cm /I Do Q"
BOX = Box(20, 40, 360, 120)


def build_text_pdf(content, annotation="/Link", appearance="", root_entries=""):
    """Return a page of 400 × 200 pixels with one annotation, whose appearance is the form /A."""
    resources = f"/Resources<<{FONT}/XObject<</I 7 0 R/A 6 0 R>>>>"
    return build_pdf(
        f"<</Type/Annot/Subtype{annotation}/F 4/Rect[0 0 144 72]>>",
        build_stream(appearance, f"/Subtype/Form/BBox[0 0 144 72]{resources}"),
        build_image_object(SyntheticWriter(1).sign(0)),
        content=content,
        page_entries=f"{resources}/Annots[5 0 R]",
        root_entries=root_entries,
    )


def read_page(data):
    [page] = open_document(data).iter_pages()
    assert page.pixels[40:160, 20:380].min() < 128
    return page


LIVE_TEXT_PDFS = {
    "plain": build_text_pdf(TEXT),
    "blue": build_text_pdf(f"0 0 0.6 rg {TEXT}"),
    "underlined": build_text_pdf(f"0 28 m 144 28 l S {TEXT}"),
    "tinted-field": build_text_pdf(f"0.8 g 9 20 126 30 re B 0 g {TEXT}"),
    "negative": build_text_pdf(f"0 0 144 72 re f 1 g {TEXT}"),
    "form-xobject": build_text_pdf("/A Do", appearance=TEXT),
    "free-text": build_text_pdf("", "/FreeText/AP<</N 6 0 R>>", f"1 1 142 70 re S {TEXT}"),
    "text-field": build_text_pdf(
        "",
        "/Widget/FT/Tx/T(n)/V(Ada Lovelace)/DA(/Helv 20 Tf 0 g)",
        root_entries="/AcroForm<</Fields[5 0 R]>>",
    ),
}
HANDWRITING_PDFS = {
    "vector-stroke": build_text_pdf(STROKE),
    "stroke-over-text": build_text_pdf(f"{TEXT} {STROKE}"),
    "image-under-text": build_text_pdf(f"{IMAGE} {TEXT}"),
    "invisible-ocr-layer": build_text_pdf(f"{IMAGE} 3 Tr {TEXT}"),
    "ocr-layer-under-scan": build_text_pdf(f"{TEXT} {IMAGE}"),
    "ink-annotation": build_text_pdf(TEXT, "/Ink/C[0 0 0]/InkList[[20 20 50 55 80 20 120 50]]"),
    "stamp-with-stroke": build_text_pdf("", "/Stamp/AP<</N 6 0 R>>", f"{TEXT} {STROKE}"),
    "stamp-with-image": build_text_pdf("", "/Stamp/AP<</N 6 0 R>>", f"{IMAGE} {TEXT}"),
    "type-3-glyph": build_pdf(
        "<</Type/Font/Subtype/Type3/FontBBox[0 0 144 72]/FontMatrix[1 0 0 1 0 0]/FirstChar 97"
        "/LastChar 97/Widths[144]/Encoding<</Differences[97/a]>>/CharProcs<</a 6 0 R>>>>",
        build_stream(f"144 0 d0 {STROKE}"),
        content="BT /F 1 Tf (a) Tj ET",
        page_entries="/Resources<</Font<</F 5 0 R>>>>",
    ),
}


@pytest.mark.parametrize("kind", LIVE_TEXT_PDFS)
def test_visible_text_is_live_text(kind):
    page = read_page(LIVE_TEXT_PDFS[kind])
    assert page.is_live_text(BOX)
    assert page.rotate(1).is_live_text(page.rotate_box(BOX, 1))


@pytest.mark.parametrize("kind", HANDWRITING_PDFS)
def test_handwriting_is_not_live_text(kind):
    assert not read_page(HANDWRITING_PDFS[kind]).is_live_text(BOX)


def test_box_without_ink_is_not_live_text():
    page = read_page(LIVE_TEXT_PDFS["plain"])
    assert not page.is_live_text(Box(0, 0, 400, 20))
    assert not page.is_live_text(Box(500, 0, 50, 50))


def test_page_with_only_invisible_text_is_rendered_once():
    assert read_page(HANDWRITING_PDFS["invisible-ocr-layer"]).textless_pixels is None


def test_subprocess_returns_live_text(tmp_path):
    (path := tmp_path / "typed.pdf").write_bytes(LIVE_TEXT_PDFS["blue"])
    decoder = DecoderProcess()
    try:
        assert read_page(decoder.open_document(path)).is_live_text(BOX)
    finally:
        decoder.close()


def test_detections_on_live_text_are_discarded(monkeypatch):
    group = Mock(spec=DetectionGroup, merged=Mock(spec=Detection, box=BOX))
    monkeypatch.setattr(pages, "detect_signatures", lambda *_: [group])
    typed, handwritten = (
        pages._detect_view(read_page(data), pages.PageView(0), Mock()).groups
        for data in (LIVE_TEXT_PDFS["plain"], HANDWRITING_PDFS["stroke-over-text"])
    )
    assert (typed, handwritten) == ([], [group])
