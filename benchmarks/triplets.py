"""Measure triplet throughput against the thesis's training loop, and the driver's peak memory.

python benchmarks/triplets.py
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from sigray.corpora.layouts import NO_FORGER, UNKNOWN_FORGER
from sigray.corpora.samples import Sample
from sigray.corpora.splits import Split
from sigray.corpora.synthetic import SyntheticWriter
from sigray.corpora.triplets import Triplets, WriterIndices
from sigray.runtime.cluster import open_ray_session
from sigray.training.job import Job
from sigray.training.loop import get_autocast_dtype
from sigray.training.trainer import LocalTrainer
from sigray.training.xception.backbone import XCEPTION_BACKBONE, split_backbone
from sigray.training.xception.networks import Embedder, compute_triplet_metrics
from sigray.training.xception.recipe import TRIPLET_LEARNING_RATE, XceptionSettings, fit_triplets
from sigray.verification.preprocessing import SQUARE_SIDE

# These counts match the thesis's Bengali training set.
WRITER_COUNT, GENUINE_PER_WRITER, FORGERIES_PER_WRITER = 79, 24, 30
SAMPLES_PER_WRITER = GENUINE_PER_WRITER + FORGERIES_PER_WRITER


def measure_baseline_throughput(batch_count: int = 3, batch_size: int = 8) -> float:
    """Return triplets per second when all three images of each triplet pass through Xception.

    The baseline trains the same layers with the same precision as the recipe.
    """
    trunk, tail = split_backbone(XCEPTION_BACKBONE, pretrained=False)
    images = torch.rand(3, batch_size, 1, SQUARE_SIDE, SQUARE_SIDE)
    embedder = Embedder(tail, trunk(images[0]))
    optimizer = torch.optim.Adam(embedder.parameters(), TRIPLET_LEARNING_RATE)
    autocast_dtype = get_autocast_dtype(torch.device("cpu"))
    start_time = time.perf_counter()
    for _ in range(batch_count):
        with torch.autocast("cpu", autocast_dtype, enabled=autocast_dtype is not None):
            anchor, positive, negative = (embedder(trunk(batch)).float() for batch in images)
        distances = ((anchor - other).norm(dim=1) for other in (positive, negative))
        optimizer.zero_grad()
        compute_triplet_metrics(*distances)["loss"].backward()
        optimizer.step()
    return batch_count * batch_size / (time.perf_counter() - start_time)


def measure_recipe_throughput(directory: Path, writer_count: int) -> float:
    """Return triplets per second over one epoch, including startup and preprocessing."""
    samples = []
    for seed in range(writer_count):
        writer = SyntheticWriter(seed)
        for index in range(SAMPLES_PER_WRITER):
            path, is_genuine = directory / f"{seed}-{index}.png", index < GENUINE_PER_WRITER
            Image.fromarray(writer.sign(index) if is_genuine else writer.forge(index)).save(path)
            forger_id = NO_FORGER if is_genuine else UNKNOWN_FORGER
            samples.append(Sample(path, "", str(seed), forger_id, Split.TRAIN))
    settings = XceptionSettings(pretrained=False, epochs=1)
    start_time = time.perf_counter()
    fit_triplets(Job(settings, samples, [], directory, LocalTrainer(), directory))
    pairs_per_writer = GENUINE_PER_WRITER * (GENUINE_PER_WRITER - 1) // 2
    training_triplet_count = writer_count * pairs_per_writer * FORGERIES_PER_WRITER * 2 / 3
    return training_triplet_count / (time.perf_counter() - start_time)


def print_enumeration_memory(writer_count: int) -> None:
    """Enumerate every triplet on Ray Data, and print the peak memory of this process."""
    sample_indices = np.arange(writer_count * SAMPLES_PER_WRITER).reshape(writer_count, -1)
    groups = [WriterIndices(*np.split(row, [GENUINE_PER_WRITER])) for row in sample_indices]
    triplet_count = sum(map(len, Triplets(groups).iter_epoch()))
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{triplet_count:,} triplets on Ray Data: the driver's peak memory is {peak_mib:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writers", type=int, default=6)
    writer_count = parser.parse_args().writers
    # Measure memory first, because ru_maxrss never decreases.
    with open_ray_session():
        print_enumeration_memory(WRITER_COUNT)
        print_enumeration_memory(10 * WRITER_COUNT)
    with tempfile.TemporaryDirectory() as directory:
        baseline_rate = measure_baseline_throughput()
        recipe_rate = measure_recipe_throughput(Path(directory), writer_count)
    print(
        f"Triplets per second: baseline {baseline_rate:.1f}, recipe {recipe_rate:.0f} "
        f"({recipe_rate / baseline_rate:.0f}×)"
    )


if __name__ == "__main__":
    main()
