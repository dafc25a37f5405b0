"""The data that detection returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sigray.imaging import Box, Crop, InkMap, rotate_image


@dataclass(frozen=True, eq=False)
class Detection:
    """A candidate signature.

    Attributes:
        box: The position in the image that was searched.
        confidence: The detection confidence, from 0 to 1.
        crop: The pixels around the signature, downscaled to at most `MAX_INK_PIXELS`.
        crop_region: The part of the image that `crop` shows, from which it can be extracted again.
        ink: The handwriting in `crop`, as `segment_crop` returns it.
        skew_degrees: The clockwise angle by which `ink` is rotated from level.
        ambiguous_ratio: The ratio of `ink` that may not belong to the signature.
        is_uncertain: Whether the mark may be something other than a signature.
    """

    box: Box
    confidence: float
    crop: Crop
    crop_region: Box
    ink: InkMap
    skew_degrees: float = 0
    ambiguous_ratio: float = 0
    is_uncertain: bool = False

    @property
    def level_ink(self) -> InkMap:
        """`ink`, rotated to remove the skew."""
        return rotate_image(self.ink, self.skew_degrees)


@dataclass(frozen=True, eq=False)
class DetectionGroup:
    """Handwriting that is either one signature or several adjacent ones.

    The image alone does not always distinguish a name in two words from two signatures, so both
    interpretations are returned, and a caller that has references can choose between them.

    Attributes:
        merged: The handwriting as one signature.
        parts: The handwriting as two or more signatures. Empty if there is no ambiguity.
        is_split_by_default: Whether the detector considers `parts` the more likely.
    """

    merged: Detection
    parts: tuple[Detection, ...] = ()
    is_split_by_default: bool = False

    @property
    def candidates(self) -> tuple[Detection, ...]:
        """The detections of both interpretations, with `merged` first."""
        return self.merged, *self.parts


def select_detections(groups: Iterable[DetectionGroup], splits: Iterable[bool]) -> list[Detection]:
    """Return the signatures in descending order of confidence.

    Args:
        groups: The output of `detect_signatures`.
        splits: For each group, True to select its parts and False to select the merged detection.
    """
    detections = [
        detection
        for group, is_split in zip(groups, splits, strict=True)
        for detection in (group.parts if is_split else [group.merged])
    ]
    return sorted(detections, key=lambda detection: -detection.confidence)


def get_default_detections(groups: Sequence[DetectionGroup]) -> list[Detection]:
    """Return the signatures as the detector groups them, in descending order of confidence."""
    return select_detections(groups, (group.is_split_by_default for group in groups))
