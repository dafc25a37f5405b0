"""Compact signature fingerprints, for finding copies across many documents."""

import zlib
from functools import cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from sigray.imaging import Box, InkMap, resize
from sigray.verification.alignment import blur_image, normalize_vectors

_MAX_QUANTIZED_LEVEL = np.float32(31)
_DESCRIPTOR_SIZE = 16, 8  # width, height


class SignatureLocation(NamedTuple):
    """The page number and box that identify a signature within a document."""

    page: int
    box: Box


class Fingerprint(NamedTuple):
    """A quantized, compressed thumbnail and its descriptor, in under 3 kB."""

    shape: tuple[int, ...]
    compressed_thumbnail: bytes
    descriptor: np.ndarray

    @classmethod
    def from_thumbnail(cls, thumbnail: InkMap) -> Fingerprint:
        """Return the fingerprint of a thumbnail from `compute_thumbnail`."""
        levels = (thumbnail.clip(0, 1) * _MAX_QUANTIZED_LEVEL).round().astype(np.uint8)
        descriptor = compute_descriptor(np.divide(levels, _MAX_QUANTIZED_LEVEL))
        return cls(levels.shape, zlib.compress(levels.tobytes(), 1), descriptor)

    def decode_thumbnail(self) -> InkMap:
        """Return the quantized thumbnail, for `find_copy_source`."""
        levels = np.frombuffer(zlib.decompress(self.compressed_thumbnail), np.uint8)
        return np.asarray(levels.reshape(self.shape) / _MAX_QUANTIZED_LEVEL, np.float32)


def compute_descriptor(thumbnail: InkMap) -> np.ndarray:
    """Return a unit vector, [128], that is close for a signature and its copies."""
    band_pass = blur_image(thumbnail, 3) - blur_image(thumbnail, 9)
    return normalize_vectors(resize(band_pass, *_DESCRIPTOR_SIZE).ravel())


def compute_similarity_matrix(descriptors: np.ndarray) -> np.ndarray:
    """Return the correlation of each pair of descriptors: [count, 128] to [count, count].

    Each value is the maximum over small affine warps, which tolerates a stroke lost at an edge.
    """
    similarities = np.full((len(descriptors), len(descriptors)), -1, np.float32)
    for matrix in _build_warp_matrices():
        warped = normalize_vectors(descriptors @ matrix)
        np.maximum(similarities, warped @ descriptors.T, out=similarities)
    return np.asarray(np.maximum(similarities, similarities.T))


@cache
def _build_warp_matrices() -> list[np.ndarray]:
    """Return matrices, each [128, 128], that scale and translate a flattened descriptor."""
    size = np.array(_DESCRIPTOR_SIZE)
    basis_images = np.eye(size.prod(), dtype=np.float32).reshape(-1, *size[::-1])
    x_transforms = [(1, 0), *product((0.87, 1.15), (-0.04, 0.04))]  # (scale, shift)
    y_transforms = [(1, 0), *product((0.78, 1.28), (-0.05, 0.05))]
    matrices, flags = [], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for scale, shift in (np.transpose(pair) for pair in product(x_transforms, y_transforms)):
        warp = np.column_stack([np.diag(scale), (1 - scale) * (size - 1) / 2 + shift * size])
        rows = [cv2.warpAffine(item, warp, _DESCRIPTOR_SIZE, flags=flags) for item in basis_images]
        matrices.append(np.reshape(rows, (len(rows), -1)))
    return matrices
