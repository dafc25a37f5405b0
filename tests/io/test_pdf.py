import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from sigray.errors import EncryptedError, TooLargeError, UnreadableError
from sigray.imaging import GrayImage
from sigray.io.document import open_document
from tests.io.pdfs import (
    CORNER_SQUARE,
    OVERSIZED_IMAGE_ENTRIES,
    build_encrypted_pdf,
    build_pdf,
    build_stream,
)


def read_pixels(data: bytes) -> GrayImage:
    [page] = open_document(data).iter_pages()
    return page.pixels


def test_page_is_rendered_at_200_dpi() -> None:
    expected = np.full((2200, 1700), 255)
    expected[-50:, :50] = 0
    assert np.array_equal(read_pixels(build_pdf(size="612 792")), expected)


def test_page_rotation_is_applied() -> None:
    assert np.array_equal(
        read_pixels(build_pdf(page_entries="/Rotate 90")), np.rot90(read_pixels(build_pdf()), -1)
    )


@pytest.mark.parametrize(
    ("kind", "root"), [("/Stamp", ""), ("/Widget/FT/Sig/T(s)", "/AcroForm<</Fields[5 0 R]>>")]
)
def test_annotations_and_signature_fields_are_rendered(kind: str, root: str) -> None:
    data = build_pdf(
        f"<</Type/Annot/Subtype{kind}/F 4/Rect[0 0 18 18]/AP<</N 6 0 R>>>>",
        build_stream(CORNER_SQUARE, "/Subtype/Form/BBox[0 0 18 18]"),
        content="",
        page_entries="/Annots[5 0 R]",
        root_entries=root,
    )
    assert np.array_equal(read_pixels(data), read_pixels(build_pdf()))


def test_filled_field_without_an_appearance_stream_is_rendered() -> None:
    data = build_pdf(
        "<</Type/Annot/Subtype/Widget/FT/Tx/T(n)/V(Ada)/DA(/Helv 24 Tf 0 g)/Rect[9 9 99 49]>>",
        content="",
        page_entries="/Annots[5 0 R]",
        root_entries="/AcroForm<</Fields[5 0 R]>>",
    )
    pixels = read_pixels(data)
    assert (pixels < 128).sum() > 500
    assert np.median(pixels[70:170, 30:270]) == 255  # The form highlight is not drawn.


def test_only_a_user_password_prevents_opening() -> None:
    assert read_pixels(build_encrypted_pdf(b"")).shape == (200, 400)
    with pytest.raises(EncryptedError, match="password"):
        open_document(build_encrypted_pdf(b"secret"))


def test_scan_at_one_point_per_pixel_is_not_upscaled(sample_image: GrayImage) -> None:
    scan, data = np.tile(sample_image > 127, (18, 8)), io.BytesIO()
    Image.fromarray(scan).save(data, "PDF")
    assert np.array_equal(read_pixels(data.getvalue()), scan * 255)


def test_large_page_is_rendered_at_a_lower_resolution(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("sigray.io.limits.MAX_RENDERED_PIXEL_COUNT", 2_000_000)
    assert read_pixels(build_pdf(size="2000 1000")).shape == (1000, 2000)


def test_oversized_page_or_image_is_rejected() -> None:
    with pytest.raises(TooLargeError, match="64,000,000 pixels"):
        read_pixels(build_pdf(size="99999 99999"))
    with pytest.raises(TooLargeError, match="30,000 × 30,000"):
        read_pixels(
            build_pdf(
                build_stream("x", OVERSIZED_IMAGE_ENTRIES),
                content="/I Do",
                page_entries="/Resources<</XObject<</I 5 0 R>>>>",
            )
        )


def test_padding_is_accepted_and_an_incomplete_update_is_rejected() -> None:
    assert read_pixels(b"\r\n" + build_pdf() + bytes(4000)).shape == (200, 400)
    with pytest.raises(UnreadableError, match="end of the PDF is missing"):
        open_document(build_pdf() + b"5 0 obj\n<</Type/Annot")


def test_pages_can_be_read_from_several_threads() -> None:
    first, *rest = (Image.new("1", (18 * index, 18), 1) for index in range(1, 21))
    data = io.BytesIO()
    first.save(data, "PDF", save_all=True, append_images=rest)
    document = open_document(data.getvalue())
    with ThreadPoolExecutor(4) as pool:
        widths = list(
            pool.map(lambda _: [page.pixels.shape[1] for page in document.iter_pages()], range(4))
        )
    assert widths == [list(range(50, 1001, 50))] * 4
