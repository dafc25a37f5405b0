import math
from dataclasses import replace

import numpy as np
import pytest

from sigray.evaluation.thresholds import fit_calibration
from sigray.evaluation.trials import TRIAL_KINDS, CandidateDistances, WriterDistances
from sigray.verification.calibration import TargetErrorRates
from sigray.verification.selection import CandidateLayout

RATES = TargetErrorRates()


def build_candidates(*rotations):
    """Build images with one signature per rotation, from arrays of shape [image_count, 12]."""
    image_count, indices = len(rotations[0]), list(range(len(rotations)))
    groups = [(index, slice(0, 0), False) for index in indices]
    distances = np.stack(rotations, 1).reshape(-1, 12)
    return CandidateDistances(
        distances=distances,
        is_legible=np.ones(len(distances), bool),
        is_uncertain=np.zeros(len(distances), bool),
        offsets=np.arange(image_count + 1) * len(rotations),
        layouts=[CandidateLayout(groups, indices, [0])] * image_count,
    )


def sample_writers(writer_count, forgery_count, degradation=0.0):
    """Sample normal distances. `degradation` moves the genuine and skilled means together."""
    rng, writers = np.random.default_rng(0), []
    for index in range(writer_count):
        references = rng.normal(0.3, 0.05, (12, 12))
        skilled = rng.normal(0.45 - degradation, 0.05, (forgery_count, 12))
        random = rng.normal(0.8, 0.05, (300, 12))
        kinds = map(build_candidates, (references + degradation, skilled, random))
        writers.append(WriterDistances("corpus", str(index), references, *kinds))
    return writers


def test_thresholds_meet_rates_under_worst_condition():
    distances = {"scanned": sample_writers(20, 20), "fax": sample_writers(20, 20, 0.05)}
    calibration = fit_calibration(distances).get_score_calibration(1)
    # 2% of a normal distribution lies beyond 2.054 standard deviations. The safety margin is
    # about one standard error, so a threshold may fall slightly short of that.
    assert 0.4 - 2.3 * 0.05 < calibration.get_accept_threshold(RATES) < 0.4 - 2.0 * 0.05
    assert 0.35 + 2.0 * 0.05 < calibration.get_reject_threshold(RATES) < 0.35 + 2.4 * 0.05
    assert abs(calibration.compute_forgery_probability(0.375) - 0.5) < 0.03


def test_accept_threshold_accounts_for_rotation_retries():
    # Each forgery is rejected as scanned, and is retried at a rotation that scores like `upright`.
    upright = sample_writers(20, 20)
    rotated = [
        replace(writer, skilled=build_candidates(distances + 1, distances))
        for writer in upright
        for distances in [writer.skilled.distances]
    ]
    expected, actual = (
        fit_calibration({"scanned": writers}).get_score_calibration(1).get_accept_threshold(RATES)
        for writers in (upright, rotated)
    )
    assert actual == pytest.approx(expected, abs=0.002)


def test_condition_without_judged_trials_does_not_affect_thresholds():
    scanned = sample_writers(20, 20)
    undetected = [
        replace(
            writer,
            **{
                kind: build_candidates(getattr(writer, kind).distances + np.inf)
                for kind in TRIAL_KINDS
            },
        )
        for writer in scanned
    ]
    expected = fit_calibration({"scanned": scanned})
    assert fit_calibration({"scanned": scanned, "fax": undetected}) == expected


@pytest.mark.parametrize(("writer_count", "forgery_count"), [(20, 7), (20, 0), (4, 100)])
def test_insufficient_data_gives_no_accept_threshold(writer_count, forgery_count):
    calibration = fit_calibration({"scanned": sample_writers(writer_count, forgery_count)})
    assert calibration.get_score_calibration(1).get_accept_threshold(RATES) == -math.inf
