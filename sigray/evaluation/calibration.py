"""`sigray calibrate`: copy a model, with thresholds fitted to other labeled signatures."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from sigray.corpora.conditions import PAGE_CONDITIONS, validate_conditions
from sigray.corpora.pages import discover_pages
from sigray.corpora.samples import discover_samples, index_by_writer
from sigray.corpora.splits import Split
from sigray.corpora.summary import NO_SAMPLES_MESSAGE, describe_unlabeled_images
from sigray.errors import UsageError
from sigray.evaluation import sufficiency
from sigray.evaluation.execution import ExecutionOptions
from sigray.evaluation.outcomes import OperatingPoint, compute_operating_points
from sigray.evaluation.overlap import get_item_key, get_training_keys, group_names_by_corpus
from sigray.evaluation.sampling import CALIBRATION_LIMITS, SampleLimits, subsample_per_writer
from sigray.evaluation.scoring import has_trials, score_writers
from sigray.evaluation.thresholds import fit_calibration
from sigray.evaluation.trials import describe_unusable_references, measure_distances
from sigray.evaluation.verification import (
    DEFAULT_REFERENCE_COUNTS,
    VerificationMetrics,
    build_trial_sets,
    evaluate_distances,
)
from sigray.io.storage import StoragePath, copy_directory, require_new_directory
from sigray.model.bundle import CALIBRATION_FILE, Model
from sigray.model.manifest import TrainingRecord, write_manifest
from sigray.verification.calibration import Calibration, TargetErrorRates, read_calibration

RECIPE_NAME = "calibration"
"""The key of the calibration's record in the manifest's `recipes`."""
EXCLUDED_WRITERS_MESSAGE = (
    "Writers excluded because the model was trained on them or their role is test "
    "(see writers.csv): {}."
)


@dataclass(frozen=True)
class CalibrationSummary:
    """The outcome of `recalibrate_model`. The field names are JSON keys."""

    writers: int
    left_out: int
    """The number of writers that the model was trained on or that are in the test split."""
    figures: list[VerificationMetrics]
    """The metrics on the calibration data, under the first condition."""
    warnings: list[str]
    before: list[OperatingPoint]
    """The outcomes of the original calibration under the first condition, if the model has one."""
    after: list[OperatingPoint]


def recalibrate_model(
    sources: Sequence[StoragePath],
    output_directory: StoragePath,
    model: Model,
    rates: TargetErrorRates,
    conditions: Sequence[str],
    execution: ExecutionOptions,
    limits: SampleLimits = CALIBRATION_LIMITS,
) -> CalibrationSummary:
    """Write a copy of `model` that is calibrated on the signatures in `sources`.

    Args:
        sources: Corpus directories or label tables.
        output_directory: The new model directory, which must not exist.
        model: The model to copy.
        rates: The error rates that the data must be sufficient for.
        conditions: The conditions under which the thresholds must meet their rates.
        execution: Ray and progress options.
        limits: The limits on each writer's images.

    Raises:
        UsageError: An argument is invalid or the data is insufficient. Nothing is written.
    """
    conditions = sorted(validate_conditions(conditions), key=PAGE_CONDITIONS.__contains__)
    if conditions[0] in PAGE_CONDITIONS:  # The first condition must question every image.
        limits = replace(limits, page_samples=None)
    require_new_directory(output_directory)
    model.validate_files()
    original = read_calibration(model) if CALIBRATION_FILE in model.manifest.files else None
    all_samples, unlabeled_paths = discover_samples(sources)
    if not all_samples:
        raise UsageError(NO_SAMPLES_MESSAGE)
    training_keys = get_training_keys(model.manifest)
    samples = [
        sample
        for sample in all_samples
        if sample.split is not Split.TEST and get_item_key(sample) not in training_keys
    ]
    samples = subsample_per_writer(samples, limits.samples)
    counts = [(len(genuine), len(forged)) for genuine, forged in index_by_writer(samples)]
    excluded_count = len(index_by_writer(all_samples)) - len(counts)
    notes = [EXCLUDED_WRITERS_MESSAGE.format(excluded_count)] if excluded_count else []
    if skipped := describe_unlabeled_images(unlabeled_paths, discover_pages(sources)):
        notes.append(f"{skipped}.")
    sufficiency.check_sample_counts(counts, rates, notes)

    with execution.start_execution(len(samples), 0, 1, conditions) as on_progress:
        measurement = measure_distances(
            samples, [model], conditions, on_progress=on_progress, limits=limits
        )
    writers = [
        writer for writer in measurement.distances[0][conditions[0]] if has_trials(writer, 1)
    ]
    counts = [
        (_count_usable_rows(writer.references), _count_usable_rows(trials.skilled.scores.T))
        for writer, trials in zip(writers, score_writers(writers, 1), strict=True)
    ]
    notes.append("Duplicates, and images without a legible signature, are not counted.")
    sufficiency.check_sample_counts(counts, rates, notes)
    calibration = fit_calibration(measurement.distances[0], rates)
    has_forgeries = any(writer.skilled.layouts for writer in writers)
    sufficiency.check_calibration(calibration, rates, has_forgeries)

    settings, tuned_on = {"conditions": conditions, **asdict(rates)}, group_names_by_corpus(samples)
    record = TrainingRecord(settings=settings, trained_on={}, tuned_on=tuned_on, figures={})
    _write_model(model, calibration, record, output_directory)
    warnings = list(sufficiency.describe_limitations(calibration, rates, has_forgeries))
    if skipped:
        warnings.append(skipped)
    if unusable := describe_unusable_references(measurement.unusable_references):
        warnings.append(unusable)
    if conflicts := measurement.duplicates.describe_conflicts():
        warnings.append(f"{conflicts} They were excluded.")
    reference_counts = [count for count in DEFAULT_REFERENCE_COUNTS if count in calibration.scales]
    distances = {conditions[0]: writers}
    metrics = evaluate_distances(distances, calibration, rates, reference_counts)
    before, after = (
        compute_operating_points(build_trial_sets(distances, item, rates, reference_counts), rates)
        if item
        else []
        for item in (original, calibration)
    )
    return CalibrationSummary(len(writers), excluded_count, metrics, warnings, before, after)


def write_calibration(directory: Path, calibration: Calibration) -> None:
    """Write `calibration.json` in a model directory."""
    (directory / CALIBRATION_FILE).write_text(calibration.model_dump_json(indent=1) + "\n")


def _count_usable_rows(distances: np.ndarray) -> int:
    return int(np.isfinite(distances).any(1).sum())


def _write_model(
    model: Model, calibration: Calibration, record: TrainingRecord, output_directory: StoragePath
) -> None:
    with tempfile.TemporaryDirectory(prefix="sigray-") as temporary_directory:
        (directory := Path(temporary_directory, "model")).mkdir()
        for name in model.manifest.files:
            (directory / Path(name).name).write_bytes(model.read_file(name))
        write_calibration(directory, calibration)
        recipes = model.manifest.recipes | {RECIPE_NAME: record}
        write_manifest(directory, model.manifest, recipes=recipes)
        copy_directory(directory, output_directory)
