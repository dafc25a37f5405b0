"""The `detector` recipe: train the finder and the cleaner."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from sigray.corpora.splits import Split
from sigray.errors import UsageError
from sigray.training.detector import patches, views
from sigray.training.detector.material import (
    INK_TRANSFORM,
    PAGE_TRANSFORM,
    SourceImages,
    load_source_images,
    subsample_training_signatures,
)
from sigray.training.detector.networks import Cleaner, CleanerLoss, Finder, FinderLoss
from sigray.training.export import export_graph, export_weights
from sigray.training.job import Job, Recipe
from sigray.training.settings import BatchSettings
from sigray.training.stage import Batch, BatchSampler, BatchSource, Stage

STAGES = {"finder": (2800, 1.5e-3), "close-ups": (2000, 8e-4), "cleaner": (7000, 4e-3)}
"""Steps and rate. The finder learns pages first, and then close-ups among them."""
FINE_TUNING_RATIO = 0.2
"""Of the steps and of the rate."""


def train_detector(job: Job[BatchSettings]) -> dict[str, float]:
    settings = job.settings
    for role in (Split.TRAIN, Split.VALIDATION):
        if not any(page.boxes for page in job.pages if page.split is role):
            raise UsageError(f"The detector needs {role} pages with boxes: pages.csv, boxes.csv.")
    pages, inks = (
        job.prepare(job.pages, PAGE_TRANSFORM),
        job.prepare(subsample_training_signatures(job.samples), INK_TRANSFORM),
    )
    job.reset_seed()
    finder = Finder(settings.pretrained and not job.initial_model)
    job.reset_seed()
    cleaner = Cleaner()
    networks: dict[str, nn.Module] = {"finder": finder, "cleaner": cleaner}
    for name, network in networks.items():
        job.load_initial_weights(network, name)

    def fit(name: str, network: nn.Module, drawing: Callable[[SourceImages], BatchSampler]) -> None:
        def load() -> BatchSource:
            training, validation = (
                drawing(load_source_images(pages, inks, role))
                for role in (Split.TRAIN, Split.VALIDATION)
            )
            return BatchSource.from_samplers(
                _concatenate_batches(training, settings.batches), validation, settings.seed
            )

        share = FINE_TUNING_RATIO if job.initial_model else 1
        steps, rate = (share * value for value in STAGES[name])
        batches = len(pages.get_items(Split.TRAIN)) / (views.BATCH_SIZE * settings.batches)
        length = settings.compute_step_count(batches, job.trainer.worker_count, round(steps))
        job.fit(Stage(name, network, load, length, settings.rate or rate))

    fit("finder", FinderLoss(finder), partial(_create_view_sampler, close_ups=0))
    fit("close-ups", FinderLoss(finder), partial(_create_view_sampler, close_ups=3))
    fit("cleaner", CleanerLoss(cleaner), lambda material: partial(patches.sample_patches, material))
    export_detector(networks, job.output_directory)
    return {}


def _concatenate_batches(draw: BatchSampler, count: int) -> BatchSampler:
    def joined(rng: np.random.Generator) -> Batch:
        drawn = [draw(rng) for _ in range(count)]
        return [np.concatenate(arrays) for arrays in zip(*drawn, strict=True)]

    return joined


def _create_view_sampler(material: SourceImages, close_ups: int) -> BatchSampler:
    forms = views.compose_forms(material, np.random.default_rng(0))
    return partial(views.sample_views, material, forms, close_ups=close_ups)


def export_detector(networks: dict[str, nn.Module], directory: Path) -> None:
    for name, network in networks.items():
        export_graph(network, directory / f"{name}.onnx", [torch.rand(1, 1, 192, 256)], [[2, 3]])
        export_weights(network, directory / f"{name}.safetensors")


DETECTOR = Recipe(BatchSettings, train_detector, "detector")
