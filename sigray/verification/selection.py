"""Selection of a page's rotation and of each group's interpretation, using the references.

The input is a rejection margin for each candidate detection: its score minus the reject threshold.
An alternative replaces the detector's default only if its margin is at most 0, so a forgery that
is rejected in every interpretation is reported as the detector found it.

The functions broadcast over trailing axes, so evaluation can select for many sets of references
with each candidate encoded only once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sigray.detection import Detection, DetectionGroup, get_default_detections


class CandidateLayout(NamedTuple):
    """The structure of a flat list of candidate detections, without their pixels.

    Attributes:
        groups: For each group, the index of its merged detection, the slice of its parts, and
            whether it is split by default.
        rotation_indices: For each candidate, the index of its rotation, where 0 is the default.
        default_indices: The candidates reported without references, the most confident first.
    """

    groups: list[tuple[int, slice, bool]]
    rotation_indices: list[int]
    default_indices: list[int]


def flatten_candidates(
    rotations: Sequence[Sequence[DetectionGroup]],
) -> tuple[list[Detection], CandidateLayout]:
    """List every candidate of a page, given its groups at each rotation, the default first."""
    candidates: list[Detection] = []
    groups, rotation_indices = [], []
    for rotation_index, rotation_groups in enumerate(rotations):
        for group in rotation_groups:
            start = len(candidates)
            candidates += group.candidates
            rotation_indices += [rotation_index] * len(group.candidates)
            groups.append((start, slice(start + 1, len(candidates)), group.is_split_by_default))
    default_indices = list(map(candidates.index, get_default_detections(rotations[0])))
    return candidates, CandidateLayout(groups, rotation_indices, default_indices)


def select_candidates(layout: CandidateLayout, rejection_margins: np.ndarray) -> NDArray[np.bool_]:
    """Return a mask of the candidates to report. It and the margins are [candidate_count, ...]."""
    mask = np.zeros(rejection_margins.shape, bool)
    for merged, parts, is_split_by_default in layout.groups:
        part_margin = rejection_margins[parts].min(0, initial=np.inf)
        is_split = should_split_group(rejection_margins[merged], part_margin, is_split_by_default)
        mask[merged], mask[parts] = ~is_split, is_split
    rotation_indices = np.array(layout.rotation_indices, int)
    rotation_margins = np.full((rotation_indices.max(initial=0) + 1, *mask.shape[1:]), np.inf)
    np.minimum.at(rotation_margins, rotation_indices, rejection_margins)
    return np.asarray(mask & np.equal.outer(rotation_indices, select_rotation(rotation_margins)))


def should_split_group(
    merged_margin: np.ndarray, part_margin: np.ndarray, is_split_by_default: bool
) -> NDArray[np.bool_]:
    """Return whether to report a group's parts, given the lowest margin among them."""
    is_either_unrejected = np.minimum(merged_margin, part_margin) <= 0
    return np.where(is_either_unrejected, part_margin < merged_margin, is_split_by_default)


def select_rotation(margins: np.ndarray) -> NDArray[np.intp]:
    """Return the index of the rotation to report, given the lowest margin at each.

    `margins` is [rotation_count, ...]. Index 0 is kept unless it is rejected and another is not.
    """
    return np.asarray(np.where((margins[0] > 0) & (margins.min(0) <= 0), margins.argmin(0), 0))
