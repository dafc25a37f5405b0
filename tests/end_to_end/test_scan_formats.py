"""Scans and photographs in each supported file format."""

import io
from functools import cache

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from sigray.corpora.synthetic import render_cheque, render_letter
from tests.end_to_end.samples import (
    GENUINE_SIGNATURE,
    IMPOSTOR_SIGNATURE,
    encode_image,
    get_outcome,
)
from tests.io.pdfs import build_image_pdf


@cache
def render_page(document_type, is_genuine=True):
    signature = GENUINE_SIGNATURE if is_genuine else IMPOSTOR_SIGNATURE
    if document_type == "letter":
        return render_letter([signature], 3).pixels
    return render_cheque(signature, 3).pixels


def encode_with_exif_rotation(image):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encode_image(np.rot90(image), "PNG", exif=exif, compress_level=1)


def encode_transparent_png(image):
    return encode_image(np.dstack([0 * image, 255 - image]), "PNG", compress_level=1)


def encode_heic(image):
    heif_file = pillow_heif.from_pillow(Image.fromarray(image).convert("RGB"))
    heif_file.save(buffer := io.BytesIO(), quality=50, enc_params={"preset": "ultrafast"})
    return buffer.getvalue()


def encode_fax(image):
    resampled = cv2.resize(image, None, fx=204 / 200, fy=98 / 200, interpolation=cv2.INTER_AREA)
    return encode_image(resampled > 170, "TIFF", compression="group3", dpi=(204, 98))


def encode_group4(image, dpi=200):
    return encode_image(image > 170, "TIFF", compression="group4", dpi=(dpi, dpi))


def encode_photograph(image):
    """Add perspective distortion, a dark background and a shadow across the signature."""
    height, width = image.shape
    source = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]]) * (width, height)
    target = np.float32([[0.1, 0.05], [0.93, 0.08], [0.96, 0.96], [0.03, 0.92]]) * (width, height)
    homography = cv2.getPerspectiveTransform(np.float32(source), np.float32(target))
    warped = cv2.warpPerspective(image, homography, (width, height), borderValue=70)
    y, x = np.ogrid[:height, :width]
    illumination = 0.72 - 0.2 * np.tanh((x / width + y / height - 1.2) * 12)
    return encode_image((warped * illumination).astype(np.uint8), "JPEG", "RGB", quality=80)


def encode_pdf_strips(image):
    strips = ((image[y : y + 128], 0, y) for y in range(0, len(image), 128))
    return build_image_pdf(image.shape, *strips)


def encode_pdf_layers(image):
    """Encode as mixed raster content: a background image and two bilevel stencil masks."""
    mask, split_row = image > 170, len(image) // 3
    background = np.full(image.shape, 240, np.uint8)
    layers = (background, 0, 0), (mask[:split_row], 0, 0), (mask[split_row:], 0, split_row)
    return build_image_pdf(image.shape, *layers)


def encode_rotated_pdf(image):
    rotated = np.rot90(image)
    return build_image_pdf(rotated.shape, (rotated, 0, 0), page_entries="/Rotate 90")


LOSSLESS_ENCODERS = {
    "transparent": encode_transparent_png,
    "16-bit": lambda image: encode_image(image.astype(np.uint16) * 257, "TIFF"),
    "palette": lambda image: encode_image(image, "GIF"),
    "CMYK": lambda image: encode_image(image, "TIFF", "CMYK"),
    "EXIF": encode_with_exif_rotation,
    "white on black": lambda image: encode_image(255 - image, "BMP"),
    "WebP": lambda image: encode_image(image, "WEBP", lossless=True, method=0),
    "JPEG 2000": lambda image: encode_image(image, "JPEG2000"),
}
LOSSY_ENCODERS = {
    "JPEG": ("cheque", lambda image: encode_image(image, "JPEG", "CMYK", quality=40)),
    "WebP": ("cheque", lambda image: encode_image(image, "WEBP", quality=60, method=0)),
    "HEIC": ("cheque", encode_heic),
    "Group 4": ("cheque", encode_group4),
    "fax": ("letter", encode_fax),
    "photograph of a letter": ("letter", encode_photograph),
    "photograph of a cheque": ("cheque", encode_photograph),
    "scanned PDF": ("letter", lambda image: encode_image(image, "PDF", resolution=200)),
    "rotated PDF": ("cheque", encode_rotated_pdf),
    "PDF in strips": ("letter", encode_pdf_strips),
    "PDF in layers": ("letter", encode_pdf_layers),
    "image on a PDF page": (
        "cheque",
        lambda image: build_image_pdf((2339, 1900), (image, 150, 200)),
    ),
}


@pytest.mark.parametrize("encoding", LOSSLESS_ENCODERS)
def test_lossless_encoding_preserves_score(verify_document, encoding):
    image = render_page("cheque")
    result = verify_document(LOSSLESS_ENCODERS[encoding](image))
    assert (result.verdict, result.signatures) == ("genuine", verify_document(image).signatures)


@pytest.mark.parametrize("encoding", LOSSY_ENCODERS)
def test_lossy_encoding_preserves_verdict(verify_document, encoding):
    document_type, encode_page = LOSSY_ENCODERS[encoding]
    for is_genuine, expected in (True, ("genuine", "match")), (False, ("suspect", "mismatch")):
        document = encode_page(render_page(document_type, is_genuine))
        assert get_outcome(verify_document(document)) == expected


def test_transparent_signature_pad_png_preserves_score(verify_document):
    black = np.zeros_like(GENUINE_SIGNATURE)
    png = encode_image(np.dstack([black, black, black, 255 - GENUINE_SIGNATURE]), "PNG")
    assert verify_document(png).signatures == verify_document(GENUINE_SIGNATURE).signatures


@pytest.mark.parametrize("name", ["scan.PDF", "scan", "scan.jpg", "подпись 署名 توقيع.TIF"])
def test_file_name_does_not_affect_score(verify_document, tmp_path, name):
    (path := tmp_path / name).write_bytes(encode_image(GENUINE_SIGNATURE, "PNG"))
    assert verify_document(path).signatures == verify_document(GENUINE_SIGNATURE).signatures


def test_a3_scan_at_600_dpi_is_verified(verify_document):
    letter = cv2.resize(render_page("letter"), None, fx=3, fy=3)
    page = np.full((9921, 7016), 255, np.uint8)
    page[: len(letter), : letter.shape[1]] = letter
    assert verify_document(encode_group4(page, dpi=600)).verdict == "genuine"
