"""JPEG previews of a result: the page, the signature, and where it differs from the references."""

import cv2
import numpy as np

from sigray.detection import segment_crop
from sigray.imaging import (
    MAX_INK_PIXELS,
    Box,
    Crop,
    GrayImage,
    InkMap,
    convert_to_gray,
    get_image_box,
    limit_pixel_count,
    rescale,
    resize,
    rotate_image,
)
from sigray.results import Pictures, Reason, Result
from sigray.verification.analysis import DocumentAnalysis
from sigray.verification.fingerprints import SignatureLocation
from sigray.verification.matcher import Matcher, Profile
from sigray.verification.pages import PageDetections
from sigray.verification.preprocessing import warp_grid_to_image

PAGE_PREVIEW_SIDE = 1000
CROP_PREVIEW_WIDTH, CROP_PREVIEW_HEIGHT = 720, 360
_RED_BGR, _BLUE_BGR = (30, 30, 225), (200, 95, 25)


def render_previews(
    result: Result,
    analysis: DocumentAnalysis,
    detections: PageDetections,
    profile: Profile | None,
    matcher: Matcher,
) -> Pictures:
    """Render the pictures of a result.

    Args:
        result: The result to show.
        analysis: The analysis that it was decided from.
        detections: Its page. If the signature is among the groups, it is not segmented again.
        profile: Its signer's references, with which differences are highlighted.
        matcher: The matcher that produced `analysis`.
    """
    page, _, groups = detections
    page_preview = _render_page(page.pixels, result.box)
    if result.box is None:
        return Pictures(page_preview)
    region, box = analysis.crop_boxes[SignatureLocation(page.number, result.box)]
    crop = Crop(limit_pixel_count(page.image[region.slices], MAX_INK_PIXELS), box)
    overlay = None
    if profile and result.reason != Reason.COPY:  # A copy has no differences to show.
        matches = (item for group in groups for item in group.candidates if item.box == result.box)
        source = next(matches, None) or segment_crop(crop, matcher.model)
        ink = rotate_image(source.ink, source.skew_degrees)
        if (grid := matcher.compute_evidence(matcher.encode_signature(ink), profile)) is not None:
            evidence = warp_grid_to_image(grid, ink) * (ink > 0.15)
            # Undo the rotation, and remove the padding that both rotations added.
            evidence = rotate_image(evidence, -source.skew_degrees)
            y, x = np.subtract(evidence.shape, source.ink.shape) // 2
            evidence = evidence[Box(x, y, *source.ink.shape[::-1]).slices]
            overlay = _render_difference_overlay(Crop(convert_to_gray(crop.pixels), box), evidence)
    return Pictures(page_preview, render_crop(crop), overlay)


def render_crop(crop: Crop) -> bytes:
    """Return a JPEG close-up of a signature."""
    preview = _crop_for_preview(crop.pixels, crop.box)
    return _encode_jpeg(preview if preview.ndim == 2 else preview[..., ::-1], 80)


def _render_page(pixels: GrayImage, box: Box | None) -> bytes:
    scale = min(PAGE_PREVIEW_SIDE / max(pixels.shape), 1)
    reduced_page = _downscale_page(pixels, scale)
    preview = cv2.cvtColor(reduced_page, cv2.COLOR_GRAY2BGR)
    if box:
        outline = box.scale(scale, scale).expand(8, 8).intersection(get_image_box(reduced_page))
        cv2.rectangle(preview, outline, _BLUE_BGR, 3)
    return _encode_jpeg(preview, 55)


def _downscale_page(pixels: GrayImage, scale: float) -> GrayImage:
    """Approximate `rescale`, whose area averaging is slow on a page at any factor other than 2."""
    height, width = (max(round(side * scale), 1) for side in pixels.shape)
    while pixels.shape[0] >= 2 * height and pixels.shape[1] >= 2 * width:
        pixels = np.asarray(cv2.resize(pixels, None, None, 0.5, 0.5, cv2.INTER_AREA), np.uint8)
    if pixels.size > 2 * height * width:  # Interpolation would skip thin strokes.
        return resize(pixels, width, height)
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_CUBIC), np.uint8)


def _render_difference_overlay(crop: Crop, evidence: InkMap) -> bytes:
    """Color the differing strokes red, with a blurred halo that keeps thin strokes visible."""
    strokes = resize(evidence, *crop.pixels.shape[::-1])
    stroke_alpha = _crop_for_preview((strokes * 255).astype(np.uint8), crop.box) / np.float32(255)
    halo_alpha = cv2.GaussianBlur(cv2.dilate(stroke_alpha, np.ones((7, 7), np.uint8)), (0, 0), 3)
    alpha = np.maximum(stroke_alpha, 0.3 * halo_alpha)
    gray = _crop_for_preview(crop.pixels, crop.box)
    channels = [
        cv2.blendLinear(gray, np.full_like(gray, level), 1 - alpha, alpha) for level in _RED_BGR
    ]
    return _encode_jpeg(cv2.merge(channels), 85)


def _crop_for_preview(pixels: GrayImage, box: Box) -> GrayImage:
    region = box.expand(box.width // 10, box.height // 4).intersection(get_image_box(pixels))
    scale = min(CROP_PREVIEW_WIDTH / region.width, CROP_PREVIEW_HEIGHT / region.height, 1)
    return rescale(pixels[region.slices], scale)


def _encode_jpeg(pixels: np.ndarray, quality: int) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", pixels, options)[1].tobytes()
