import numpy as np
import pytest

from sigray.verification.scoring import (
    SPREAD_WEIGHT,
    compute_mean_pairwise_distance,
    fuse_distances,
)


def test_fuse_distances_uses_second_smallest_for_twenty_references():
    distances = np.linspace(0.2, 0.6, 10)
    distances = np.append(distances, [0.0, *distances[1:]])
    assert fuse_distances(distances, 0, 0) == pytest.approx((0.2 + 0.39) / 2)


def test_spread_lowers_score_only_up_to_cap():
    distances = np.array([0.4, 0.8])
    below_cap, at_cap, above_cap = (
        fuse_distances(distances, spread, 0.4) for spread in (0.1, 0.4, 5)
    )
    assert below_cap == pytest.approx(0.5 - SPREAD_WEIGHT * 0.1)
    assert at_cap == above_cap < below_cap


def test_mean_pairwise_distance_excludes_diagonal():
    assert compute_mean_pairwise_distance(np.array([[9, 0.2], [0.4, 9]])) == pytest.approx(0.3)
    assert compute_mean_pairwise_distance(np.array([[9.0]])) == 0
