import numpy as np
import pytest

from sigray.errors import TooLargeError
from sigray.imaging import Box
from sigray.io.decoder import DecoderProcess
from sigray.io.document import open_document
from tests.io.pdfs import (
    OVERSIZED_IMAGE_ENTRIES,
    build_certified_pdf,
    build_image_object,
    build_image_pdf,
    build_pdf,
    build_stream,
)

PAGE_SHAPE = 2200, 1700
SIGNATURE_BOX = Box(310, 1610, 380, 130)


def make_gray_image(width, height, x=0, y=0):
    return np.full((height, width), 230, np.uint8), x, y


def make_mask_image(width, height, x=0, y=0):
    return np.ones((height, width), bool), x, y


BACKGROUND, SIGNATURE_IMAGE = make_gray_image(1700, 2200), make_gray_image(400, 150, 300, 1600)


def read_page(data):
    (page,) = open_document(data).iter_pages()
    return page


@pytest.mark.parametrize(
    "images",
    [
        [SIGNATURE_IMAGE],
        [make_gray_image(900, 400, 100, 1500)],
        [make_gray_image(400, 30, 300, y) for y in range(1600, 1750, 30)],
        [BACKGROUND, SIGNATURE_IMAGE],
        [BACKGROUND, make_mask_image(400, 150, 300, 1600)],
        [make_mask_image(1700, 2200), make_mask_image(400, 150, 300, 1600)],
        [BACKGROUND, make_mask_image(1700, 2200), SIGNATURE_IMAGE],
        [*(make_gray_image(1700, 200, 0, y) for y in range(0, 2200, 200)), SIGNATURE_IMAGE],
    ],
    ids=["alone", "margins", "in strips", "on scan", "1-bit", "on fax", "on MRC", "on strips"],
)
def test_embedded_signature_image_is_pasted(images):
    assert read_page(build_image_pdf(PAGE_SHAPE, *images)).is_pasted(SIGNATURE_BOX)


@pytest.mark.parametrize(
    "images",
    [
        [],
        [BACKGROUND],
        [BACKGROUND, make_gray_image(300, 100, 100, 100)],
        [make_gray_image(1200, 550, 100, 1250)],
        [make_gray_image(1700, 200, 0, y) for y in range(0, 2200, 200)],
        [make_gray_image(1700, 200, 0, y) for y in (200, 1600)],
        [make_gray_image(1400, 200, 150, y) for y in range(200, 2000, 200)],
        [make_gray_image(425, 440, x, y) for x in range(0, 1700, 425) for y in range(0, 2200, 440)],
        [BACKGROUND, make_mask_image(1700, 2200), make_mask_image(400, 150, 300, 1600)],
        [BACKGROUND, make_mask_image(1300, 900, 200, 300), make_mask_image(400, 150, 300, 1600)],
    ],
    ids=["none", "scan", "logo", "check", "strips", "gaps", "inset", "tiles", "MRC", "regions"],
)
def test_scanned_signature_is_not_pasted(images):
    assert not read_page(build_image_pdf(PAGE_SHAPE, *images)).is_pasted(SIGNATURE_BOX)


def test_overlay_box_follows_page_rotation_and_cropping():
    page = read_page(
        build_image_pdf(
            PAGE_SHAPE, SIGNATURE_IMAGE, page_entries="/Rotate 90/CropBox[36 36 612 792]"
        )
    )
    (box,) = page.overlay_boxes
    assert (page.pixels[box.slices] == 230).mean() > 0.98 and box[2:] == (150, 400)


def test_overlay_box_follows_nested_form_transforms():
    form = "/Subtype/Form/BBox[0 0 99 99]/Matrix[1 0 0 1 9 0]/Resources<</XObject<</X {} 0 R>>>>"
    data = build_pdf(
        build_stream("0.5 0 0 0.5 0 9 cm /X Do", form.format(6)),
        build_stream("36 0 0 18 0 0 cm /X Do", form.format(7)),
        build_image_object(np.zeros((4, 4), np.uint8)),
        content="2 0 0 2 18 0 cm /X Do",
        page_entries="/Resources<</XObject<</X 5 0 R>>>>",
    )
    page = read_page(data)
    assert page.overlay_boxes == (Box(125, 100, 100, 50),)
    assert page.pixels[page.overlay_boxes[0].slices].max() == 0


def build_annotated_pdf(kind, image_object):
    form = "/Subtype/Form/BBox[0 0 36 18]/Resources<</XObject<</X {} 0 R>>>>"
    return build_pdf(
        f"<</Type/Annot/Subtype{kind}/F 4/Rect[18 18 54 36]/AP<</N 6 0 R>>>>",
        build_stream("/X Do", form.format(7)),
        build_stream("36 0 0 18 0 0 cm /X Do", form.format(8)),
        image_object,
        page_entries="/Annots[5 0 R]",
    )


@pytest.mark.parametrize("kind", ["/Stamp", "/Widget/FT/Sig/T(s)"])
def test_image_in_an_annotation_is_an_overlay(kind):
    page = read_page(build_annotated_pdf(kind, build_image_object(np.zeros((4, 4), np.uint8))))
    assert page.overlay_boxes == (Box(50, 100, 100, 50),)


def test_oversized_image_in_an_annotation_is_rejected():
    with pytest.raises(TooLargeError):
        read_page(build_annotated_pdf("/Stamp", build_stream("x", OVERSIZED_IMAGE_ENTRIES)))


def test_only_a_filled_signature_field_is_a_certificate():
    files = build_certified_pdf(), build_certified_pdf(value=""), build_pdf()
    assert [open_document(data).has_certificate for data in files] == [True, False, False]


def test_decoder_process_preserves_overlay_boxes_and_certificates(tmp_path):
    (tmp_path / "pasted").write_bytes(build_image_pdf(PAGE_SHAPE, SIGNATURE_IMAGE))
    (tmp_path / "certified").write_bytes(build_certified_pdf())
    decoder = DecoderProcess()
    try:
        assert next(decoder.open_document(tmp_path / "pasted").iter_pages()).is_pasted(
            SIGNATURE_BOX
        )
        assert decoder.open_document(tmp_path / "certified").has_certificate
    finally:
        decoder.close()
