"""Fusion of a signature's distances to several references into one score."""

import numpy as np

MAX_CALIBRATED_REFERENCE_COUNT = 10
"""Each reference count up to this has its own thresholds."""
SPREAD_WEIGHT = 0.6
"""The weight with which the variation among a signer's references lowers their scores."""


def compute_mean_pairwise_distance(distance_matrix: np.ndarray) -> float:
    """Return the mean off-diagonal entry of a [reference_count, reference_count] matrix.

    This is a profile's spread. It is 0.0 for one reference, which has no measurable variation.
    """
    pair_count = distance_matrix.size - len(distance_matrix)
    total = distance_matrix.sum() - distance_matrix.trace()
    return float(total / pair_count) if pair_count else 0.0


def fuse_distances(distances: np.ndarray, spread: float, spread_cap: float) -> np.ndarray:
    """Reduce distances, [..., reference_count], to scores, [...], where lower is more similar.

    Args:
        distances: The distances from questioned signatures to a signer's references.
        spread: The mean distance between the references. A signer who varies more gets lower
            scores, which is equivalent to a looser threshold.
        spread_cap: The upper limit on `spread`. Without it, inconsistent references would cause
            any signature to be accepted.
    """
    # The minimum distance decreases with the reference count, so use the k-th smallest, with
    # k = ceil(reference_count / MAX_CALIBRATED_REFERENCE_COUNT).
    kth_index = (distances.shape[-1] - 1) // MAX_CALIBRATED_REFERENCE_COUNT
    kth_smallest_distance = np.sort(distances)[..., kth_index]
    spread_term = SPREAD_WEIGHT * min(spread, spread_cap)
    return np.asarray((kth_smallest_distance + distances.mean(-1)) / 2 - spread_term)
