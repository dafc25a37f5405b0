"""Distances between the signatures that the verification protocol compares.

Each writer's genuine signatures serve as references. The questioned signatures are of three
kinds: the writer's other `genuine` signatures, `skilled` forgeries of them, and `random`
forgeries, which are genuine signatures of other writers.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress, pairwise, starmap
from typing import NamedTuple

import numpy as np

from sigray.corpora.conditions import (
    PAGE_CONDITIONS,
    add_reference_conditions,
    get_reference_condition,
)
from sigray.corpora.duplicates import DuplicateKind, find_duplicates
from sigray.corpora.samples import Sample, index_by_writer
from sigray.evaluation.encoding import EncodedSample, create_rng, encode_samples
from sigray.evaluation.execution import ProgressCallback
from sigray.evaluation.leakage import Traits
from sigray.evaluation.sampling import DEFAULT_LIMITS, SampleLimits, subsample_per_writer
from sigray.model import Model
from sigray.runtime.parallel import parallel_map
from sigray.verification.selection import CandidateLayout

TRIAL_KINDS = ("genuine", "skilled", "random")
PAIRS_PER_SCORER_CALL = 64
"""Smaller batches have more overhead per pair, and larger ones exceed the processor's cache."""
SCREENING_REFERENCE_COUNT = 2


@dataclass(frozen=True, eq=False)
class CandidateDistances:
    """Distances from the candidates of several questioned images to one writer's references."""

    distances: np.ndarray
    """[candidate_count, genuine_count]. A column is infinite if its reference is unusable."""
    is_legible: np.ndarray
    """[candidate_count]"""
    is_uncertain: np.ndarray
    """[candidate_count]"""
    offsets: np.ndarray
    """[image_count + 1]. The candidates of image i are the rows `offsets[i]:offsets[i + 1]`."""
    layouts: Sequence[CandidateLayout]
    """[image_count]"""


@dataclass(frozen=True, eq=False)
class WriterDistances:
    """All distances that the trials of one writer need, for any choice of references."""

    corpus: str
    writer: str
    references: np.ndarray
    """[genuine_count, genuine_count]. Infinite where either reference is unusable."""
    genuine: CandidateDistances
    skilled: CandidateDistances
    random: CandidateDistances
    questioned_indices: Sequence[int] | None = None
    """The index in `references` of each image in `genuine`. None means all of them, in order."""

    @property
    def is_usable(self) -> np.ndarray:
        """[genuine_count]: whether each genuine signature can serve as a reference."""
        return np.asarray(np.isfinite(self.references.diagonal()))


@dataclass
class DuplicateReport:
    """The pixel-identical images in the data. The field names are JSON keys."""

    repeats: int = 0
    """The number of images that repeat an earlier image with the same label."""
    disputed: list[tuple[str, str]] = field(default_factory=list)
    """The path of each image that also occurs with another label, and the path of that image."""

    def describe_conflicts(self) -> str:
        """Return a sentence about the label conflicts, or "" if there are none."""
        if not self.disputed:
            return ""
        return (
            "Images that are pixel-identical to one with another writer or label: "
            f"{len(self.disputed)}, such as {' and '.join(self.disputed[0])}."
        )


@dataclass(frozen=True, eq=False)
class Measurement:
    """The output of `measure_distances`."""

    distances: list[dict[str, list[WriterDistances]]]
    """By model, then by condition, then by writer."""
    traits: dict[Sample, Traits] = field(default_factory=dict)
    duplicates: DuplicateReport = field(default_factory=DuplicateReport)
    unusable_references: set[str] = field(default_factory=set)
    """The paths of the genuine images that some model cannot use as a reference."""


def describe_unusable_references(paths: Collection[str]) -> str:
    """Return a sentence that names the first few of `paths`, or "" if there are none."""
    if not paths:
        return ""
    return (
        f"Genuine images that were not used as references, because no legible signature was found "
        f"in them: {len(paths)}, such as {', '.join(sorted(paths)[:3])}."
    )


def measure_distances(
    samples: Sequence[Sample],
    models: Sequence[Model],
    conditions: Sequence[str],
    keep_duplicates: bool = False,
    on_progress: ProgressCallback = lambda: None,
    on_corpus_encoded: Callable[[Sequence[EncodedSample]], None] | None = None,
    limits: SampleLimits = DEFAULT_LIMITS,
) -> Measurement:
    """Compute the distances of the same trials for each model, on Ray if it is running.

    Writers with fewer than two genuine signatures have no trials. Only the features of one corpus
    are in memory at a time. The models need no calibration.

    Args:
        samples: The labeled signatures, of any number of corpora.
        models: The models.
        conditions: The conditions to apply to the questioned images.
        keep_duplicates: Whether pixel-identical images take part in trials.
        on_progress: Called for each encoded sample.
        on_corpus_encoded: Called with all samples of each corpus, including duplicates, which are
            then also encoded under the condition `scanned`.
        limits: The limits on pages and impostors. The caller applies `limits.samples`.
    """
    measurement = Measurement([{condition: [] for condition in conditions} for _ in models])
    encoded_conditions = add_reference_conditions(
        [*conditions, "scanned"] if on_corpus_encoded else conditions
    )
    crop_conditions = [name for name in encoded_conditions if name not in PAGE_CONDITIONS]
    encode_duplicates = keep_duplicates or on_corpus_encoded is not None
    for corpus in dict.fromkeys(sample.corpus for sample in samples):
        subset = [sample for sample in samples if sample.corpus == corpus]
        page_samples = set(subsample_per_writer(subset, limits.page_samples))
        conditions_by_sample = {
            sample: encoded_conditions if sample in page_samples else crop_conditions
            for sample in subset
        }
        encoded = [*encode_samples(conditions_by_sample, models, encode_duplicates, on_progress)]
        if on_corpus_encoded:
            on_corpus_encoded(encoded)
        duplicates = _record_duplicates(encoded, measurement.duplicates)
        encoded = [item for item in encoded if keep_duplicates or item.sample not in duplicates]
        measurement.traits.update((item.sample, item.traits) for item in encoded)
        for model_index, model in enumerate(models):
            for condition, writers in measurement.distances[model_index].items():
                reference_condition = get_reference_condition(condition)
                tables = {
                    name: _FeatureTable(encoded, name, model_index)
                    for name in {condition, reference_condition}
                }
                questioned, references = tables[condition], tables[reference_condition]
                plans = list(_plan_trials(encoded, condition, limits.impostors))
                writers += parallel_map(_measure_writer, plans, (model, questioned, references))
                measurement.unusable_references.update(
                    str(encoded[index].sample.path)
                    for plan in plans
                    for index in plan.references
                    if index not in references.reference_rows
                )
    return measurement


def _record_duplicates(encoded: Sequence[EncodedSample], report: DuplicateReport) -> set[Sample]:
    """Add the duplicates in one corpus to `report`, and return them."""
    digests, duplicates = {item.sample: item.digest for item in encoded}, set()
    for sample, kind, identical_sample in find_duplicates(digests, protect_held_out=False):
        duplicates.add(sample)
        if kind is DuplicateKind.REPEAT:
            report.repeats += 1
        else:
            report.disputed.append((str(sample.path), str(identical_sample.path)))
    return duplicates


class _TrialPlan(NamedTuple):
    """The images of one writer's trials, as indices into a corpus's samples."""

    corpus: str
    writer: str
    references: list[int]
    genuine: list[int]
    skilled: list[int]
    random: list[int]


def _plan_trials(
    encoded: Sequence[EncodedSample], condition: str, impostor_count: int
) -> Iterator[_TrialPlan]:
    """Yield each writer's plan, in which only images encoded under `condition` are questioned."""

    def select_questioned(indices: Sequence[int]) -> list[int]:
        return [index for index in indices if condition in encoded[index].images]

    samples = [item.sample for item in encoded]
    all_genuine = select_questioned([i for i, sample in enumerate(samples) if sample.is_genuine])
    for references, forged in index_by_writer(samples):
        if len(references) > 1 and (genuine := select_questioned(references)):
            sample, others = samples[references[0]], np.setdiff1d(all_genuine, references)
            impostors = create_rng(sample.writer).permutation(others)[:impostor_count].tolist()
            skilled = select_questioned(forged)
            yield _TrialPlan(sample.corpus, sample.writer, references, genuine, skilled, impostors)


class _FeatureTable:
    """The features of a corpus's candidates in one array, which Ray workers share in memory."""

    def __init__(self, encoded: Sequence[EncodedSample], condition: str, model_index: int) -> None:
        images = {
            index: item.images[condition][model_index]
            for index, item in enumerate(encoded)
            if condition in item.images
        }
        self.features = np.array([row for image in images.values() for row in image.features])
        self.is_legible = np.array(
            [flag for image in images.values() for flag in image.is_legible], bool
        )
        self.is_uncertain = np.array(
            [flag for image in images.values() for flag in image.is_uncertain], bool
        )
        self.layouts = {index: image.layout for index, image in images.items()}
        offsets = accumulate((len(image.features) for image in images.values()), initial=0)
        self.rows = dict(zip(images, starmap(range, pairwise(offsets)), strict=True))
        self.reference_rows = {
            index: self.rows[index][image.reference_index]
            for index, image in images.items()
            if image.reference_index is not None
        }


def _measure_writer(
    plan: _TrialPlan, shared: tuple[Model, _FeatureTable, _FeatureTable]
) -> WriterDistances:
    model, questioned, references = shared
    usable = np.array([index in references.reference_rows for index in plan.references])
    reference_rows = [references.reference_rows[i] for i in compress(plan.references, usable)]
    reference_features = references.features[reference_rows]

    def measure_images(indices: list[int], is_screened: bool = False) -> CandidateDistances:
        row_ranges = [questioned.rows[index] for index in indices]
        rows = [row for row_range in row_ranges for row in row_range]
        layouts = [questioned.layouts[index] for index in indices]
        is_optional = np.array(
            [is_screened and index > 0 for layout in layouts for index in layout.rotation_indices],
            bool,
        )
        distances = np.full((len(rows), len(usable)), np.inf)
        distances[:, usable] = _compute_screened_distances(
            model, questioned.features[rows], reference_features, is_optional
        )
        offsets = np.cumsum([0, *map(len, row_ranges)])
        flags = questioned.is_legible[rows], questioned.is_uncertain[rows]
        return CandidateDistances(distances, *flags, offsets, layouts)

    reference_distances = np.full((len(usable),) * 2, np.inf)
    reference_distances[np.ix_(usable, usable)] = _compute_distance_matrix(
        model, reference_features, reference_features
    )
    return WriterDistances(
        plan.corpus,
        plan.writer,
        reference_distances,
        genuine=measure_images(plan.genuine),
        skilled=measure_images(plan.skilled),
        random=measure_images(plan.random, is_screened=True),
        questioned_indices=list(map(plan.references.index, plan.genuine)),
    )


def _compute_screened_distances(
    model: Model, questioned: np.ndarray, references: np.ndarray, is_optional: np.ndarray
) -> np.ndarray:
    """Return `_compute_distance_matrix`, with estimates for optional rows that are far.

    The pipeline reports a retried rotation only if it is not rejected. An optional row is far if
    its mean distance to the first `SCREENING_REFERENCE_COUNT` references exceeds the median of the
    other rows, which for impostors is a rejection. That mean stands in for its other distances.
    """
    if len(references) <= SCREENING_REFERENCE_COUNT or is_optional.all() or not is_optional.any():
        return _compute_distance_matrix(model, questioned, references)
    first, remaining = np.split(references, [SCREENING_REFERENCE_COUNT])
    screening_distances = _compute_distance_matrix(model, questioned, first)
    means = screening_distances.mean(1)
    is_needed = ~is_optional | (means <= np.median(means[~is_optional]))
    distances = np.repeat(means[:, None], len(remaining), 1)
    distances[is_needed] = _compute_distance_matrix(model, questioned[is_needed], remaining)
    return np.hstack([screening_distances, distances])


def _compute_distance_matrix(
    model: Model, questioned: np.ndarray, references: np.ndarray
) -> np.ndarray:
    """Return the distances between stacked features, [questioned_count, reference_count]."""
    distances = np.empty((len(questioned), len(references)))
    if distances.size:
        batch_size = max(PAIRS_PER_SCORER_CALL // len(references), 1)
        for start in range(0, len(questioned), batch_size):
            rows = slice(start, start + batch_size)
            distances[rows] = model.run_graph("scorer", questioned[rows], references)
    return distances
