"""Signature detection in a cropped signature, a specimen card or a whole page."""

from dataclasses import dataclass, replace

from sigray.detection.detections import Detection, DetectionGroup
from sigray.detection.postprocessing import (
    Candidate,
    merge_adjacent_boxes,
    suppress_overlapping_boxes,
)
from sigray.detection.proposals import propose_candidates
from sigray.detection.segmentation import has_classifier, segment_crop
from sigray.detection.windows import expand_to_window
from sigray.imaging import (
    MAX_INK_PIXELS,
    Box,
    Crop,
    Pixels,
    convert_to_gray,
    get_image_box,
    get_ink_bounding_box,
    limit_pixel_count,
)
from sigray.model import Model

MIN_IMAGE_SIDE = 12
"""An image with a shorter side, in pixels, cannot contain a signature."""
MIN_HANDWRITING_RATIO = 0.1
MAX_REFINEMENT_PASSES = 3
MIN_CONVERGED_IOU = 0.6
"""If the ink's box overlaps the candidate less than this, it is refined again in its own window."""
MAX_NAME_GAP_RATIO = 2
"""The maximum gap between the words of a name, relative to their height."""
MAX_GROUPED_COUNT = 8
"""An image with more detections is a sheet of signatures, which are not regrouped."""


def detect_signatures(
    image: Pixels,
    model: Model,
    region: Box | None = None,
    min_confidence: float | None = None,
    gray_image: Pixels | None = None,
) -> list[DetectionGroup]:
    """Detect the signatures in an upright image.

    Args:
        image: A page or a cropped signature, in gray or in RGB.
        model: The model whose `finder` and `cleaner` graphs are run.
        region: The part of `image` to search. The default is all of it.
        min_confidence: Overrides the confidence threshold in the model's manifest.
        gray_image: `image` in gray, if the caller has it, which saves the conversion.

    Returns:
        The groups in descending order of confidence, with boxes in the coordinates of `image`.
    """
    region = get_image_box(image).intersection(region or get_image_box(image))
    if min(region[2:]) < MIN_IMAGE_SIDE:
        return []
    threshold = model.manifest.least_confidence if min_confidence is None else min_confidence
    refiner = _Refiner(image, region, model)
    gray = convert_to_gray((image if gray_image is None else gray_image)[region.slices])
    detections: list[Detection] = []
    for box, confidence in propose_candidates(gray, model):
        box = box.translate(region.x, region.y)
        # A proposal inside a certain signature is a part of it.
        if not any(
            not item.is_uncertain and item.box.intersection(box).area > 0.8 * box.area
            for item in detections
        ):
            detections += refiner.refine(Candidate(box, confidence), threshold)
    # The whole image is one more candidate, since it may be a crop that no proposal fits.
    detections = detections or refiner.refine(Candidate(region, 1.0), threshold)
    return _group_detections(suppress_overlapping_boxes(detections), refiner)


def extract_crop(image: Pixels, region: Box, box: Box) -> Crop:
    """Return `region` of `image`, downscaled to `MAX_INK_PIXELS`, with `box` mapped into it."""
    pixels = limit_pixel_count(image[region.slices], MAX_INK_PIXELS).copy()
    scale = pixels.shape[1] / region.width
    return Crop(pixels, box.translate(-region.x, -region.y).scale(scale, scale))


@dataclass(frozen=True)
class _Refiner:
    """Runs the second stage on candidates within `region` of `image`."""

    image: Pixels
    region: Box
    model: Model

    def refine(
        self, candidate: Candidate, min_confidence: float, pass_count: int = MAX_REFINEMENT_PASSES
    ) -> list[Detection]:
        """Return the candidate's detection, or nothing if it has no ink or too low a confidence."""
        window = expand_to_window(candidate.box).intersection(self.region)
        crop = extract_crop(self.image, window, candidate.box)
        segmentation = segment_crop(crop, self.model)
        confidence = segmentation.confidence
        if not has_classifier(self.model) and candidate.box != self.region:
            # Without a classifier, the mask can only rule out a box that has little handwriting.
            confidence = candidate.confidence * (confidence > MIN_HANDWRITING_RATIO)
        ink_box = get_ink_bounding_box(segmentation.ink)
        if not ink_box.area or confidence < min_confidence / 2:
            return []
        scale = window.width / segmentation.ink.shape[1]
        box = ink_box.scale(scale, scale).translate(window.x, window.y).intersection(window)
        # Ink at the window's edge may continue outside it.
        surroundings = box.expand(2, 2).intersection(self.region)
        is_cut_off = surroundings.intersection(window) != surroundings
        is_converged = not is_cut_off and box.iou(candidate.box) >= MIN_CONVERGED_IOU
        if not is_converged and pass_count > 1 and has_classifier(self.model):
            return self.refine(candidate._replace(box=box), min_confidence, pass_count - 1)
        detection = Detection(
            box,
            confidence,
            crop,
            window,
            segmentation.ink,
            segmentation.skew_degrees,
            segmentation.ambiguous_ratio,
            is_uncertain=confidence < self.model.manifest.certain_confidence,
        )
        return [detection] if confidence >= min_confidence else []


def _group_detections(detections: list[Detection], refiner: _Refiner) -> list[DetectionGroup]:
    """Group the detections on each line that may be the words of one name."""
    groups = []
    candidates = [Candidate(detection.box, detection.confidence) for detection in detections]
    lines = merge_adjacent_boxes(candidates, MAX_NAME_GAP_RATIO)
    for line in lines if len(detections) <= MAX_GROUPED_COUNT else ():
        parts = tuple(part for part in detections if line.box.intersection(part.box) == part.box)
        for merged in refiner.refine(line, 0, pass_count=1) if len(parts) > 1 else ():
            if merged.box.iou(line.box) < MIN_CONVERGED_IOU:
                continue
            is_split = merged.confidence <= min(part.confidence for part in parts)
            # Whether it is one signature or several, it is as certain as its most certain part.
            merged = replace(
                merged, is_uncertain=all(item.is_uncertain for item in (merged, *parts))
            )
            groups.append(DetectionGroup(merged, parts, is_split))
            detections = [detection for detection in detections if detection not in parts]
    groups += map(DetectionGroup, detections)
    return sorted(groups, key=lambda group: -max(item.confidence for item in group.candidates))
