"""Detection of copied signatures by aligning their thumbnails.

A smooth warp maps a signature onto its copy. Two genuine signatures need a more uneven warp, and
still differ in stroke detail after it. The check uses only thumbnails, so it is the same for every
encoder.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sigray.imaging import InkMap
from sigray.verification.alignment import (
    AffineMatch,
    Alignment,
    blur_image,
    compute_derivative,
    find_affine_matches,
    iter_alignments,
    normalize_contrast,
)


class CopyFeatures(NamedTuple):
    """The evidence that two aligned thumbnails are copies. Each value is a logarithm.

    Attributes:
        mismatch: The difference in stroke detail that remains after the alignment.
        strain: How unevenly the alignment stretches the signature.
        complexity: The amount of corners and crossings. Simple shapes often align by chance.
    """

    mismatch: float
    strain: float
    complexity: float


# `benchmarks/copy_score.py` fits the weights, and prints the error rates for each threshold.
_SCORE_WEIGHTS, _SCORE_INTERCEPT = CopyFeatures(-6.5, -6.1, 4.6), -55.2
MIN_COPY_SCORE = 2.0
"""The threshold of `compute_copy_score` between a signature and a reference."""
MIN_BATCH_COPY_SCORE = 4.0
"""The threshold between the documents of a batch, where many more pairs can match by chance."""

_MIN_REVERSE_SCORE = -4.0  # Below this, aligning in the other direction almost never finds a copy.
_MIN_LEVEL_CORRELATIONS = 0.6, 0.77, 0.77  # the early exit after each level of the alignment
_MAX_CANDIDATE_COUNT = 3
_MAX_CORRELATION_GAP = 0.06  # from the best `AffineMatch.correlation`


def find_copy_source(
    thumbnail: InkMap, originals: Sequence[InkMap], min_score: float = MIN_COPY_SCORE
) -> int | None:
    """Return the index of the original that `thumbnail` is a copy of, or None.

    A copy may be rescaled, rotated, bent, cropped, traced or have strokes added. Only the original
    that matches best at low resolution is fully aligned, and `compute_copy_score` must reach
    `min_score` for it.
    """
    if not originals:
        return None
    index, match = select_candidate(thumbnail, originals)
    score = compute_copy_score(originals[index], thumbnail, match)
    return index if score >= min_score else None


def select_candidate(thumbnail: InkMap, originals: Sequence[InkMap]) -> tuple[int, AffineMatch]:
    """Return the index of the most likely source among one or more `originals`, and its match."""
    matches = find_affine_matches(originals, thumbnail)

    def compute_coarse_correlation(index: int) -> float:
        alignments = iter_alignments(originals[index], thumbnail, matches[index].transform)
        return _compute_detail_correlation(next(alignments))

    correlations = np.array([match.correlation for match in matches])
    candidates = [
        int(index)
        for index in np.argsort(-correlations)[:_MAX_CANDIDATE_COUNT]
        if correlations[index] >= correlations.max() - _MAX_CORRELATION_GAP
    ]
    best = max(candidates, key=compute_coarse_correlation) if len(candidates) > 1 else candidates[0]
    return best, matches[best]


def compute_copy_score(first: InkMap, second: InkMap, match: AffineMatch | None = None) -> float:
    """Return the log odds that one thumbnail is a copy of the other, or -inf if they do not align.

    Alignment tolerates strokes that are only in `second` better than those only in `first`, so a
    score that is near the thresholds is computed in both directions.

    Args:
        first: A thumbnail, [height, width].
        second: A thumbnail of the same shape.
        match: The result of `find_affine_matches([first], second)`, if it is already known.
    """
    score = _score_features(compute_copy_features(first, second, match))
    if _MIN_REVERSE_SCORE < score < MIN_BATCH_COPY_SCORE:
        return max(score, _score_features(compute_copy_features(second, first)))
    return score


def compute_copy_features(
    original: InkMap, questioned: InkMap, match: AffineMatch | None = None
) -> CopyFeatures | None:
    """Align `questioned` with `original`, and measure both along the strokes of `original`.

    Returns None if a thumbnail is blank, or as soon as one level of the alignment fails.
    """
    if not (original.any() and questioned.any()):
        return None
    match = match or find_affine_matches([original], questioned)[0]
    alignments = iter_alignments(original, questioned, match.transform)
    for alignment, min_correlation in zip(alignments, _MIN_LEVEL_CORRELATIONS, strict=True):
        if (correlation := _compute_detail_correlation(alignment)) < min_correlation:
            return None
    corner_strengths = cv2.cornerMinEigenVal(normalize_contrast(original, 0.8), 3)
    # The offsets are noise floors, which keep one perfect value from outweighing the others.
    return CopyFeatures(
        mismatch=math.log(1.003 - correlation),
        strain=math.log(0.01 + _compute_strain(alignment)),
        complexity=math.log(1 + np.sqrt(corner_strengths.clip(0)).sum()),
    )


def _score_features(features: CopyFeatures | None) -> float:
    return math.sumprod(features, _SCORE_WEIGHTS) + _SCORE_INTERCEPT if features else -math.inf


def _compute_detail_correlation(alignment: Alignment) -> float:
    """Return the median, along the strokes, of the local correlation of second derivatives.

    These encode each stroke's position and direction. A local correlation ignores the ink's tone,
    and the median ignores strokes that were added or removed.
    """
    first, second = map(_compute_second_derivatives, (alignment.original, alignment.warped))
    covariance, first_variance, second_variance = (
        _select_stroke_values(blur_image((left * right).sum(0), 2), alignment.original)
        for left, right in ((first, second), (first, first), (second, second))
    )
    return float(np.median(covariance / np.sqrt(first_variance * second_variance).clip(1e-12)))


def _compute_second_derivatives(ink: InkMap) -> np.ndarray:
    """Return the Hessian as [3, height, width], scaled so that its norm is rotation invariant."""
    blurred = blur_image(ink, 1.1)
    xx, yy, xy = (compute_derivative(blurred, *orders) for orders in ((2, 0), (0, 2), (1, 1)))
    return np.stack([xx, yy, math.sqrt(2) * xy])


def _compute_strain(alignment: Alignment) -> float:
    """Return the median absolute deviation of the local x and y scale along the strokes.

    Shear is left out, because it is what bending a copy mostly produces.
    """
    x_offsets, y_offsets = alignment.displacement
    scales = np.stack([compute_derivative(x_offsets, 1, 0), compute_derivative(y_offsets, 0, 1)])
    scales = _select_stroke_values(scales, alignment.original)
    return float(np.median(np.hypot(*(scales - np.median(scales, 1, keepdims=True)))))


def _select_stroke_values(values: np.ndarray, ink: InkMap) -> np.ndarray:
    return values[..., ink >= ink.max() / 4]
