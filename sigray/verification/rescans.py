"""Distinguishing two scans of one document from two documents that differ by only a digit.

Pages are compared as darkness images, in which 0 is the background.
"""

from collections.abc import Iterable
from itertools import product

import cv2
import numpy as np

from sigray.imaging import GrayImage, limit_pixel_count, normalize_background, rescale
from sigray.verification.alignment import blur_image

MIN_COMPONENT_COUNT = 60
"""With fewer connected components, there is too little besides the signature to compare."""
MIN_COMPONENT_LENGTH = 5
"""In pixels at about 200 dpi. Shorter components are ignored as dust."""
MIN_FAINT_LENGTH = 12
"""The same limit for marks as faint as pencil. Blurred dust and noise are shorter than this."""

_MAX_PAGE_PIXELS, _MAX_KEYPOINT_PIXELS = 4_200_000, 500_000
_MIN_INK_DARKNESS = 70  # gray levels
_MIN_TILE_DARKNESS = 12  # A tile with nothing darker has no content to align.
# Thresholds on `_compute_excess_darkness`, in gray levels after its blur.
_MIN_FAINT_EXCESS, _MIN_ATTACHED_EXCESS, _MIN_BILEVEL_ATTACHED_EXCESS = 4, 22, 80
_DARKNESS_TOLERANCE_RATIO = 0.15
_TILE_SIZE, _TILE_SEARCH_RADIUS = 128, 5
_BORDER_RATIO = 0.015  # the border that is ignored, because scanners leave artifacts there


def is_same_document(page_pairs: Iterable[tuple[GrayImage, GrayImage]]) -> bool:
    """Return whether both pages of every pair have the same content in the same positions.

    Returns False if there is too little content to decide.
    """
    component_count = 0
    for pair in page_pairs:
        reduced_pages = (limit_pixel_count(page, _MAX_PAGE_PIXELS) for page in pair)
        darkness_images = (255 - normalize_background(page) for page in reduced_pages)
        smaller, larger = sorted(darkness_images, key=np.size)
        if not _is_same_page(smaller, larger, any(map(_is_bilevel, pair))):
            return False
        component_count += _count_components(smaller > _MIN_INK_DARKNESS)
    return component_count >= MIN_COMPONENT_COUNT


def _is_bilevel(page: GrayImage) -> bool:
    sample = page[::7, ::7]
    return bool(np.all((sample == 0) | (sample == 255)))


def _is_same_page(smaller: GrayImage, larger: GrayImage, is_bilevel: bool) -> bool:
    larger = rescale(larger, (smaller.size / larger.size) ** 0.5)
    warp = _estimate_affine(smaller, larger)
    return not (
        _has_added_component(smaller, larger, warp, is_bilevel)
        or _has_added_component(larger, smaller, np.linalg.inv(warp), is_bilevel)
    )


def _estimate_affine(source: GrayImage, target: GrayImage) -> np.ndarray:
    """Return the transform, [3, 3], from `source` to `target`, or the identity if none fits."""
    scale = min((_MAX_KEYPOINT_PIXELS / source.size) ** 0.5, 1)
    orb = cv2.ORB.create(1500, nlevels=3)
    (source_keypoints, source_descriptors), (target_keypoints, target_descriptors) = (
        orb.detectAndCompute(np.pad(rescale(page, scale), (0, 1)), None)
        for page in (source, target)
    )
    if not (source_keypoints and target_keypoints):
        return np.eye(3)
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    if len(matches := matcher.match(source_descriptors, target_descriptors)) < 8:
        return np.eye(3)
    source_points = np.array([source_keypoints[match.queryIdx].pt for match in matches]) / scale
    target_points = np.array([target_keypoints[match.trainIdx].pt for match in matches]) / scale
    affine, _ = cv2.estimateAffine2D(source_points, target_points, ransacReprojThreshold=2 / scale)
    if affine is None or not 0.25 < np.linalg.det(affine[:, :2]) < 4:
        return np.eye(3)
    return np.vstack([affine, (0, 0, 1)])


def _has_added_component(
    page: GrayImage, other_page: GrayImage, warp: np.ndarray, is_bilevel: bool
) -> bool:
    """Return whether `page` has a connected component that `other_page` lacks."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(other_page, warp[:2], page.shape[::-1], flags=flags)
    page, warped = (
        cv2.GaussianBlur(image, (3, 3), 0.7).astype(np.uint8) for image in (page, warped)
    )
    aligned = _align_tiles(np.asarray(warped, np.uint8), page)
    border = round(_BORDER_RATIO * page.size**0.5) + 1
    # Binarization thickens some strokes and breaks others.
    tolerated = cv2.dilate(aligned, np.ones((3, 3), np.uint8)) if is_bilevel else aligned
    is_added = (page > _MIN_INK_DARKNESS) & (tolerated < page // (3 if is_bilevel else 2))
    if _count_components(is_added[border:-border, border:-border]):
        return True
    # The paper's edge is itself a faint mark, so the remaining checks exclude both pages' borders.
    interior = np.zeros_like(other_page)
    interior[border:-border, border:-border] = 1
    overlap = cv2.warpAffine(interior, warp[:2], page.shape[::-1], flags=flags)
    excess = (_compute_excess_darkness(page, aligned) * overlap)[border:-border, border:-border]
    ink = aligned[border:-border, border:-border] > _MIN_INK_DARKNESS
    return _has_subtle_component(excess, ink, is_bilevel)


def _has_subtle_component(excess: np.ndarray, ink: np.ndarray, is_bilevel: bool) -> bool:
    """Return whether `excess` has a long, faint component, or a short, dark one next to `ink`."""
    if not excess.size:
        return False
    # The strokes that make a 3 an 8 are as small as coarse dust, but they join existing ink.
    is_near_ink = cv2.dilate(ink.astype(np.uint8), np.ones((9, 9), np.uint8)) > 0
    min_excess = _MIN_BILEVEL_ATTACHED_EXCESS if is_bilevel else _MIN_ATTACHED_EXCESS
    if _count_components(is_near_ink & (excess > min_excess)):
        return True
    # A bilevel scan has no faint marks to compare.
    return not is_bilevel and _count_components(excess > _MIN_FAINT_EXCESS, MIN_FAINT_LENGTH) > 0


def _compute_excess_darkness(page: GrayImage, aligned: GrayImage) -> np.ndarray:
    """Return by how many gray levels `page` is darker than a rescan of `aligned` could be.

    A least-squares fit over the page accounts for the scanners' contrast, gamma and sharpness.
    """
    actual, other = (blur_image(image.astype(np.float32), 1) for image in (page, aligned))
    predictors = np.stack([other, blur_image(other, 1.2), other**2 / 255, np.ones_like(other)])
    sample = np.s_[..., ::5, ::5]
    weights = np.linalg.lstsq(predictors[sample].reshape(4, -1).T, actual[sample].ravel())[0]
    expected = np.tensordot(weights, predictors, 1)
    residual = actual - expected
    residual -= cv2.blur(residual, (15, 15))  # Shadows and background estimates vary smoothly.
    nearby_darkness = cv2.dilate(expected, np.ones((5, 5), np.uint8)) - np.median(expected[sample])
    noise_level = np.median(np.abs(residual[sample]))
    return np.asarray(residual - noise_level - _DARKNESS_TOLERANCE_RATIO * nearby_darkness.clip(0))


def _align_tiles(image: GrayImage, target: GrayImage) -> GrayImage:
    """Translate each tile of `image` to match `target`, since feeders stretch paper unevenly.

    A tile is much larger than a digit, so alignment cannot deform one digit into another.
    """
    size, radius = _TILE_SIZE, _TILE_SEARCH_RADIUS
    aligned, padded = image.copy(), np.pad(image, radius)
    for y, x in product(range(0, target.shape[0], size), range(0, target.shape[1], size)):
        if (tile := target[y : y + size, x : x + size]).max() > _MIN_TILE_DARKNESS:
            height, width = tile.shape
            window = padded[y : y + height + 2 * radius, x : x + width + 2 * radius]
            errors = cv2.matchTemplate(window, tile, cv2.TM_SQDIFF)
            subpixel_errors = cv2.resize(errors, None, fx=5, fy=5, interpolation=cv2.INTER_LANCZOS4)
            corner = (np.array(cv2.minMaxLoc(subpixel_errors)[2]) - 2) / 5
            center = corner + np.array([width - 1, height - 1]) / 2
            aligned_tile = cv2.getRectSubPix(window, (width, height), center.tolist())
            aligned[y : y + height, x : x + width] = aligned_tile
    return aligned


def _count_components(mask: np.ndarray, min_length: int = MIN_COMPONENT_LENGTH) -> int:
    """Count the contours whose bounding box has a side of at least `min_length`."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return sum(max(cv2.boundingRect(contour)[2:]) >= min_length for contour in contours)
