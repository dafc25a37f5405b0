"""A decoded page, and the syntax for selecting pages."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sigray.errors import UsageError
from sigray.imaging import Box, GrayImage
from sigray.io import limits
from sigray.io.live_text import compute_text_ratio

_MAX_PASTED_IMAGE_AREA = 500_000  # 5 × 2.5 inches at 200 dpi, which is smaller than a bank check.
_MIN_LIVE_TEXT_RATIO = 0.95
_PAGE_RANGE_PATTERN = re.compile(r"\s*([0-9]{1,20})\s*(?:-\s*([0-9]{1,20})\s*)?")


@dataclass(frozen=True, eq=False)
class Page:
    """One page of a document.

    Attributes:
        number: The 1-based page number.
        pixels: The [height, width] grayscale image.
        overlay_boxes: The boxes of a PDF page's embedded images, except a scan of the page itself.
        color: The same image as [height, width, 3] RGB, or None if it has no visible color. On a
            rotated page it is a strided view, so rotation does not copy it.
        textless_pixels: `pixels` without a PDF's live text, or None if the page has no live text.
    """

    number: int
    pixels: GrayImage
    overlay_boxes: tuple[Box, ...] = ()
    color: NDArray[np.uint8] | None = None
    textless_pixels: GrayImage | None = None

    @property
    def image(self) -> NDArray[np.uint8]:
        """The page in RGB if it has color, and otherwise in gray."""
        return self.pixels if self.color is None else self.color

    def rotate(self, quarter_turns: int) -> Page:
        """Return the page rotated counterclockwise by `quarter_turns` (0 to 3) times 90 degrees."""
        boxes = tuple(self.rotate_box(box, quarter_turns) for box in self.overlay_boxes)
        page = self.map_images(lambda image: np.rot90(image, quarter_turns))
        return replace(page, pixels=np.ascontiguousarray(page.pixels), overlay_boxes=boxes)

    def get_images(self) -> dict[str, NDArray[np.uint8]]:
        """Return the page's arrays that are not None, by attribute name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def replace_images(self, images: Mapping[str, Any]) -> Page:
        """Return a copy of the page with the arrays in `images`, keyed by attribute name."""
        return replace(self, **images)

    def map_images(self, transform: Callable[[NDArray[np.uint8]], NDArray[np.uint8]]) -> Page:
        """Return a copy of the page with `transform` applied to each of its arrays."""
        images = self.get_images()
        return self.replace_images({name: transform(image) for name, image in images.items()})

    def rotate_box(self, box: Box, quarter_turns: int) -> Box:
        """Map `box` from this page to the coordinates of `self.rotate(quarter_turns)`."""
        for step in range(quarter_turns):
            page_width = self.pixels.shape[1 - step % 2]
            box = Box(box.y, page_width - box.x - box.width, box.height, box.width)
        return box

    def is_live_text(self, box: Box) -> bool:
        """Return whether a PDF's visible text objects account for nearly all the ink in `box`."""
        if self.textless_pixels is None:
            return False
        return compute_text_ratio(self.pixels, self.textless_pixels, box) >= _MIN_LIVE_TEXT_RATIO

    def is_pasted(self, signature_box: Box) -> bool:
        """Return whether most of the signature lies in an embedded image too small to be a scan."""
        return any(
            box.intersection(signature_box).area > signature_box.area / 2
            and box.area < max(_MAX_PASTED_IMAGE_AREA, 5 * signature_box.area)
            for box in self.overlay_boxes
        )


class PageReader(Protocol):
    """Decodes the pages of one document."""

    page_count: int

    def read_pages(self, page_numbers: Sequence[int]) -> Iterator[Page]:
        """Yield the pages with the given valid, ascending, 1-based numbers."""


def parse_page_ranges(text: str) -> tuple[int, ...]:
    """Parse text such as "1,3-5" into sorted, distinct page numbers, or raise UsageError."""
    page_numbers: set[int] = set()
    for part in text.split(","):
        match = _PAGE_RANGE_PATTERN.fullmatch(part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last:
            raise UsageError(
                f"{text!r} is not a list of pages. Count from 1, and write it like 1,3-5."
            )
        if last > limits.MAX_PAGE_COUNT:
            raise UsageError(
                f"There is no page {last}: a document has at most {limits.MAX_PAGE_COUNT:,} pages."
            )
        page_numbers.update(range(first, last + 1))
    return tuple(sorted(page_numbers))
