"""Scores and verdicts of trials, computed from distances with the production pipeline's rules.

A trial is one questioned image against one set of references. Its outcome equals that of
`Verifier.compare`, except that copies of references and images pasted into PDFs are not detected.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sigray.evaluation.encoding import create_rng
from sigray.evaluation.trials import CandidateDistances, WriterDistances
from sigray.results import Verdict
from sigray.verification.calibration import (
    ScoreCalibration,
    ScoreClasses,
    TargetErrorRates,
    classify_scores,
)
from sigray.verification.matcher import Comparison
from sigray.verification.rules import decide_verdicts
from sigray.verification.scoring import compute_mean_pairwise_distance, fuse_distances
from sigray.verification.selection import select_candidates

REFERENCE_SET_COUNT = 20
"""The number of random reference sets per writer, if a set has more than one reference."""
DEFAULT_RATES = TargetErrorRates()
UNCALIBRATED = ScoreCalibration(
    slope=1, intercept=0, spread_cap=0, skilled={}, random={}, genuine={}
)
"""A calibration without thresholds, with which the pipeline rejects no candidate."""


@dataclass(frozen=True, eq=False)
class Trials:
    """One writer's trials of one kind. Each array is [set_count, image_count, max_signatures]."""

    signature_scores: np.ndarray
    """The ascending scores of the signatures that the pipeline reports, padded with infinity."""
    is_legible: np.ndarray
    is_uncertain: np.ndarray

    @cached_property
    def scores(self) -> np.ndarray:
        """[set_count, image_count]: each trial's lowest score, or infinity if it is not judged.

        A trial is not judged if its best signature is missing or illegible.
        """
        return np.where(self.is_legible[..., 0], self.signature_scores[..., 0], np.inf)

    def classify(self, calibration: ScoreCalibration, rates: TargetErrorRates) -> ScoreClasses:
        """Return the masks of the trials that are `genuine`, and `suspect` or not judged."""
        thresholds = (
            calibration.get_accept_threshold(rates),
            calibration.get_reject_threshold(rates),
        )
        accepted, rejected = classify_scores(self.scores, *thresholds)
        # Several signatures and uncertain marks are subject to rules that are not vectorized.
        has_several = np.isfinite(self.signature_scores[..., 1:]).any(-1)
        needs_rules = (has_several | self.is_uncertain[..., 0]) & np.isfinite(self.scores)
        for trial in zip(*np.nonzero(needs_rules), strict=True):
            signatures = zip(
                self.signature_scores[trial],
                self.is_legible[trial],
                self.is_uncertain[trial],
                strict=True,
            )
            comparisons = [
                Comparison(
                    None,
                    score,
                    calibration,
                    is_legible,
                    signature_index=index,
                    is_uncertain=is_uncertain,
                )
                for index, (score, is_legible, is_uncertain) in enumerate(signatures)
                if score < np.inf
            ]
            verdict = decide_verdicts([comparisons], [rates])[0].verdict
            accepted[trial], rejected[trial] = (
                verdict is Verdict.GENUINE,
                verdict is Verdict.SUSPECT,
            )
        return ScoreClasses(accepted, rejected)


@dataclass(frozen=True, eq=False)
class WriterTrials:
    """All trials of one writer, for one condition and number of references."""

    corpus: str
    writer: str
    genuine: Trials
    skilled: Trials
    random: Trials


def sample_references(
    writer: WriterDistances, reference_count: int
) -> tuple[np.ndarray, list[float]]:
    """Sample reference sets that leave at least one genuine signature to be questioned.

    With one reference, each usable genuine signature is used once. Larger sets are seeded by the
    writer. An unusable signature is never a reference, but it is still questioned.

    Returns:
        The indices of the references, [set_count, reference_count], and each set's spread.
    """
    is_usable = writer.is_usable
    reference_sets = np.flatnonzero(is_usable)[:, None]
    if reference_count > 1:
        rng = create_rng(writer.corpus, writer.writer)
        set_count = REFERENCE_SET_COUNT if has_trials(writer, reference_count) else 0
        permutations = [rng.permutation(len(is_usable)) for _ in range(set_count)]
        reference_sets = np.array([p[is_usable[p]][:reference_count] for p in permutations])
    matrices = (writer.references[np.ix_(indices, indices)] for indices in reference_sets)
    return reference_sets, list(map(compute_mean_pairwise_distance, matrices))


def has_trials(writer: WriterDistances, reference_count: int) -> bool:
    """Return whether a writer has `reference_count` usable references and one more signature."""
    return bool(writer.is_usable.sum() >= reference_count < len(writer.references))


def score_writers(
    writers: Sequence[WriterDistances],
    reference_count: int,
    calibration: ScoreCalibration = UNCALIBRATED,
    rates: TargetErrorRates = DEFAULT_RATES,
) -> list[WriterTrials]:
    """Score the trials of each writer for whom `has_trials` is true.

    `calibration` and `rates` give the spread cap, and the reject threshold by which the pipeline
    selects rotations and groupings.
    """
    return [
        _score_writer(writer, reference_count, calibration, rates)
        for writer in writers
        if has_trials(writer, reference_count)
    ]


def _score_writer(
    writer: WriterDistances,
    reference_count: int,
    calibration: ScoreCalibration,
    rates: TargetErrorRates,
) -> WriterTrials:
    reference_sets, spreads = sample_references(writer, reference_count)

    def score_images(candidates: CandidateDistances) -> Trials:
        scores = [
            fuse_distances(candidates.distances[:, indices], spread, calibration.spread_cap)
            for indices, spread in zip(reference_sets, spreads, strict=True)
        ]
        reject_threshold = calibration.get_reject_threshold(rates)
        return _select_signatures(candidates, np.column_stack(scores), reject_threshold)

    genuine, skilled, random = map(score_images, (writer.genuine, writer.skilled, writer.random))
    # A genuine signature is not questioned in the sets in which it is a reference.
    indices = writer.questioned_indices or range(len(writer.references))
    is_questioned = (reference_sets[:, :, None] != np.array(indices)).all(1)
    # If only some signatures are questioned, the sets differ in size and form one flat row.
    row_count = len(reference_sets) if len(indices) == len(writer.references) else 1
    shape = row_count, is_questioned.sum() // row_count, genuine.is_legible.shape[-1]
    arrays = genuine.signature_scores, genuine.is_legible, genuine.is_uncertain
    genuine = Trials(*(array[is_questioned].reshape(shape) for array in arrays))
    return WriterTrials(writer.corpus, writer.writer, genuine, skilled, random)


def _select_signatures(
    candidates: CandidateDistances, scores: np.ndarray, reject_threshold: float
) -> Trials:
    """Apply the pipeline's selection rules to `scores`, [candidate_count, set_count]."""
    candidate_counts = np.diff(candidates.offsets)
    shape = candidate_counts.max(initial=1), len(candidates.layouts), scores.shape[1]
    selected_scores = np.full(shape, np.inf)
    is_legible, is_uncertain = np.zeros((2, *shape), bool)
    # The margin of an infinite score is irrelevant, but must not be NaN.
    margins = np.where(np.isinf(scores), 0, scores) - reject_threshold
    # Most images have the same layout, so they are processed together.
    indices_by_layout = defaultdict(list)
    for index, layout in enumerate(candidates.layouts):
        indices_by_layout[*layout.groups, *layout.rotation_indices].append(index)
    for indices in indices_by_layout.values():
        count = candidate_counts[indices[0]]
        rows = np.arange(count)[:, None] + candidates.offsets[indices]
        is_selected = select_candidates(candidates.layouts[indices[0]], margins[rows])
        selected_scores[:count, indices] = np.where(is_selected, scores[rows], np.inf)
        is_legible[:count, indices] = candidates.is_legible[rows, None]
        is_uncertain[:count, indices] = candidates.is_uncertain[rows, None]
    order = selected_scores.argsort(0)[: np.isfinite(selected_scores).sum(0).max(initial=1)]
    return Trials(
        *(
            np.take_along_axis(array, order, 0).T
            for array in (selected_scores, is_legible, is_uncertain)
        )
    )
