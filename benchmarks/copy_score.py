"""Fit the weights of the copy score on training writers, and print its error rates by threshold.

python -m benchmarks.copy_score CORPUS... [--writers 16]

It runs no network. Half of the copies and a quarter of the distinct signatures are also degraded,
so that the weights do not depend on one pen, scanner or ink mask.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

from benchmarks.copies import REFERENCE_COUNT, iter_writer_images
from benchmarks.copy_edits import COPY_EDITS, recompress_image
from sigray.corpora.conditions import simulate_fax, simulate_other_pen
from sigray.corpora.splits import Split
from sigray.imaging import GrayImage, InkMap, extract_ink, rescale
from sigray.verification.copy_detection import (
    compute_copy_features,
    compute_copy_score,
    select_candidate,
)
from sigray.verification.preprocessing import compute_thumbnail

IMAGE_COUNT = 15
EDIT_NAMES = [name for name in COPY_EDITS if name not in {"on-a-cheque", "recompressed", "faxed"}]


class Trial(NamedTuple):
    """A questioned thumbnail and the reference that `select_candidate` chooses for it."""

    is_copy: bool
    is_source: bool
    reference: InkMap
    questioned: InkMap


def simulate_mask_errors(image: GrayImage, rng: Generator) -> InkMap:
    """Return the ink with another tone curve, about 6% of it erased, and part of a ruled line."""
    ink = extract_ink(image)
    height, width = ink.shape
    noise = cv2.resize(rng.normal(size=(12, 30)), (width, height), interpolation=cv2.INTER_CUBIC)
    ink = (ink ** rng.uniform(0.5, 1.6) * (noise > -1.4)).astype(np.float32)
    x, y = int(width * rng.uniform(0.1, 0.7)), int(height * rng.uniform(0.4, 0.8))
    ink[y : y + 2, x : x + width // 6] = 0.8
    return np.asarray(ink)


DEGRADATIONS: list[Callable[[GrayImage, Generator], InkMap]] = [
    lambda image, rng: extract_ink(simulate_other_pen(image, rng)),
    lambda image, rng: extract_ink(simulate_fax(image, rng)),
    lambda image, rng: extract_ink(recompress_image(rescale(image, rng.uniform(0.55, 0.8)), rng)),
    simulate_mask_errors,
]


def iter_trials(images: list[GrayImage], rng: Generator) -> Iterator[Trial]:
    """Yield a copy of a reference for each edit, and the writer's remaining signatures."""
    references = [compute_thumbnail(extract_ink(image)) for image in images[:REFERENCE_COUNT]]

    def build_trial(image: GrayImage, source_index: int | None, degraded_ratio: float) -> Trial:
        degrade = DEGRADATIONS[rng.integers(len(DEGRADATIONS))]
        ink = degrade(image, rng) if rng.random() < degraded_ratio else extract_ink(image)
        thumbnail = compute_thumbnail(ink)
        index, _ = select_candidate(thumbnail, references)
        return Trial(source_index is not None, index == source_index, references[index], thumbnail)

    for name in EDIT_NAMES:
        source_index = int(rng.integers(len(references)))
        yield build_trial(COPY_EDITS[name](images[source_index], rng), source_index, 0.5)
    for image in images[REFERENCE_COUNT:]:
        yield build_trial(image, None, 0.25)


def print_fitted_weights(trials: list[Trial]) -> None:
    features, labels = [], []
    for is_copy, is_source, reference, questioned in trials:
        if is_copy == is_source and (row := compute_copy_features(reference, questioned)):
            features.append(row)
            labels.append(is_copy)
    model = LogisticRegression(alpha=1e-3, solver="newton-cholesky").fit(features, labels)
    print(f"Fitted weights: {model.coef_[0].round(1)}; intercept: {model.intercept_[0]:.1f}")


def print_error_rates(trials: list[Trial]) -> None:
    """Print the error rates of the weights that are in `copy_detection`."""
    scores = np.array([compute_copy_score(trial.reference, trial.questioned) for trial in trials])
    is_copy = np.array([trial.is_copy for trial in trials])
    print(f"{is_copy.sum()} copies and {(~is_copy).sum()} distinct signatures")
    for threshold in np.arange(-2, 5.5, 0.5):
        is_flagged = scores >= threshold
        missed, flagged = 1 - is_flagged[is_copy].mean(), is_flagged[~is_copy].mean()
        print(f"{threshold:5.1f}: {missed:.2%} of copies missed, {flagged:.2%} of distinct flagged")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path)
    parser.add_argument("--writers", type=int, default=16, help="maximum writers per corpus")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    for split in Split.TRAIN, Split.VALIDATION:
        writers = iter_writer_images(arguments.corpora, split, arguments.writers, IMAGE_COUNT)
        trials = [trial for _, images in writers for trial in iter_trials(images, rng)]
        print(f"Writers with the role {split.value}:")
        if split is Split.TRAIN:
            print_fitted_weights(trials)
        print_error_rates(trials)


if __name__ == "__main__":
    main()
