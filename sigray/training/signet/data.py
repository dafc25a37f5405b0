"""Batches of random crops for the networks, and signature pairs for the boosted trees."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from sigray.corpora.cache import PreprocessedDataset, Transform
from sigray.corpora.samples import Sample, group_by_writer
from sigray.corpora.splits import Split
from sigray.errors import NoSignatureError
from sigray.imaging import GrayImage, extract_ink
from sigray.training.signet.networks import IGNORE_INDEX
from sigray.training.stage import VALIDATION_BATCH_COUNT, Batch, BatchSource
from sigray.verification import preprocessing
from sigray.verification.preprocessing import CANVAS_CROP_SHAPE, CANVAS_SHAPE

BATCH_SIZE = 32
SKILLED_FORGERY_RATIO = 2 / 3
"""The fraction of forged pairs with a skilled forgery. The rest use other writers' signatures."""

type WriterLabels = dict[tuple[str, str], int]
"""Class labels by corpus and writer."""


def _preprocess_scan(scan: GrayImage) -> GrayImage:
    ink = preprocessing.crop_and_normalize_contrast(extract_ink(scan))
    if not (image := preprocessing.center_on_canvas(ink)).any():
        raise NoSignatureError
    return (image * 255).round().astype(np.uint8)


CANVAS_TRANSFORM = Transform("signet canvas 1", _preprocess_scan)


def assign_writer_labels(samples: Sequence[Sample]) -> WriterLabels:
    """Assign consecutive class labels to the writers that have a genuine signature."""
    writers = ((sample.corpus, sample.writer) for sample in samples if sample.is_genuine)
    return {writer: label for label, writer in enumerate(dict.fromkeys(writers))}


def _build_crop_batch(
    images: Sequence[tuple[Sample, GrayImage]], labels: WriterLabels, seed: int, batch_index: int
) -> Batch:
    """Return the inputs of `SignetLoss`. Each epoch is a different permutation of `images`."""
    positions = [divmod(batch_index * BATCH_SIZE + row, len(images)) for row in range(BATCH_SIZE)]
    orders = {
        epoch: np.random.default_rng([seed, epoch]).permutation(len(images))
        for epoch in {epoch for epoch, _ in positions}
    }
    selected = [images[int(orders[epoch][offset])] for epoch, offset in positions]
    rng, (height, width) = np.random.default_rng([seed, batch_index, 1]), CANVAS_CROP_SHAPE
    corners = rng.integers(np.subtract(CANVAS_SHAPE, CANVAS_CROP_SHAPE) + 1, size=(BATCH_SIZE, 2))
    crops = [
        image[top : top + height, left : left + width]
        for (_, image), (top, left) in zip(selected, corners, strict=True)
    ]
    is_forged = np.array([not sample.is_genuine for sample, _ in selected])
    writers = [labels.get((sample.corpus, sample.writer), IGNORE_INDEX) for sample, _ in selected]
    return np.stack(crops)[:, None], np.where(is_forged, IGNORE_INDEX, writers), is_forged


def create_crop_source(
    dataset: PreprocessedDataset[Sample], use_forgeries: bool, seed: int
) -> BatchSource:
    """Return random crops of the genuine signatures, and of the forgeries if `use_forgeries`."""
    labels = assign_writer_labels(dataset.get_items(Split.TRAIN))
    images = [row for row in dataset.load_arrays(Split.TRAIN) if use_forgeries or row[0].is_genuine]
    build_batch = partial(_build_crop_batch, images, labels, seed)
    # Validation writers have no class label, so they can evaluate only the forgery head.
    validation_images = list(dataset.load_arrays(Split.VALIDATION)) if use_forgeries else []
    indices = range(VALIDATION_BATCH_COUNT if validation_images else 0)
    validation = [_build_crop_batch(validation_images, labels, seed, index) for index in indices]
    return BatchSource(lambda batch_indices: map(build_batch, batch_indices), validation)


def sample_per_writer(samples: Sequence[Sample], max_count: int, seed: int) -> set[Sample]:
    """Randomly select up to `max_count` genuine signatures and as many forgeries per writer."""
    counts: Counter[tuple[str, str, bool]] = Counter()
    selected = set()
    for index in np.random.default_rng(seed).permutation(len(samples)).tolist():
        sample = samples[index]
        counts[key := (sample.corpus, sample.writer, sample.is_genuine)] += 1
        if counts[key] <= max_count:
            selected.add(sample)
    return selected


def has_both_pair_classes(writer_samples: Sequence[Sample]) -> bool:
    """Return whether one writer's samples form both a genuine pair and a forged pair."""
    return 1 < sum(sample.is_genuine for sample in writer_samples) < len(writer_samples)


def build_pair_folds(
    samples: Sequence[Sample], fold_count: int, max_pair_count: int, seed: int
) -> np.ndarray:
    """Sample genuine and forged pairs, divided into cross-validation folds.

    Each writer appears in only one fold, whether as the signer or as an impostor.

    Returns:
        An integer array [pair_count, 4]. Its columns are the indices in `samples` of the reference
        and of the questioned signature, 1 if the latter is forged, and the fold.
    """
    rng = np.random.default_rng(seed)
    indices = {sample: index for index, sample in enumerate(samples)}
    # Assign writers with both classes first, so that both remain when any one fold is held out.
    writers = group_by_writer(samples)
    writers.sort(key=lambda writer: (not has_both_pair_classes(writer), rng.random()))
    max_count = max(max_pair_count // len(writers) // 2, 1)
    folds = [writers[fold::fold_count] for fold in range(fold_count)]
    rows = [
        (indices[reference], indices[questioned], is_forged, fold)
        for fold, fold_writers in enumerate(folds)
        for writer in fold_writers
        for reference, questioned, is_forged in _sample_pairs(writer, fold_writers, max_count, rng)
    ]
    return np.array(rows)


def _sample_pairs(
    samples: Sequence[Sample],
    fold_writers: Sequence[Sequence[Sample]],
    max_count: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Sample, Sample, bool]]:
    """Yield up to `max_count` genuine pairs of one writer's `samples`, each with a forged pair."""
    genuine = [sample for sample in samples if sample.is_genuine]
    skilled = [sample for sample in samples if not sample.is_genuine]
    impostors = [w for w in fold_writers if w is not samples and w[0].corpus == samples[0].corpus]
    genuine_pairs = rng.permutation(np.column_stack(np.triu_indices(len(genuine), 1)))
    for first, second in genuine_pairs[:max_count]:
        yield genuine[first], genuine[second], False
        pool: Sequence[Sample] = skilled
        if impostors and not (skilled and rng.random() < SKILLED_FORGERY_RATIO):
            pool = impostors[rng.integers(len(impostors))]
        if pool:
            yield genuine[rng.integers(len(genuine))], pool[int(rng.integers(len(pool)))], True
