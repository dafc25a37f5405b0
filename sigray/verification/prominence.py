"""Whether a signature's size and position make it secondary to another on the same document."""

import math
from collections.abc import Mapping

from sigray.results import Signature

MARGIN_RATIO = 0.12
"""The height of a page's header and of its footer, relative to the page."""
MIN_SIZE_RATIO, MIN_SAME_ROW_SIZE_RATIO = 0.7, 0.4
"""The relative size below which a signature is secondary. Signatures in one row are almost always
cosigners', whose sizes differ naturally."""


def is_secondary(signature: Signature, other: Signature, page_heights: Mapping[int, int]) -> bool:
    """Return whether `signature` is much smaller than `other`, or in a margin that `other` is not.

    Args:
        signature: The signature to classify.
        other: Another signature on the same document.
        page_heights: By page number, the height in pixels of the upright page.
    """

    def compute_size(item: Signature) -> float:
        return math.hypot(item.box.width, item.box.height) / page_heights[item.page]

    def is_in_margin(item: Signature) -> bool:
        center = (item.box.y + item.box.height / 2) / page_heights[item.page]
        return not MARGIN_RATIO < center < 1 - MARGIN_RATIO

    size_ratio = compute_size(signature) / compute_size(other)
    aligned_box = other.box._replace(x=signature.box.x)
    if signature.page == other.page and signature.box.intersection(aligned_box).area > 0:
        return size_ratio < MIN_SAME_ROW_SIZE_RATIO
    return size_ratio < MIN_SIZE_RATIO or (is_in_margin(signature) and not is_in_margin(other))
