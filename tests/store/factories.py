"""References with random pixels, for tests that need no model."""

import numpy as np

from sigray.imaging import Box, Crop
from sigray.verification.references import Reference, compute_reference_id


def make_reference(signer: str, seed: int, height: int = 8) -> Reference:
    pixels = np.random.default_rng(seed).integers(0, 256, (height, height + 1), dtype=np.uint8)
    crop = Crop(pixels, Box(1, 2, 3, 4))
    reference_id = compute_reference_id(signer, crop)
    return Reference(reference_id, crop, "card.png", "ab" * 32, 2, Box(5, 6, 7, 8))


def get_ids(references: list[Reference]) -> list[str]:
    return [reference.id for reference in references]
