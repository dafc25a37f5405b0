"""Reproduce Tables 9 to 13 of the Xception triplet thesis on one corpus.

python benchmarks/thesis.py CORPORA/cedar --backbone resnet18.a1_in1k --epochs 1

The thesis's protocol draws its own test writers and keeps duplicates, so the model is discarded.
"""

import argparse
import logging
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit

from sigray.corpora.samples import Sample, discover_samples, group_by_writer
from sigray.corpora.splits import Split
from sigray.corpora.triplets import Triplets
from sigray.evaluation.protocols import thesis
from sigray.training.job import Job
from sigray.training.run import open_trainer
from sigray.training.xception.backbone import XCEPTION_BACKBONE
from sigray.training.xception.data import TRAINING_RATIO, PairSet
from sigray.training.xception.networks import Classifier
from sigray.training.xception.recipe import (
    TrainedNetworks,
    XceptionSettings,
    compute_pair_logits,
    count_triplets_by_difficulty,
    fit_stages,
)

SEED = 0


def assign_splits(samples: list[Sample]) -> list[Sample]:
    """Hold out a fifth of the writers plus one, as `Split.VALIDATION`.

    This leaves the thesis's 43 training writers for CEDAR and 79 for Bengali.
    """
    writers = group_by_writer(samples)
    held_out_mask = np.random.default_rng(SEED).permutation(len(writers)) <= len(writers) // 5
    return [
        replace(sample, split=Split.VALIDATION if is_held_out else Split.TRAIN)
        for writer_samples, is_held_out in zip(writers, held_out_mask, strict=True)
        for sample in writer_samples
    ]


def print_triplet_accuracy(networks: TrainedNetworks) -> None:
    """Print Table 9."""
    for name, split, split_range in (
        ("training", Split.TRAIN, (0, TRAINING_RATIO)),
        ("validation", Split.TRAIN, (TRAINING_RATIO, 1)),
        ("test", Split.VALIDATION, (0, 1)),
    ):
        embeddings = networks.embeddings_by_split[split]
        counts = count_triplets_by_difficulty(embeddings, Triplets(embeddings.groups, split_range))
        accuracy = 1 - counts["hard"] / sum(counts.values())
        print(f"Table 9, {name}, {len(embeddings.groups)} writers: {accuracy:.1%} of {counts}")


def print_pair_metrics(networks: TrainedNetworks) -> None:
    """Print Tables 10 to 13. Table 10's pairs of training images set the threshold for all."""
    training_pairs = PairSet.from_groups(*networks.embeddings_by_split[Split.TRAIN], SEED)
    _, validation_pairs = training_pairs.split_rows()
    differences, is_forged = validation_pairs.get_batch(slice(None))
    test_set = networks.embeddings_by_split[Split.VALIDATION]
    for head_name, head in networks.heads.items():
        logits = compute_pair_logits(head, differences)
        validation_scores = [logits[~is_forged]], [logits[is_forged]]
        threshold = thesis.select_f1_threshold(*validation_scores)
        score_test_pairs = partial(score_pairs, head, test_set.features)
        scores_by_table = {
            "Table 10: validation pairs": validation_scores,
            **thesis.compute_base_scores(test_set.groups, score_test_pairs),
        }
        for table, scores in scores_by_table.items():
            metrics = thesis.compute_table_metrics(*scores, threshold)
            summary = ", ".join(f"{name} {estimate[0]:.1%}" for name, estimate in metrics.items())
            print(f"{table}, {head_name} head at {expit(threshold):.2f}: {summary}")


def score_pairs(
    head: Classifier, embeddings: np.ndarray, reference_index: int, questioned_indices: np.ndarray
) -> np.ndarray:
    return compute_pair_logits(head, embeddings[reference_index] - embeddings[questioned_indices])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--backbone", default=XCEPTION_BACKBONE)
    parser.add_argument("--weights")
    parser.add_argument("--epochs", type=float)
    parser.add_argument("--workers", type=int, default=0)
    arguments = vars(parser.parse_args())
    samples = assign_splits(discover_samples([arguments.pop("corpus")])[0])
    worker_count = arguments.pop("workers")
    settings = XceptionSettings(**arguments, seed=SEED, as_scanned=True, keep_duplicates=True)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sigray").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as directory, open_trainer(worker_count, None) as trainer:
        networks = fit_stages(Job(settings, samples, [], Path(directory), trainer, Path(directory)))
    print_triplet_accuracy(networks)
    print_pair_metrics(networks)


if __name__ == "__main__":
    main()
