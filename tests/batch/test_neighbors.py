from functools import partial

import numpy as np
import pytest

from sigray.batch.neighbors import LEAF_SIZE, find_nearest_neighbors


def compute_dot_products(vectors):
    return vectors @ vectors.T


@pytest.mark.parametrize("pair_count", [LEAF_SIZE // 2, 8 * LEAF_SIZE])
def test_near_duplicates_are_found_unless_in_same_group(pair_count):
    rng = np.random.default_rng(0)
    # Vectors 2k and 2k + 1 are near duplicates.
    vectors = np.repeat(rng.normal(size=(pair_count, 128)), 2, 0)
    vectors += rng.normal(0, 0.2, vectors.shape)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    indices = np.arange(len(vectors))
    search = partial(find_nearest_neighbors, vectors, compute_similarity=compute_dot_products)
    neighbors = search(group_ids=indices)
    assert np.mean(neighbors[:, 0] == indices ^ 1) > 0.995
    assert np.all(neighbors[:, 0] != neighbors[:, 1])
    assert not np.any(search(group_ids=indices // 2) // 2 == indices[:, None] // 2)
    assert np.all(search(group_ids=indices * 0) == -1)


def test_comparison_count_is_linear_in_vector_count():
    def count_comparisons(vector_count):
        leaf_sizes = []

        def record_leaf_size(vectors):
            leaf_sizes.append(len(vectors))
            return compute_dot_products(vectors)

        vectors = np.random.default_rng(0).normal(size=(vector_count, 8))
        find_nearest_neighbors(vectors, np.arange(vector_count), record_leaf_size)
        return np.square(leaf_sizes).sum()

    assert count_comparisons(8 * LEAF_SIZE) == 4 * count_comparisons(2 * LEAF_SIZE)
