"""The `strokes` recipe: train the encoder, and export it with its scorer."""

from functools import partial
from pathlib import Path

import torch

from sigray.corpora.cache import PreprocessedDataset
from sigray.corpora.samples import Sample
from sigray.corpora.splits import Split
from sigray.errors import UsageError
from sigray.training.export import export_graph, export_weights
from sigray.training.job import Job, Recipe
from sigray.training.settings import BatchSettings
from sigray.training.stage import BatchSource, Stage
from sigray.training.strokes.data import (
    INK_TRANSFORM,
    SAMPLES_PER_CLASS,
    WRITERS_PER_BATCH,
    group_writers,
    has_enough_writers,
    sample_batch,
)
from sigray.training.strokes.descent import OPTIMIZER_CONFIG
from sigray.training.strokes.network import Strokes
from sigray.training.strokes.scorer import Evidence
from sigray.verification.preprocessing import STROKES_HEIGHT, STROKES_WIDTH

STEP_COUNT, LEARNING_RATE = 7000, 2e-3
FINE_TUNING_EPOCHS, FINE_TUNING_RATE = 10, 3e-4


def train_strokes(job: Job[BatchSettings]) -> dict[str, float]:
    settings = job.settings
    data = job.prepare(job.samples, INK_TRANSFORM)
    training, count = data.get_items(Split.TRAIN), WRITERS_PER_BATCH * settings.batches
    if not has_enough_writers(group_writers((sample, sample) for sample in training), count):
        raise UsageError(
            f"Training needs {count} writers with two genuine signatures each and the role "
            "train, or one more if some have no forgeries."
        )
    job.reset_seed()
    network = Strokes(settings.pretrained and not job.initial_model)
    job.load_initial_weights(network, "strokes")
    batches = len(training) / (2 * SAMPLES_PER_CLASS * count)
    # Trained for long on a few signers, the weights would forget everyone else.
    brief = min(round(FINE_TUNING_EPOCHS * batches / job.trainer.worker_count) + 1, STEP_COUNT)
    steps = settings.compute_step_count(
        batches, job.trainer.worker_count, brief if job.initial_model else STEP_COUNT
    )
    rate = settings.rate or (FINE_TUNING_RATE if job.initial_model else LEARNING_RATE)
    feed = partial(_create_batch_source, data, count, settings.seed)
    job.fit(Stage("encoder", network, feed, steps, rate, OPTIMIZER_CONFIG))
    export_strokes(network, job.output_directory)
    return {}


def _create_batch_source(data: PreprocessedDataset[Sample], count: int, seed: int) -> BatchSource:
    training, validation = (
        group_writers(data.load_arrays(r)) for r in (Split.TRAIN, Split.VALIDATION)
    )
    return BatchSource.from_samplers(
        lambda rng: [sample_batch(training, rng, count)],
        (lambda rng: [sample_batch(validation, rng)]) if has_enough_writers(validation) else None,
        seed,
    )


def export_strokes(network: Strokes, directory: Path) -> None:
    images = torch.rand(3, 1, STROKES_HEIGHT, STROKES_WIDTH)
    export_graph(network.encoder, directory / "encoder.onnx", [images], [[0]])
    features = network.encoder(images).detach()
    for name, graph in (("scorer", network.scorer), ("evidence", Evidence())):
        export_graph(
            graph, directory / f"{name}.onnx", [features[:2].clone(), features], [[0], [0]]
        )
    export_weights(network, directory / "strokes.safetensors")


STROKES = Recipe(BatchSettings, train_strokes, "verifier", "strokes")
