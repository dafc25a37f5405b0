import cv2
import numpy as np
import pytest

from sigray import Box, Verdict
from sigray.corpora.synthetic import SyntheticWriter, render_letter
from sigray.imaging import rescale
from sigray.verification.visualization import PAGE_PREVIEW_SIDE, _downscale_page

SIGNER, IMPOSTOR = SyntheticWriter(1), SyntheticWriter(4)


def decode_jpeg(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).astype(int)


def test_pictures_are_rendered_only_for_requested_verdicts(enrolled_verifier):
    claims = [[enrolled_verifier.profile("one")]]
    assert enrolled_verifier.verify("one", IMPOSTOR.sign(0)).pictures is None
    assert enrolled_verifier.check(SIGNER.sign(10), claims)[0].pictures is None
    (unsigned,) = enrolled_verifier.check(render_letter([], 1).pixels, claims)
    assert unsigned.pictures.page and unsigned.pictures.signature is None
    result = enrolled_verifier.compare(SIGNER.sign(10), SIGNER.sign(0), pictures=set(Verdict))
    assert result.pictures.marked


def test_page_preview_outlines_signature_on_its_page(enrolled_verifier, tmp_path, save_image):
    signed_page = render_letter([IMPOSTOR.sign(0)], 3)
    path = save_image(tmp_path / "two.tif", signed_page, np.full((500, 900), 255, np.uint8))
    (result,) = enrolled_verifier.check(path, [[enrolled_verifier.profile("one")]])
    preview = decode_jpeg(result.pictures.page)
    is_blue = preview[..., 0] - preview[..., 2] > 80
    outline = Box(*cv2.boundingRect(is_blue.astype(np.uint8)))
    scale = len(signed_page.pixels) / len(preview)
    assert outline.scale(scale, scale).iou(signed_page.boxes[0]) > 0.5


def test_difference_overlay_highlights_altered_strokes(enrolled_verifier):
    altered = SIGNER.sign(10).copy()
    height, width = altered.shape
    start = width * 3 // 5
    altered[:, start:] = cv2.resize(IMPOSTOR.sign(0), (width, height))[::-1, start:]
    (result,) = enrolled_verifier.check(altered, [[enrolled_verifier.profile("one")]])
    overlay = decode_jpeg(result.pictures.marked)
    red_counts = (overlay[..., 2] - overlay[..., 0] > 100).sum(0)
    assert red_counts[start:].sum() > 2 * red_counts[: width // 2].sum()


@pytest.mark.parametrize("height", [900, 1400, 1900, 2339, 3508, 7016])
def test_downscale_page_preserves_one_pixel_lines(height):
    page = np.full((height, 40), 255, np.uint8)
    page[10:-10:23] = 0
    preview = _downscale_page(page, scale := min(PAGE_PREVIEW_SIDE / height, 1))
    assert preview.shape == rescale(page, scale).shape
    for row in np.flatnonzero(page[:, 0] == 0) * scale:
        assert preview[int(row) - 1 : int(row) + 2].min() < 255 * (1 - scale / 3)
