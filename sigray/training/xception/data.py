"""Cached trunk features, and the batches of triplets and pairs that are built from them."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from sigray.corpora.cache import PreprocessedDataset, Transform
from sigray.corpora.samples import Sample
from sigray.corpora.splits import Split
from sigray.corpora.triplets import Triplets, WriterIndices, build_triplet_groups
from sigray.errors import NoSignatureError
from sigray.imaging import GrayImage, convert_to_ink_map, extract_ink
from sigray.training.stage import VALIDATION_BATCH_COUNT, Batch, BatchSource
from sigray.training.xception.backbone import Trunk
from sigray.verification.preprocessing import binarize_to_square, crop_and_normalize_contrast

TRAINING_RATIO = 2 / 3
"""The fraction of the training writers' triplets and pairs that is trained on."""


def make_trunk_transform(trunk: Trunk, as_scanned: bool) -> Transform:
    """Return a transform from a scan to its float16 features, so the frozen trunk runs only once.

    With `as_scanned`, the trunk's input is the whole scan instead of its cropped ink.
    """
    digest = hashlib.sha256(f"xception-triplet 1 {as_scanned} {trunk}".encode())
    for tensor in trunk.state_dict().values():
        digest.update(tensor.numpy().tobytes())

    def compute_features(scan: GrayImage) -> np.ndarray:
        if as_scanned:
            ink = convert_to_ink_map(~scan)
        else:
            ink = crop_and_normalize_contrast(extract_ink(scan))
        if not (image := binarize_to_square(ink)).any():
            raise NoSignatureError
        with torch.no_grad():
            features: np.ndarray = trunk(torch.from_numpy(image)[None, None])[0].half().numpy()
        return features

    return Transform(digest.hexdigest(), compute_features)


class FeatureSet(NamedTuple):
    """The features [image_count, ...] of one split, and the image indices of each writer."""

    features: np.ndarray
    groups: list[WriterIndices]

    @classmethod
    def from_dataset(
        cls, dataset: PreprocessedDataset[Sample], split: Split, seed: int
    ) -> FeatureSet:
        """Load the features of `split` into memory."""
        features = np.array([array for _, array in dataset.load_arrays(split)])
        return cls(features, build_triplet_groups(dataset.get_items(split), seed))

    def build_batch(self, triplets: np.ndarray) -> Batch:
        """Return the inputs of `TripletLoss` for `triplets`, image indices [triplet_count, 3]."""
        image_indices, batch_indices = np.unique(triplets, return_inverse=True)
        labels = np.full(len(self.features), -1)
        for label, group in enumerate(self.groups):
            labels[group.genuine] = label
        return self.features[image_indices], labels[image_indices], batch_indices.reshape(-1, 3)


def build_training_triplets(
    groups: Sequence[WriterIndices], batch_size: int, seed: int
) -> Triplets:
    """Return the first `TRAINING_RATIO` of the shuffled triplets of `groups`."""
    return Triplets(groups, (0, TRAINING_RATIO), batch_size, seed)


def create_triplet_source(
    dataset: PreprocessedDataset[Sample], batch_size: int, seed: int
) -> BatchSource:
    """Return batches of `batch_size` triplets for `TripletLoss`."""
    training = FeatureSet.from_dataset(dataset, Split.TRAIN, seed)
    validation = FeatureSet.from_dataset(dataset, Split.VALIDATION, seed)
    triplets = build_training_triplets(training.groups, batch_size, seed)
    validation_triplets = Triplets(validation.groups, run_length=batch_size, seed=seed)
    starts = range(0, VALIDATION_BATCH_COUNT * batch_size if validation_triplets else 0, batch_size)
    validation_rows = [validation_triplets.get_rows(start, start + batch_size) for start in starts]
    return BatchSource(
        lambda indices: map(training.build_batch, triplets.iter_batches(indices, batch_size)),
        [validation.build_batch(rows) for rows in validation_rows],
    )


class PairSet(NamedTuple):
    """Pairs of a genuine signature with another genuine signature, or with a forgery of it.

    Attributes:
        embeddings: [image_count, EMBEDDING_SIZE].
        rows: [pair_count, 3]: the image indices of the reference and of the questioned signature,
            and 1 if the latter is forged.
    """

    embeddings: np.ndarray
    rows: np.ndarray

    @classmethod
    def from_groups(
        cls, embeddings: np.ndarray, groups: Sequence[WriterIndices], seed: int
    ) -> PairSet:
        """Return all the pairs of `groups`, shuffled."""
        rows = [np.zeros((0, 3), int)]
        for genuine, forged in groups:
            genuine_pairs = genuine[np.column_stack(np.triu_indices(len(genuine), 1))]
            forged_pairs = np.stack(np.meshgrid(genuine, forged), -1).reshape(-1, 2)
            rows += [np.insert(genuine_pairs, 2, 0, axis=1), np.insert(forged_pairs, 2, 1, axis=1)]
        return cls(embeddings, np.random.default_rng(seed).permutation(np.concatenate(rows)))

    def split_rows(self) -> tuple[PairSet, PairSet]:
        """Return the first `TRAINING_RATIO` of the pairs, and the remainder."""
        training, remainder = np.split(self.rows, [round(TRAINING_RATIO * len(self.rows))])
        return self._replace(rows=training), self._replace(rows=remainder)

    def get_batch(self, pair_indices: np.ndarray | slice) -> Batch:
        """Return the inputs of `PairLoss`: embedding differences and boolean forgery labels."""
        references, questioned, labels = self.rows[pair_indices].T
        return self.embeddings[references] - self.embeddings[questioned], labels == 1

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> Batch:
        """Return a batch of pairs sampled with replacement."""
        return self.get_batch(rng.integers(len(self.rows), size=batch_size))
