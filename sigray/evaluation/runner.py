"""`sigray evaluate`: run the same trials on labeled data with one or more models.

The field names of the classes in this module are keys of `evaluation.json`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sigray.corpora.conditions import validate_conditions
from sigray.corpora.pages import LabeledPage, discover_pages
from sigray.corpora.samples import Sample, discover_samples
from sigray.corpora.splits import Split
from sigray.corpora.summary import NO_SAMPLES_MESSAGE, describe_unlabeled_images
from sigray.errors import UsageError
from sigray.evaluation import overlap, verification
from sigray.evaluation.detection import DetectionMetrics, detect_pages, evaluate_detections
from sigray.evaluation.execution import ExecutionOptions
from sigray.evaluation.leakage import TraitLeakage, check_leakage
from sigray.evaluation.outcomes import OperatingPoint, compute_operating_points
from sigray.evaluation.protocols import ProtocolResult, ProtocolRunner
from sigray.evaluation.sampling import DEFAULT_LIMITS, SampleLimits, subsample_per_writer
from sigray.evaluation.trials import (
    DuplicateReport,
    describe_unusable_references,
    measure_distances,
)
from sigray.io.storage import StoragePath
from sigray.model import Model
from sigray.verification.calibration import TargetErrorRates
from sigray.verifier import Verifier


@dataclass(frozen=True)
class EvaluationProtocol:
    """What to evaluate. Invalid values raise `UsageError`."""

    role: Split | None = None
    """The split to evaluate. If None, all writers and pages that no model has seen."""
    conditions: Sequence[str] = ("scanned",)
    references: Sequence[int] = verification.DEFAULT_REFERENCE_COUNTS
    keep_duplicates: bool = False
    beta: float = 1
    """F-beta's weight on recall."""
    papers: Sequence[str] = ()
    """The names of published protocols to run in addition."""
    limits: SampleLimits = DEFAULT_LIMITS

    def __post_init__(self) -> None:
        validate_conditions(self.conditions)
        if (min_count := min(self.references)) < 1:
            raise UsageError(f"The number of references must be 1 or more, got {min_count}.")
        if not 0.01 <= self.beta <= 100:
            raise UsageError(f"The beta of F-beta must be from 0.01 to 100, got {self.beta}.")


@dataclass(frozen=True)
class ModelEvaluation:
    """The metrics of one model."""

    name: str
    id: str
    rates: TargetErrorRates
    recipes: dict[str, dict[str, Any]]
    """The settings of each recipe that produced a part of the model."""
    exposure: list[overlap.TrainingOverlap]
    verification: list[verification.VerificationMetrics]
    operating_points: list[OperatingPoint]
    detection: list[DetectionMetrics]
    papers: dict[str, list[ProtocolResult]]
    """The results of each published protocol."""


@dataclass(frozen=True)
class Evaluation:
    """The output of `run_evaluation`."""

    protocol: EvaluationProtocol
    left_out: int
    """The number of files excluded because a model was trained or calibrated on them."""
    skipped: str
    """A description of the unlabeled images, or "" if there are none."""
    duplicates: DuplicateReport
    unusable_references: list[str]
    """The paths of the genuine images that were questioned, but not used as references."""
    leaks: list[TraitLeakage]
    models: list[ModelEvaluation]
    trial_sets: dict[str, list[verification.TrialSet]]
    """The scores, by model name. They are used for plots, and are not written to JSON."""

    @property
    def operating_points(self) -> dict[str, list[OperatingPoint]]:
        """Each model's operating points, by model name."""
        return {model.name: model.operating_points for model in self.models}


def run_evaluation(
    sources: Sequence[StoragePath],
    verifiers: Mapping[str, Verifier],
    protocol: EvaluationProtocol,
    execution: ExecutionOptions,
) -> Evaluation:
    """Evaluate each verifier on the signatures and pages in `sources`.

    Args:
        sources: Corpus directories or label tables.
        verifiers: The models with their target rates, by display name.
        protocol: What to evaluate.
        execution: Ray and progress options.

    Raises:
        UsageError: `protocol` is invalid for these models, or selects no usable data.
    """
    models = [verifier.model for verifier in verifiers.values()]
    protocol_runner = ProtocolRunner(protocol.papers, models)
    for model in models:
        model.validate_files()
    (samples, unlabeled_paths), pages = discover_samples(sources), discover_pages(sources)
    skipped = describe_unlabeled_images(unlabeled_paths, pages)
    items, excluded_count = _select_items([*samples, *pages], protocol.role, models)
    samples = [item for item in items if isinstance(item, Sample)]
    samples = subsample_per_writer(samples, protocol.limits.samples)
    pages = [item for item in items if isinstance(item, LabeledPage)]
    conditions = validate_conditions(protocol.conditions)

    on_encoded = protocol_runner.evaluate_corpus if protocol.papers else None
    with execution.start_execution(
        len(samples), len(pages), len(models), conditions
    ) as on_progress:
        measurement = measure_distances(
            samples,
            models,
            conditions,
            protocol.keep_duplicates,
            on_progress,
            on_encoded,
            protocol.limits,
        )
        page_results = detect_pages(pages, models, on_progress)

    counts, results, trial_sets = sorted(set(protocol.references)), [], {}
    for index, (name, verifier) in enumerate(verifiers.items()):
        manifest, rates = verifier.model.manifest, verifier.rates
        distances, calibration = measurement.distances[index], verifier.matcher.calibration
        trial_sets[name] = [*verification.build_trial_sets(distances, calibration, rates, counts)]
        result = ModelEvaluation(
            name=name,
            id=verifier.model_id,
            rates=rates,
            recipes={recipe: record.settings for recipe, record in manifest.recipes.items()},
            exposure=overlap.compute_training_overlap(manifest, items),
            verification=[
                verification.compute_metrics(trial_set, rates, protocol.beta)
                for trial_set in trial_sets[name]
            ],
            operating_points=compute_operating_points(trial_sets[name], rates),
            detection=list(evaluate_detections(page_results[index], manifest.least_confidence)),
            papers=protocol_runner.results[index],
        )
        results.append(result)
    duplicates = measurement.duplicates
    if not pages and not any(trial_sets.values()):
        raise UsageError(
            f"No writer has the {counts[0] + 1} distinct genuine signatures that a trial needs. "
            f"{duplicates.describe_conflicts()} "
            f"{describe_unusable_references(measurement.unusable_references)}".strip()
        )
    leaks = list(check_leakage(measurement.traits))
    return Evaluation(
        protocol,
        excluded_count,
        skipped,
        duplicates,
        sorted(measurement.unusable_references),
        leaks,
        results,
        trial_sets,
    )


def _select_items(
    items: list[Sample | LabeledPage], split: Split | None, models: Sequence[Model]
) -> tuple[list[Sample | LabeledPage], int]:
    """Return the items to evaluate, and how many were excluded because a model has seen them."""
    if not items:
        raise UsageError(NO_SAMPLES_MESSAGE)
    if not (items := [item for item in items if split in (None, item.split)]):
        raise UsageError(f"No writer or page has the role {split}.")
    if split in (Split.TRAIN, Split.VALIDATION):
        return items, 0
    getters = overlap.get_training_keys, overlap.get_tuning_keys
    seen_keys = {
        key for model in models for get_keys in getters for key in get_keys(model.manifest)
    }
    if not (unseen := [item for item in items if overlap.get_item_key(item) not in seen_keys]):
        raise UsageError(
            "A model was trained or calibrated on all of these writers and pages. Use other data, "
            "or select the role train or validation to get biased metrics."
        )
    return unseen, len(items) - len(unseen)
