"""Verdict shares averaged over corpora, with which users weigh review work against risk."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sigray.evaluation.verification import TrialSet
from sigray.verification.calibration import TargetErrorRates

TRADEOFF_RATES = (0.005, 0.01, 0.02, 0.05, 0.1)


@dataclass(frozen=True)
class VerdictShares:
    """Fractions that sum to 1. `rejected` includes the signatures that were not judged."""

    accepted: float
    review: float
    rejected: float


@dataclass(frozen=True)
class OperatingPoint:
    """The mean outcome over corpora at one pair of target rates. The field names are JSON keys."""

    condition: str
    references: int
    rates: TargetErrorRates
    genuine: VerdictShares
    skilled: VerdictShares | None


def compute_operating_points(
    trial_sets: Iterable[TrialSet], rates: TargetErrorRates
) -> list[OperatingPoint]:
    """Return a point for each condition and reference count, at `rates` and `TRADEOFF_RATES`.

    Every point uses the rotations and groupings with which the trials were scored.
    """
    groups = defaultdict(list)
    for trial_set in trial_sets:
        groups[trial_set.condition, trial_set.reference_count].append(trial_set)
    targets = {rates, *(TargetErrorRates(rate, rate) for rate in TRADEOFF_RATES)}
    return [
        OperatingPoint(*key, target, genuine, _compute_shares(group, "skilled", target))
        for key, group in groups.items()
        for target in sorted(targets, key=lambda item: (item.false_accept, item.false_reject))
        if (genuine := _compute_shares(group, "genuine", target))
    ]


def _compute_shares(
    trial_sets: Sequence[TrialSet], kind: str, rates: TargetErrorRates
) -> VerdictShares | None:
    """Return the mean over the trial sets that have trials of `kind`, or None if none has."""
    shares = []
    for trial_set in trial_sets:
        trials = (getattr(writer, kind) for writer in trial_set.writers)
        classes = (item.classify(trial_set.calibration, rates) for item in trials)
        accepted, rejected = np.hstack([[mask.ravel() for mask in masks] for masks in classes])
        if accepted.size:
            shares.append([accepted.mean(), (~accepted & ~rejected).mean(), rejected.mean()])
    return VerdictShares(*np.mean(shares, 0).tolist()) if shares else None
