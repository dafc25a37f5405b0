"""The recipe registry, and the run that turns corpora into a model registered in MLflow."""

import hashlib
import logging
import pkgutil
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sigray.corpora.pages import LabeledPage, discover_pages
from sigray.corpora.samples import Sample, discover_samples
from sigray.corpora.splits import Split
from sigray.corpora.summary import NO_SAMPLES_MESSAGE, describe_unlabeled_images
from sigray.errors import UsageError
from sigray.evaluation.overlap import ItemKey, get_item_key, get_training_keys
from sigray.io import storage
from sigray.io.storage import StoragePath, parse_storage_path
from sigray.model import SHIPPED_MODEL_DIRECTORY, Model
from sigray.runtime.cluster import open_ray_session
from sigray.runtime.config import create_private_directory, resolve_storage_location
from sigray.runtime.tracking import TRAINING_EXPERIMENT, start_run
from sigray.training.finalization import (
    check_validation_split,
    finalize_model,
    get_inherited_records,
)
from sigray.training.job import Job, ProgressCallback, Recipe
from sigray.training.run_logging import log_inputs, log_results
from sigray.training.scaling import allocate_workers, get_cluster_nodes
from sigray.training.settings import Settings
from sigray.training.trainer import LocalTrainer, Trainer

logger = logging.getLogger(__name__)

RECIPES = {
    "strokes": "sigray.training.strokes.recipe:STROKES",
    "detector": "sigray.training.detector.recipe:DETECTOR",
    "xception-triplet": "sigray.training.xception.recipe:XCEPTION_TRIPLET",
    "signet-stack": "sigray.training.signet.recipe:SIGNET_STACK",
}
"""Import paths by recipe name. A run imports only its own recipe and that recipe's libraries."""


@dataclass(frozen=True)
class RunOptions:
    """Where a run executes and where its model is stored, as opposed to the recipe's settings.

    Attributes:
        model_name: The name in the MLflow model registry. Defaults to the recipe's name.
        alias: The registry alias to point at the new version.
        output_directory: A new directory that receives a copy of the model.
        base_model: The location of the model that supplies the component which the recipe does not
            train. Defaults to the `init` setting, or else the default model.
        worker_count: 0 trains in this process, without Ray. See `allocate_workers` for the default.
        storage: The directory or S3 URI for preprocessed data and checkpoints.
    """

    model_name: str | None = None
    alias: str = "candidate"
    output_directory: StoragePath | None = None
    base_model: str | None = None
    worker_count: int | None = None
    storage: str | None = None


def load_recipe(name: str) -> Recipe[Any]:
    """Import and return the recipe `name`. Raises `UsageError` if it is not in `RECIPES`."""
    if name not in RECIPES:
        raise UsageError(f"Unknown recipe {name!r}. The recipes are {', '.join(RECIPES)}.")
    recipe: Recipe[Any] = pkgutil.resolve_name(RECIPES[name])
    return recipe


def train_model(
    recipe_name: str,
    corpora: Sequence[StoragePath],
    settings: Settings,
    options: RunOptions,
    report_progress: ProgressCallback = lambda title, completed, total: None,
) -> str:
    """Train, calibrate and register a model. Repeating an interrupted call resumes it.

    Args:
        recipe_name: A key of `RECIPES`.
        corpora: The directories or tables of labeled signatures and pages.
        settings: An instance of the recipe's `settings_class`.
        options: Where to run, and where to store the model.
        report_progress: Called as preprocessing and training advance.

    Returns:
        The URI of the registered model version, `models:/NAME/VERSION`.

    Raises:
        UsageError: An argument is invalid, or the corpora lack data that the recipe needs.
        ClusterError: The workers do not fit on the cluster, or failed repeatedly.
    """
    recipe, model_name = load_recipe(recipe_name), options.model_name or recipe_name
    _validate_options(options, model_name)
    initial_model = Model(settings.init) if settings.init else None
    if initial_model and recipe_name not in initial_model.manifest.recipes:
        raise UsageError(f"init={settings.init!r} was not trained by the recipe {recipe_name}.")
    base = initial_model if initial_model and not options.base_model else Model(options.base_model)
    base.validate_files()
    records = get_inherited_records(recipe, base)
    if initial_model:
        records[recipe_name] = initial_model.manifest.recipes[recipe_name]
    training_keys = get_training_keys(base.manifest.model_copy(update={"recipes": records}))
    samples, pages = _discover_data(corpora, training_keys)
    check_validation_split(recipe, samples)
    if base.directory == SHIPPED_MODEL_DIRECTORY:
        logger.info("The other components come from the shipped model, which is for research only.")
    shared_storage = resolve_storage_location(options.storage)
    # An unfinished MLflow run with the same key is resumed.
    run_inputs = repr((recipe_name, model_name, settings, [str(corpus) for corpus in corpora]))
    run_key = hashlib.sha256(run_inputs.encode()).hexdigest()[:16]

    with (
        open_trainer(options.worker_count, shared_storage) as trainer,
        start_run(TRAINING_EXPERIMENT, model_name, run_key) as run,
        tempfile.TemporaryDirectory(prefix="sigray-") as directory,
    ):
        logger.info("Training %s on %s.", recipe_name, trainer)
        root = parse_storage_path(shared_storage).resolve() if shared_storage else None
        root = root or create_private_directory("training")
        job = Job(settings, samples, pages, Path(directory), trainer, root, initial_model, run)
        job.report_progress = report_progress
        log_inputs(run, recipe_name, corpora, job)
        metrics, distances = finalize_model(recipe_name, recipe, job, base, recipe.train(job))
        log_results(run, job, metrics, distances)
        if options.output_directory:
            storage.copy_directory(job.output_directory, options.output_directory)
        version = run.register_model(job.output_directory, model_name, options.alias)
    for checkpoint_directory in job.checkpoint_directories:
        storage.remove_directory(checkpoint_directory)
    return f"models:/{model_name}/{version}"


def _validate_options(options: RunOptions, model_name: str) -> None:
    """Reject options that would otherwise fail only after training."""
    for name in (model_name, options.alias):
        if not re.fullmatch(r"[\w\-]{1,200}", name, re.ASCII):
            raise UsageError(f"The name or alias {name!r} is not 1 to 200 letters, digits, - or _.")
    if re.fullmatch(r"latest|v\d+", options.alias, re.IGNORECASE):
        raise UsageError(f"MLflow reserves the alias {options.alias!r}. Choose another.")
    if directory := options.output_directory:
        storage.require_new_directory(directory)
        if isinstance(directory, Path):
            directory.parent.mkdir(parents=True, exist_ok=True)


def _discover_data(
    corpora: Sequence[StoragePath], training_keys: set[ItemKey]
) -> tuple[list[Sample], list[LabeledPage]]:
    """Return the labeled signatures and pages in `corpora`.

    Validation writers in `training_keys`, on which the inherited weights were trained, move to the
    training split, because calibrating on them would underestimate the error rates.
    """
    (samples, unlabeled_paths), pages = discover_samples(corpora), discover_pages(corpora)
    if not samples and not pages:
        raise UsageError(NO_SAMPLES_MESSAGE)
    if message := describe_unlabeled_images(unlabeled_paths, pages):
        logger.info("%s", message)
    for index, sample in enumerate(samples):
        if sample.split is Split.VALIDATION and get_item_key(sample) in training_keys:
            samples[index] = replace(sample, split=Split.TRAIN)
    return samples, pages


@contextmanager
def open_trainer(worker_count: int | None, shared_storage: str | None) -> Iterator[Trainer]:
    """Yield a `LocalTrainer` if `worker_count` is 0, and otherwise a `RayTrainer` in a Ray session.

    Raises:
        ClusterError: `worker_count` workers do not fit on the cluster.
        UsageError: The cluster has several nodes and `shared_storage` is None.
    """
    if worker_count == 0:
        yield LocalTrainer()
        return
    with open_ray_session():
        from sigray.training.ray_trainer import RayTrainer

        allocation = allocate_workers(nodes := get_cluster_nodes(), worker_count)
        if len(nodes) > 1 and not shared_storage:
            raise UsageError(
                f"The cluster has {len(nodes)} nodes, so data and checkpoints need shared storage. "
                "Set SIGRAY_STORAGE to an s3:// URI or a directory that every node can access."
            )
        yield RayTrainer(allocation)
