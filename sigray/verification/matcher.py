"""Encoding of signatures, and their comparison with a signer's references."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sigray.detection import Detection, segment_crop
from sigray.errors import ModelError
from sigray.imaging import Crop, InkMap, rescale, resize, rotate_image
from sigray.model import FloatArray, Model
from sigray.verification import scoring
from sigray.verification.calibration import (
    Calibration,
    ScoreCalibration,
    TargetErrorRates,
    read_calibration,
)
from sigray.verification.copy_detection import find_copy_source
from sigray.verification.preprocessing import (
    PREPROCESSORS,
    crop_and_normalize_contrast,
    normalize_strokes,
)
from sigray.verification.quality import is_legible


@dataclass(frozen=True, eq=False)
class EncodedSignature:
    """A signature in the form that is compared.

    Attributes:
        features: The encoder's output, whose shape depends on the model.
        thumbnail: The image for copy detection, [64, 128].
        is_legible: Whether the signature passed the image quality check.
        is_uncertain: Whether the mark may be something other than a signature.
    """

    features: FloatArray
    thumbnail: InkMap
    is_legible: bool = True
    is_uncertain: bool = False


@dataclass(frozen=True, eq=False)
class Profile:
    """A snapshot of a signer's encoded references, with which verification needs no store.

    Attributes:
        signer: The signer's name, or None for references that are not enrolled.
        reference_ids: The id of each reference.
        features: The references' features, [reference_count, ...].
        thumbnails: The references' thumbnails, [reference_count, 64, 128].
        spread: The mean distance between the references.
    """

    signer: str | None
    reference_ids: tuple[str, ...]
    features: FloatArray
    thumbnails: FloatArray
    spread: float


@dataclass(frozen=True)
class Comparison:
    """The comparison of one questioned signature with one signer's profile.

    Attributes:
        signer: The profile's signer.
        score: The fused distance, where lower is more similar.
        calibration: The calibration for the profile's number of references.
        is_legible: Whether the signature passed the image quality check.
        copy_of: The id of the reference, or the name of the document, with an identical signature.
        is_pasted: Whether the signature is a separate image in a PDF.
        signature_index: The signature's index within its document.
        is_uncertain: Whether the mark may be something other than a signature.
    """

    signer: str | None
    score: float
    calibration: ScoreCalibration
    is_legible: bool = True
    copy_of: str | None = None
    is_pasted: bool = False
    signature_index: int = 0
    is_uncertain: bool = False

    @property
    def forgery_probability(self) -> float:
        """The calibrated probability of forgery, at equal prior odds."""
        return float(self.calibration.compute_forgery_probability(self.score))

    @property
    def is_similar(self) -> bool:
        """Whether the signature is a copy or resembles the signer's, even if it is not accepted."""
        return self.copy_of is not None or self.calibration.is_similar(self.score)

    def compute_rejection_margin(self, rates: TargetErrorRates) -> float:
        """Return the score minus the reject threshold, or -inf for a copy. Above 0 is rejected."""
        if self.copy_of:
            return -math.inf
        return self.score - self.calibration.get_reject_threshold(rates)


class Matcher:
    """A model and its calibration, which together encode and score signatures. It is picklable.

    Args:
        model: The model whose `encoder`, `scorer` and `evidence` graphs are run.
        calibration: By default the model's own, read on first use, so that a model that is not
            yet calibrated can still encode signatures and compute distances.
    """

    def __init__(self, model: Model, calibration: Calibration | None = None) -> None:
        self.model = model
        if calibration:
            self.calibration = calibration

    @cached_property
    def calibration(self) -> Calibration:
        """The score thresholds."""
        return read_calibration(self.model)

    @property
    def features_cache_key(self) -> str:
        """A hash of the model files that `EncodedSignature.features` depends on."""
        return self.model.compute_cache_key("cleaner.onnx", "encoder.onnx")

    @property
    def thumbnail_cache_key(self) -> str:
        """A hash of the model files that `EncodedSignature.thumbnail` depends on."""
        return self.model.compute_cache_key("cleaner.onnx", "outline")  # a stored key: keep it

    @property
    def spread_cache_key(self) -> str:
        """A hash of the model files that `Profile.spread` depends on."""
        return self.model.compute_cache_key("cleaner.onnx", "encoder.onnx", "scorer.onnx", "spread")

    def encode_signature(self, ink: InkMap) -> EncodedSignature:
        """Encode segmented ink, [height, width], without the image quality check.

        Raises:
            ModelError: The manifest names an unknown preprocessing.
        """
        if (name := self.model.manifest.preprocessing) not in PREPROCESSORS:
            raise ModelError(f"The model needs the preprocessing {name!r}. Upgrade sigray.")
        ink = crop_and_normalize_contrast(ink)
        strokes, preprocess = normalize_strokes(ink), PREPROCESSORS[name]
        image = strokes if preprocess is normalize_strokes else preprocess(ink)
        return EncodedSignature(self.model.encode_image(image), rescale(strokes, 0.5))

    def encode_detection(self, detection: Detection) -> EncodedSignature:
        """Encode a detected signature and check its image quality."""
        encoded = self.encode_signature(detection.level_ink)
        return replace(
            encoded, is_legible=is_legible(detection), is_uncertain=detection.is_uncertain
        )

    def encode_crop(self, crop: Crop) -> EncodedSignature:
        """Segment and encode a stored reference image."""
        segmentation = segment_crop(crop, self.model)
        return self.encode_signature(rotate_image(segmentation.ink, segmentation.skew_degrees))

    def compute_distances(self, features: FloatArray, reference_features: FloatArray) -> FloatArray:
        """Return the distances, [reference_count], from features to stacked reference features."""
        return self.model.compute_distances(features, reference_features)

    def compute_distance_matrix(self, signatures: Sequence[EncodedSignature]) -> FloatArray:
        """Return the distance between each pair of signatures, [count, count]."""
        features = np.stack([signature.features for signature in signatures])
        return np.stack([self.compute_distances(row, features) for row in features])

    def build_profile(
        self, signer: str | None, signatures: Mapping[str, EncodedSignature]
    ) -> Profile:
        """Build a profile from one or more encoded references, keyed by reference id."""
        references = list(signatures.values())
        # The distance matrix is quadratic in size, and a sample is enough to estimate the spread.
        sample = references[:: math.ceil(len(references) / scoring.MAX_CALIBRATED_REFERENCE_COUNT)]
        spread = scoring.compute_mean_pairwise_distance(self.compute_distance_matrix(sample))
        features = np.stack([reference.features for reference in references])
        thumbnails = np.stack([reference.thumbnail for reference in references])
        return Profile(signer, tuple(signatures), features, thumbnails, spread)

    def score_profile(self, signature: EncodedSignature, profile: Profile) -> Comparison:
        """Score a signature against a profile, and check whether it is a copy of a reference."""
        calibration = self.calibration.get_score_calibration(len(profile.reference_ids))
        distances = self.compute_distances(signature.features, profile.features)
        score = float(scoring.fuse_distances(distances, profile.spread, calibration.spread_cap))
        # Any score that can be accepted is similar, so no `genuine` signature skips the check.
        source_index, single_calibration = None, self.calibration.get_score_calibration(1)
        if calibration.is_similar(score) or single_calibration.is_similar(float(distances.min())):
            source_index = find_copy_source(signature.thumbnail, [*profile.thumbnails])
        copy_of = None if source_index is None else profile.reference_ids[source_index]
        comparison = Comparison(profile.signer, score, calibration, signature.is_legible, copy_of)
        return replace(comparison, is_uncertain=signature.is_uncertain)

    def compute_evidence(self, signature: EncodedSignature, profile: Profile) -> FloatArray | None:
        """Locate where a signature differs from a profile.

        Returns:
            A grid over the normalized signature, [rows, columns], from 0 for a distance that is
            typical of the references to 1 for an outlier. None if the model has no such output.
        """
        if (grid := self.model.compute_evidence(signature.features, profile.features)) is None:
            return None
        # One reference gives no baseline, so the signature's own worst cells are highlighted.
        baselines, percentile = [_select_ink_cells(grid, signature.thumbnail)], 70
        if len(profile.features) > 1:
            baselines, percentile = [], 90
            for index in range(min(len(profile.features), scoring.MAX_CALIBRATED_REFERENCE_COUNT)):
                other_features = np.delete(profile.features, index, 0)
                held_out_grid = self.model.compute_evidence(profile.features[index], other_features)
                assert held_out_grid is not None
                baselines.append(_select_ink_cells(held_out_grid, profile.thumbnails[index]))
        median, high = np.percentile(np.concatenate(baselines), [50, percentile])
        return np.asarray(((grid - high) / max(high - median, 1e-3) + 0.5).clip(0, 1), np.float32)


def _select_ink_cells(grid: FloatArray, thumbnail: InkMap) -> FloatArray:
    ink = resize(thumbnail, grid.shape[1], grid.shape[0])
    return np.asarray(grid[ink >= ink.max() / 10])
