"""Detection of pixel-identical images, for both training and evaluation."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import StrEnum

from sigray.corpora.pages import LabeledPage
from sigray.corpora.samples import Sample
from sigray.corpora.splits import Split
from sigray.imaging import GrayImage


class DuplicateKind(StrEnum):
    """Why a duplicate is excluded. The values are shown to the user."""

    REPEAT = "identical to another image with the same label"
    SPLIT_LEAK = "identical to a held-out image"
    LABEL_CONFLICT = "identical to an image with another label"


def compute_pixel_digest(image: GrayImage) -> str:
    """Return the SHA-256 of the decoded pixels, which is independent of the file format."""
    return hashlib.sha256(image.tobytes()).hexdigest()


def find_duplicates[ItemT: (Sample, LabeledPage)](
    digests: Mapping[ItemT, str], protect_held_out: bool
) -> Iterator[tuple[ItemT, DuplicateKind, ItemT]]:
    """Find the items to exclude because their pixels equal those of another item.

    Of identical items, the first is kept if their labels agree, and none is kept otherwise.

    Args:
        digests: The pixel digest of each item.
        protect_held_out: Whether to first exclude each item that has a duplicate in a later
            split, as training requires.

    Yields:
        An item to exclude, the reason, and an identical item that causes the exclusion.
    """
    groups: dict[str, list[ItemT]] = defaultdict(list)
    for item, digest in digests.items():
        groups[digest].append(item)
    for group in groups.values():
        last_split = max((item.split for item in group), key=list(Split).index)
        eligible = [item for item in group if item.split is last_split or not protect_held_out]
        for item in group:
            if item not in eligible:
                yield item, DuplicateKind.SPLIT_LEAK, eligible[0]
            elif conflicts := [other for other in eligible if other.label != item.label]:
                yield item, DuplicateKind.LABEL_CONFLICT, conflicts[0]
            elif item is not eligible[0]:
                yield item, DuplicateKind.REPEAT, eligible[0]
