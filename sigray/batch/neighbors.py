"""Approximate nearest-neighbor search with a random projection forest."""

from collections.abc import Callable, Iterable

import numpy as np

TREE_COUNT = 12
LEAF_SIZE = 512
NEIGHBOR_COUNT = 8


def find_nearest_neighbors(
    vectors: np.ndarray,
    group_ids: np.ndarray,
    compute_similarity: Callable[[np.ndarray], np.ndarray],
    extra_partitions: Iterable[np.ndarray] = (),
) -> np.ndarray:
    """Find each vector's most similar vectors outside its own group.

    The search is exact for at most `LEAF_SIZE` vectors. Above that it is approximate, and recall
    rises with similarity. The result is deterministic.

    Args:
        vectors: Shape [vector_count, dimension].
        group_ids: Shape [vector_count]. Vectors with equal ids are never neighbors.
        compute_similarity: Maps [n, dimension] vectors to their [n, n] similarity matrix.
        extra_partitions: Index arrays. Each is searched as one additional tree.

    Returns:
        Indices of shape [vector_count, NEIGHBOR_COUNT], most similar first, padded with -1.
    """
    rng = np.random.default_rng(0)
    neighbors = np.full((len(vectors), NEIGHBOR_COUNT), -1)
    neighbor_scores = np.full(neighbors.shape, -np.inf)
    stack = [np.arange(len(vectors))]
    if len(vectors) > LEAF_SIZE:
        stack = [*stack * TREE_COUNT, *filter(lambda indices: len(indices) > 1, extra_partitions)]
    while stack:
        if len(indices := stack.pop()) > LEAF_SIZE:
            # Split at the median of the projection onto the difference of two random vectors.
            first, second = vectors[rng.choice(indices, 2, replace=False)]
            chunks = np.array_split(indices, len(indices) // LEAF_SIZE)  # avoids one large copy
            projections = np.concatenate([vectors[chunk] @ (first - second) for chunk in chunks])
            stack += np.array_split(indices[np.argsort(projections)], 2)
            continue
        excluded_mask = group_ids[indices, None] == group_ids[indices]
        for known_neighbors in neighbors[indices].T:
            excluded_mask |= known_neighbors[:, None] == indices
        leaf_scores = np.where(excluded_mask, -np.inf, compute_similarity(vectors[indices]))
        scores = np.hstack([neighbor_scores[indices], leaf_scores])
        candidates = np.hstack([neighbors[indices], np.where(excluded_mask, -1, indices)])
        for rank in range(NEIGHBOR_COUNT):
            best = np.arange(len(indices)), scores.argmax(1)
            neighbors[indices, rank] = candidates[best]
            neighbor_scores[indices, rank] = scores[best]
            candidates[best], scores[best] = -1, -np.inf
    return neighbors
