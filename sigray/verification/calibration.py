"""`calibration.json`: the score thresholds for target error rates, measured on held-out writers."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ValidationError, field_validator

from sigray.errors import ModelError, UsageError
from sigray.model.bundle import CALIBRATION_FILE, Model
from sigray.runtime.config import DEFAULT_ERROR_RATE
from sigray.verification.scoring import SPREAD_WEIGHT

ThresholdCurve = dict[float, float]
"""The score threshold for each error rate that there was enough data to measure."""

RANDOM_TO_SKILLED_RATE_RATIO = 1 / 20
"""The false accept rate for random forgeries, relative to the target for skilled forgeries."""
SIMILARITY_FALSE_MATCH_RATE = 0.05
"""The ratio of other writers' signatures that count as similar to a signer's."""


@dataclass(frozen=True)
class TargetErrorRates:
    """The error rates that determine the accept and reject thresholds.

    Attributes:
        false_accept: The target ratio of skilled forgeries that are reported as `genuine`.
        false_reject: The target ratio of genuine signatures that are reported as `suspect`.

    Raises:
        UsageError: A rate is not above 0 and at most 0.2.
    """

    false_accept: float = DEFAULT_ERROR_RATE
    false_reject: float = DEFAULT_ERROR_RATE

    def __post_init__(self) -> None:
        for name, rate in vars(self).items():
            if not 0 < rate <= 0.2:
                raise UsageError(
                    f"The {name.replace('_', '-')} rate must be a fraction above 0 and at most "
                    f"0.2, such as 0.01 for 1%, but is {rate}."
                )


class ScoreCalibration(BaseModel, frozen=True):
    """The calibration of scores for one number of references.

    Attributes:
        slope: The slope of the logistic function from score to forgery probability.
        intercept: The intercept of that function.
        spread_cap: The upper limit on a profile's spread in `fuse_distances`.
        skilled: Thresholds by the false accept rate for skilled forgeries.
        random: Thresholds by the false accept rate for other writers' signatures.
        genuine: Thresholds by the false reject rate.
    """

    slope: float
    intercept: float
    spread_cap: float
    skilled: ThresholdCurve
    random: ThresholdCurve
    genuine: ThresholdCurve

    def compute_forgery_probability(self, scores: ArrayLike) -> np.ndarray:
        """Return the probability of forgery for each score, at equal prior odds."""
        return np.asarray((1 + np.tanh((self.slope * np.asarray(scores) + self.intercept) / 2)) / 2)

    def get_accept_threshold(self, rates: TargetErrorRates, comparison_count: int = 1) -> float:
        """Return the score below which the best of `comparison_count` comparisons is `genuine`.

        Returns -inf if no false accept rate as low as the target was measured.
        """
        random_rate = rates.false_accept * RANDOM_TO_SKILLED_RATE_RATIO / comparison_count
        return min(
            _get_threshold(self.skilled, rates.false_accept, -math.inf),
            _extrapolate_threshold(self.random, random_rate),
            self.get_reject_threshold(rates),
        )

    def get_reject_threshold(self, rates: TargetErrorRates) -> float:
        """Return the score above which a signature is `suspect`, or inf if it was not measured."""
        return _get_threshold(self.genuine, rates.false_reject, math.inf)

    def is_similar(self, score: float) -> bool:
        """Return whether `score` is too low to be plausible for another writer's signature."""
        return score < self.similarity_threshold

    @property
    def similarity_threshold(self) -> float:
        """The score below which a signature resembles the signer's, or inf if not measured."""
        return _get_threshold(self.random, SIMILARITY_FALSE_MATCH_RATE, math.inf)


class Calibration(BaseModel, frozen=True):
    """The content of `calibration.json`. `scales` is keyed by the number of references, from 1."""

    scales: dict[int, ScoreCalibration]

    @field_validator("scales")
    @classmethod
    def inherit_thresholds(cls, scales: dict[int, ScoreCalibration]) -> dict[int, ScoreCalibration]:
        """Give each reference count a threshold for every rate that a lower count has one for."""
        counts = sorted(scales)
        completed = accumulate((scales[count] for count in counts), _inherit_thresholds)
        return dict(zip(counts, completed, strict=True))

    def get_score_calibration(self, reference_count: int) -> ScoreCalibration:
        """Return the entry for the largest calibrated count that is at most `reference_count`."""
        return self.scales[max(count for count in self.scales if count <= reference_count)]


class ScoreClasses(NamedTuple):
    """Boolean masks over scores. A score in neither class needs manual review."""

    accepted: NDArray[np.bool_]
    rejected: NDArray[np.bool_]


def classify_scores(
    scores: ArrayLike, accept_threshold: ArrayLike, reject_threshold: ArrayLike
) -> ScoreClasses:
    """Compare scores with thresholds elementwise, with broadcasting.

    An infinite score stands for a signature that could not be compared, and is always rejected.
    """
    scores = np.asarray(scores)
    rejected = (scores > np.asarray(reject_threshold)) | np.isinf(scores)
    return ScoreClasses(scores < np.asarray(accept_threshold), rejected)


def read_calibration(model: Model) -> Calibration:
    """Read a model's calibration, raising `ModelError` if it is missing or corrupt."""
    try:
        return Calibration.model_validate_json(model.read_file(CALIBRATION_FILE))
    except ValidationError as error:
        raise ModelError(f"{model.directory / CALIBRATION_FILE} is damaged: {error}") from error


def _inherit_thresholds(source: ScoreCalibration, target: ScoreCalibration) -> ScoreCalibration:
    """Extend the curves of `target` to the lower rates that only `source` has measured.

    A threshold is shifted by the difference in the spread term of `fuse_distances`, and is at
    least as strict as the thresholds that `target` has for higher rates.
    """
    shift = SPREAD_WEIGHT * (source.spread_cap - target.spread_cap)
    curves = {}
    for kind, select_strictest in ("skilled", min), ("random", min), ("genuine", max):
        curve = getattr(target, kind)
        inherited = {
            rate: select_strictest([round(threshold + shift, 5), *curve.values()])
            for rate, threshold in getattr(source, kind).items()
            if rate < min(curve, default=math.inf)
        }
        curves[kind] = inherited | curve
    return target.model_copy(update=curves)


def _get_threshold(curve: ThresholdCurve, rate: float, default: float) -> float:
    """Return the threshold for the highest measured rate that does not exceed `rate`."""
    eligible_rates = [measured for measured in curve if measured <= rate * (1 + 1e-9)]
    return curve[max(eligible_rates)] if eligible_rates else default


def _extrapolate_threshold(curve: ThresholdCurve, rate: float) -> float:
    """Return the threshold for `rate`, extrapolating log-linearly below the measured rates."""
    if not curve or rate >= (min_rate := min(curve)):
        return _get_threshold(curve, rate, -math.inf)
    step_per_decade = _get_threshold(curve, 10 * min_rate, math.inf) - curve[min_rate]
    return curve[min_rate] - step_per_decade * math.log10(min_rate / rate)
