"""The `signet-stack` recipe: train two networks, a booster on each, and then the combiner."""

import logging
import math
from functools import partial
from itertools import batched
from typing import Annotated

import numpy as np
import onnx
import torch
from pydantic import Field, PositiveInt
from sklearn.metrics import roc_auc_score
from torch import nn

from sigray.corpora.cache import PreprocessedDataset
from sigray.corpora.samples import Sample, group_by_writer
from sigray.corpora.splits import Split
from sigray.errors import UsageError
from sigray.training.export import export_graph, export_weights
from sigray.training.job import Job, Recipe
from sigray.training.settings import Settings
from sigray.training.signet import data
from sigray.training.signet.networks import Encoder, SignetLoss, build_signet
from sigray.training.signet.scorer import build_member_graph, build_stacked_graph
from sigray.training.signet.stack import fit_stack
from sigray.training.stage import OptimizerConfig, Stage
from sigray.verification.preprocessing import CANVAS_SHAPE

logger = logging.getLogger(__name__)

EPOCH_COUNT, LEARNING_RATE = 60, 1e-3
NETWORK_NAMES = ("signet", "signet-f")
"""In the order of the encoder's features. `Model.ensemble_members` assumes alphabetical order."""


class SignetSettings(Settings, frozen=True):
    """The settings of `signet-stack`.

    Attributes:
        forgery_steps: The step count of SigNet-F, overriding `steps` and `epochs`.
        first_cut: The fraction of the steps after which the learning rate is divided by 10. It is
            divided again halfway through the remaining steps.
        signatures: The maximum number of genuine signatures, and of forgeries, per writer that the
            boosters' pairs are sampled from.
        pairs: The maximum number of pairs to fit the boosters on.
        folds: The number of cross-validation folds for fitting the combiner.
    """

    CHECKPOINT_INDEPENDENT_FIELDS = (
        *Settings.CHECKPOINT_INDEPENDENT_FIELDS,
        *("forgery_steps", "signatures", "pairs", "folds"),
    )

    forgery_steps: PositiveInt | None = None
    first_cut: Annotated[float, Field(gt=0, le=1)] = 1 / 3
    signatures: Annotated[int, Field(ge=2)] = 24
    pairs: PositiveInt = 50_000
    folds: Annotated[int, Field(ge=2)] = 5


def train_signet(job: Job[SignetSettings]) -> dict[str, float]:
    """Train and export the encoder and scorers, and return the metrics of the boosters.

    Raises:
        UsageError: Fewer than two training writers have both a genuine pair and a forgery.
    """
    settings, directory = job.settings, job.output_directory
    dataset = job.prepare(job.samples, data.CANVAS_TRANSFORM)
    if sum(map(data.has_both_pair_classes, group_by_writer(dataset.get_items(Split.TRAIN)))) < 2:
        raise UsageError(
            "Training needs two writers with the role train who each have two genuine signatures "
            "and a forgery. Without forgeries, use the recipe strokes."
        )
    encoder = Encoder(_fit_network(job, dataset, name) for name in NETWORK_NAMES).eval()
    export_graph(encoder, directory / "encoder.onnx", [torch.rand(2, 1, *CANVAS_SHAPE)], [[0]])

    samples, features = _encode_samples(job, dataset, encoder)
    pairs = data.build_pair_folds(samples, settings.folds, settings.pairs, settings.seed)
    logger.info("Fitting trees on %d pairs of %d signatures.", len(pairs), len(samples))
    stack = fit_stack(features, pairs)
    onnx.save(build_stacked_graph(stack), directory / "scorer.onnx")
    metrics = {"tree pairs": float(len(pairs))}
    for index, name in enumerate(NETWORK_NAMES):
        onnx.save(build_member_graph(stack, index), directory / f"scorer-{name}.onnx")
        export_weights(encoder.networks[index], directory / f"{name}.safetensors")
        probabilities = stack.out_of_fold_probabilities[:, index]
        metrics[f"{name} out-of-fold AUC"] = roc_auc_score(pairs[:, 2], probabilities)
        metrics[f"{name} combiner weight"] = float(stack.combiner.coef_[0, index])
    return metrics


def _fit_network(
    job: Job[SignetSettings], dataset: PreprocessedDataset[Sample], name: str
) -> nn.Module:
    settings, use_forgeries = job.settings, name == "signet-f"
    samples = [s for s in dataset.get_items(Split.TRAIN) if use_forgeries or s.is_genuine]
    batch_count = (settings.epochs or EPOCH_COUNT) * (len(samples) / data.BATCH_SIZE)
    step_count = settings.steps or math.ceil(batch_count / job.trainer.worker_count)
    job.reset_seed()
    job.load_initial_weights(network := build_signet(), name)
    stage = Stage(
        name,
        SignetLoss(network, len(data.assign_writer_labels(samples)), use_forgeries),
        partial(data.create_crop_source, dataset, use_forgeries, settings.seed),
        (use_forgeries and settings.forgery_steps) or step_count,
        settings.rate or LEARNING_RATE,
        OptimizerConfig(_create_optimizer, partial(compute_step_decay, settings.first_cut)),
    )
    job.fit(stage)
    return network


def _create_optimizer(parameters: dict[str, nn.Parameter]) -> torch.optim.Optimizer:
    return torch.optim.SGD(
        parameters.values(), momentum=0.9, nesterov=True, weight_decay=1e-4, fused=True
    )


def compute_step_decay(first_cut: float, step: int, step_count: int) -> float:
    """Return the learning rate multiplier 1, 0.1 or 0.01. See `SignetSettings.first_cut`."""
    milestones = first_cut, (1 + first_cut) / 2
    return 0.1 ** sum(step >= round(milestone * step_count) for milestone in milestones)


@torch.no_grad()
def _encode_samples(
    job: Job[SignetSettings], dataset: PreprocessedDataset[Sample], encoder: Encoder
) -> tuple[list[Sample], np.ndarray]:
    """Select the boosters' training signatures, and return them with their features."""
    samples = dataset.get_items(Split.TRAIN)
    selected = data.sample_per_writer(samples, job.settings.signatures, job.settings.seed)
    images = {s: image for s, image in dataset.load_arrays(Split.TRAIN) if s in selected}
    encoder.to(memory_format=torch.channels_last)
    features: list[np.ndarray] = []
    for batch in batched(images.values(), data.BATCH_SIZE, strict=False):
        features.extend(encoder(torch.from_numpy(np.stack(batch))[:, None] / 255).numpy())
        job.report_progress("Encoding", len(features), len(images))
    return list(images), np.stack(features)


SIGNET_STACK = Recipe(SignetSettings, train_signet, "verifier", "canvas")
