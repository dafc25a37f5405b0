"""The first pipeline stage: rotate each page upright and detect its signatures.

Nothing here depends on references or on the calibration. Rotations are in counterclockwise quarter
turns.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from sigray.detection import DetectionGroup, detect_signatures, get_default_detections
from sigray.detection.orientation import estimate_orientation, get_alternative_rotations
from sigray.errors import UsageError
from sigray.imaging import Box, get_image_box
from sigray.io.document import Document
from sigray.io.page import Page
from sigray.model import Model

RETRY_SKEW_DEGREES = -24, 24
"""The encoder tolerates about 10 degrees, so these retries cover a skew of up to 34."""
MIN_HORIZONTAL_ASPECT_RATIO = 1.5
"""A signature with a higher width-to-height ratio shows that its page is not sideways."""


class PageView(NamedTuple):
    """The parameters that reproduce a page's detections from the decoded page.

    Attributes:
        quarter_turns: The rotation applied to the decoded page.
        region: The part of the rotated page that was searched, or None for all of it.
        retry_rotations: The further rotations that may be correct. Empty if the orientation is
            certain.
    """

    quarter_turns: int
    region: Box | None = None
    retry_rotations: tuple[int, ...] = ()


class PageDetections(NamedTuple):
    """A page, already rotated as `view` specifies, and the signatures on it."""

    page: Page
    view: PageView
    groups: list[DetectionGroup]


def iter_page_detections(
    document: Document, model: Model, pages: Collection[int] | None, region: Box | None
) -> Iterator[PageDetections]:
    """Decode `pages` (by default all) one at a time, and yield `detect_page` for each.

    Raises:
        UsageError: A page does not exist, or `region` lies outside every selected page.
    """
    is_region_visible = False
    for page in document.iter_pages(pages):
        detections = detect_page(page, model, region)
        page_box = get_image_box(detections.page.pixels)
        is_region_visible |= region is None or region.intersection(page_box).area > 0
        yield detections
    if not is_region_visible:
        raise UsageError(f"The selected pages and box lie outside {document.name}.")


def detect_page(page: Page, model: Model, region: Box | None = None) -> PageDetections:
    """Rotate a decoded page upright, and detect the signatures in `region` of the upright page."""
    quarter_turns, is_confident, is_flip_ambiguous = estimate_orientation(page.pixels)
    detections = None
    if is_flip_ambiguous:
        # The detector was trained on upright pages, so it is more confident on them.
        views = PageView(quarter_turns), PageView((quarter_turns + 2) % 4)
        detections = max(
            (_detect_view(page, view, model) for view in views), key=_get_max_confidence
        )
        quarter_turns = detections.view.quarter_turns
    if detections is None or region:
        detections = _detect_view(page, PageView(quarter_turns, region), model)
    if is_confident:
        return detections
    boxes = (detection.box for detection in get_default_detections(detections.groups))
    is_horizontal = any(box.width > MIN_HORIZONTAL_ASPECT_RATIO * box.height for box in boxes)
    # If an uncertain estimate has already rotated the page, every other rotation remains possible.
    retry_rotations = (2,) if is_horizontal and not quarter_turns else (1, 2, 3)
    return detections._replace(view=PageView(quarter_turns, region, retry_rotations))


def _detect_view(page: Page, view: PageView, model: Model) -> PageDetections:
    """Rotate a page by `view.quarter_turns`, and detect the signatures in `view.region`."""
    page = page.rotate(view.quarter_turns)
    groups = detect_signatures(page.image, model, view.region, gray_image=page.pixels)
    return PageDetections(page, view, [g for g in groups if not page.is_live_text(g.merged.box)])


def detect_alternative_rotations(
    detections: PageDetections, model: Model
) -> Iterator[PageDetections]:
    """Yield the detections at each other rotation of a page whose orientation is uncertain."""
    page, (quarter_turns, region, rotations), groups = detections
    # With no print to show what is level, the signature itself may have been scanned at an angle.
    for degrees in RETRY_SKEW_DEGREES if rotations and len(groups) == 1 else ():
        merged = groups[0].merged
        skewed = replace(merged, skew_degrees=merged.skew_degrees + degrees)
        yield detections._replace(groups=[DetectionGroup(skewed)])
    if rotations and not quarter_turns:
        rotations = tuple(sorted({*rotations} & {*get_alternative_rotations(page.pixels)}))
    for rotation in rotations:
        view = PageView(rotation, region and page.rotate_box(region, rotation))
        total_view = view._replace(quarter_turns=(quarter_turns + rotation) % 4)
        yield _detect_view(page, view, model)._replace(view=total_view)


def _get_max_confidence(detections: PageDetections) -> float:
    return max((item.confidence for item in get_default_detections(detections.groups)), default=0)
