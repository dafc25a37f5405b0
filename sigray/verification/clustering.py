"""Average-linkage clustering of signatures, to find those that one writer made."""

import math

import numpy as np

from sigray.verification.calibration import ScoreCalibration

STRICT_PAIR_REJECT_RATE, LENIENT_PAIR_REJECT_RATE = 0.03, 0.01
"""The ratio of one writer's signature pairs that exceed each distance limit."""


def compute_distance_limit(calibration: ScoreCalibration, pair_reject_rate: float) -> float:
    """Return the limit at the lowest measured rate of at least `pair_reject_rate`, or inf."""
    limits = (score for rate, score in calibration.genuine.items() if rate >= pair_reject_rate)
    return max(limits, default=math.inf)


def cluster_signatures(distance_matrix: np.ndarray, max_distance: float) -> list[list[int]]:
    """Return the sorted indices of each cluster, the largest cluster first.

    Clusters merge while their mean distance is at most `max_distance`. SciPy implements this, but
    importing it would nearly double the run time of `sigray compare`.
    """
    distances = (distance_matrix + distance_matrix.T) / 2
    np.fill_diagonal(distances, np.inf)
    clusters = {index: [index] for index in range(len(distances))}
    while len(clusters) > 1 and distances.min() <= max_distance:
        kept, merged = pair = list(divmod(int(distances.argmin()), len(distances)))
        sizes = [len(clusters[index]) for index in pair]
        distances[kept] = distances[:, kept] = np.average(distances[pair], 0, sizes)
        distances[merged] = distances[:, merged] = np.inf
        clusters[kept] += clusters.pop(merged)
    return sorted(map(sorted, clusters.values()), key=len, reverse=True)


def select_writer_cluster(
    distance_matrix: np.ndarray,
    calibration: ScoreCalibration,
    existing_count: int = 0,
    is_single_document: bool = False,
) -> tuple[list[int], bool]:
    """Select the signatures of the writer who is being enrolled.

    Args:
        distance_matrix: The distances between the signatures, [count, count].
        calibration: The calibration for one reference.
        existing_count: The number of leading signatures that are already the signer's references.
        is_single_document: Whether all are on one document, which often has several signers and on
            which one signer varies little. The lenient limit is then not tried.

    Returns:
        The indices of the most likely cluster, and whether the choice is unambiguous. It is if the
        cluster extends the existing references or, if there are none, has more than half of the
        signatures and twice as many as any other cluster.
    """
    distances = distance_matrix.copy()
    distances[:existing_count, :existing_count] = 0
    rates = [STRICT_PAIR_REJECT_RATE] + [LENIENT_PAIR_REJECT_RATE] * (not is_single_document)
    for rate in rates:
        clusters = cluster_signatures(distances, compute_distance_limit(calibration, rate))
        selected, *others = sorted(clusters) if existing_count else clusters
        if existing_count:
            is_unambiguous = len(selected) > existing_count
        else:
            sizes = list(map(len, others))
            is_unambiguous = len(selected) >= max(sum(sizes) + 1, 2 * max(sizes, default=0))
        if is_unambiguous or not others:
            return selected, True
    return selected, False
