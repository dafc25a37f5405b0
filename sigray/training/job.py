"""The definition of a recipe, and the `Job` through which it prepares data and fits stages."""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors.torch import load
from torch import nn

from sigray.corpora.cache import PreprocessedDataset, Transform, preprocess_dataset
from sigray.corpora.pages import LabeledPage
from sigray.corpora.samples import Sample
from sigray.corpora.summary import summarize_dataset
from sigray.errors import UsageError
from sigray.io.storage import StoragePath
from sigray.model import Model
from sigray.runtime.tracking import Run, start_run
from sigray.training.settings import Settings
from sigray.training.stage import Stage
from sigray.training.trainer import Trainer

logger = logging.getLogger(__name__)

type ProgressCallback = Callable[[str, int, int], None]
"""Receives a task's title, its completed count and its total count."""


@dataclass
class Job[SettingsT: Settings]:
    """The inputs and state of one run of a recipe.

    Attributes:
        settings: The recipe's settings.
        samples: The labeled signatures of all splits.
        pages: The labeled pages of all splits.
        output_directory: Where the recipe writes its model files.
        trainer: Runs the training loop, in this process or on Ray Train.
        storage_directory: Holds preprocessed data and checkpoints. Every node can access it.
        initial_model: The model to fine-tune, if any.
        tracking_run: The MLflow run under which each stage is logged as a nested run, if any.
        report_progress: Called as preprocessing and training advance.
        datasets: The results of `prepare` so far.
        checkpoint_directories: The checkpoint directory of each call of `fit` so far.
    """

    settings: SettingsT
    samples: Sequence[Sample]
    pages: Sequence[LabeledPage]
    output_directory: Path
    trainer: Trainer
    storage_directory: StoragePath
    initial_model: Model | None = None
    tracking_run: Run | None = None
    report_progress: ProgressCallback = lambda title, completed, total: None
    datasets: list[PreprocessedDataset[Any]] = field(default_factory=list)
    checkpoint_directories: list[StoragePath] = field(default_factory=list)

    def prepare[ItemT: (Sample, LabeledPage)](
        self, items: Sequence[ItemT], transform: Transform
    ) -> PreprocessedDataset[ItemT]:
        """Apply `transform` to the image of each item, reusing results cached by earlier runs.

        The items are recorded in the model's manifest as its training and validation data.
        """
        cache_directory = self.storage_directory / "prepared"
        report_progress = partial(self.report_progress, "Preparing")
        dataset = preprocess_dataset(
            items, transform, cache_directory, self.settings.keep_duplicates, report_progress
        )
        for line in summarize_dataset(dataset):
            logger.info("%s", line)
        self.datasets.append(dataset)
        return dataset

    def compute_data_fingerprint(self) -> str:
        """Return a hash of all the data prepared so far."""
        return "-".join(dataset.compute_fingerprint() for dataset in self.datasets)

    def reset_seed(self) -> None:
        """Seed torch. Call this before creating a network, for a repeatable initialization."""
        torch.manual_seed(self.settings.seed)

    def load_initial_weights(self, network: nn.Module, name: str) -> None:
        """Load `{name}.safetensors` from the initial model into `network`, if there is one.

        Without one, if `settings.pretrained` is false, unfreeze all layers, because a frozen
        layer would keep its random weights.

        Raises:
            UsageError: The weights do not match the architecture of `network`.
        """
        if self.initial_model:
            try:
                network.load_state_dict(load(self.initial_model.read_file(f"{name}.safetensors")))
            except RuntimeError as error:
                raise UsageError(
                    f"The {name} weights of init={self.settings.init!r} do not match the "
                    "architecture that this recipe builds with these settings."
                ) from error
        elif not self.settings.pretrained:
            network.requires_grad_(True)

    def fit(self, stage: Stage) -> None:
        """Train `stage.network` in place, resuming if this stage was run with the same inputs.

        Raises:
            SigrayError: Training diverged, or the workers failed repeatedly.
        """
        key, parent = self._compute_checkpoint_key(stage), self.tracking_run
        directory = self.storage_directory / "checkpoints" / key
        self.checkpoint_directories.append(directory)
        tracking = parent and start_run(parent.experiment, stage.name, key, parent)
        with tracking or nullcontext() as run:
            if run:
                sizes = [p.numel() for p in stage.network.parameters() if p.requires_grad]
                params = {"steps": stage.step_count, "rate": stage.learning_rate}
                run.log_params(params | {"trained parameters": sum(sizes)})
            self.report_progress(stage.name, 0, stage.step_count)
            for progress in self.trainer.fit(stage, directory, self.settings.checkpoint_steps):
                if run:
                    run.log_metrics(progress.metrics, progress.step)
                logger.info(f"{stage.name}: step {progress.step} of {stage.step_count}, {progress}")
                self.report_progress(stage.name, progress.step, stage.step_count)

    def _compute_checkpoint_key(self, stage: Stage) -> str:
        """Hash everything that the stage's result depends on, including the earlier stages."""
        ignored_fields = set(self.settings.CHECKPOINT_INDEPENDENT_FIELDS)
        settings = self.settings.model_dump_json(exclude=ignored_fields)
        inputs = [
            f"{settings} {self.compute_data_fingerprint()} {stage.step_count}",
            " ".join(directory.name for directory in self.checkpoint_directories),
            # A shard's name includes the hash of its transform, which covers any frozen weights.
            [entry.shard_path.name for dataset in self.datasets for entry in dataset.entries],
            self.initial_model and self.initial_model.manifest.files,
            [(name, *tensor.shape) for name, tensor in stage.network.state_dict().items()],
        ]
        return f"{stage.name}-{hashlib.sha256(''.join(map(str, inputs)).encode()).hexdigest()[:16]}"


@dataclass(frozen=True)
class Recipe[SettingsT: Settings]:
    """A procedure that trains one component of a model.

    Attributes:
        settings_class: The settings that the recipe accepts.
        train: Writes the component's files to `job.output_directory`, and returns metrics to record
            in the manifest.
        component: The component that `train` produces. The other is copied from the base model.
        preprocessing: The name of the preprocessing that a verifier's encoder expects.
    """

    settings_class: type[SettingsT]
    train: Callable[[Job[SettingsT]], Mapping[str, float]]
    component: Literal["detector", "verifier"]
    preprocessing: str | None = None
