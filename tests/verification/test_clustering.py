import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from sigray.verification.clustering import cluster_signatures, select_writer_cluster
from tests.verification.calibrations import SCORE_CALIBRATION

CALIBRATION = SCORE_CALIBRATION.model_copy(update={"genuine": {0.01: 0.55, 0.03: 0.45}})


@pytest.mark.parametrize("count", [2, 3, 5, 30])
def test_clusters_equal_scipy(count):
    distance_matrix = np.random.default_rng(count).random((count, count), np.float32)
    condensed = (distance_matrix + distance_matrix.T)[np.triu_indices(count, 1)] / 2
    labels = fcluster(linkage(condensed, "average"), 0.45, "distance")
    expected = sorted(np.flatnonzero(labels == label).tolist() for label in set(labels))
    assert sorted(cluster_signatures(distance_matrix, 0.45)) == expected


@pytest.mark.parametrize(
    ("writers", "distance", "options", "expected_writers"),
    [
        ("a", 0.9, {}, "a"),
        ("baa", 0.9, {}, "aa"),
        ("bbaaaa", 0.9, {}, "aaaa"),
        ("ab", 0.9, {}, None),
        ("aaabb", 0.9, {}, None),
        ("aabcd", 0.9, {}, None),
        ("aabb", 0.5, {}, "aabb"),
        ("aabb", 0.5, {"is_single_document": True}, None),
        ("aabbb", 0.9, {"existing_count": 1}, "aa"),
        ("abbb", 0.9, {"existing_count": 1}, None),
        ("ab", 0.5, {"existing_count": 1}, "ab"),
        ("ab", 0.9, {"existing_count": 2}, "ab"),
    ],
)
def test_select_writer_cluster(writers, distance, options, expected_writers):
    labels = np.array(list(writers))
    distance_matrix = np.where(labels[:, None] == labels, 0.2, distance)
    indices, is_unambiguous = select_writer_cluster(distance_matrix, CALIBRATION, **options)
    assert ("".join(labels[indices]) if is_unambiguous else None) == expected_writers
