"""What the detector's training pictures are made from: real pages and real signatures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sigray.corpora import augmentation
from sigray.corpora.cache import PreprocessedDataset, Transform
from sigray.corpora.pages import LabeledPage
from sigray.corpora.samples import Sample, group_by_writer
from sigray.corpora.splits import Split
from sigray.corpora.synthetic import AnnotatedPage, SyntheticWriter
from sigray.imaging import GrayImage, InkMap, convert_to_ink_map, rescale
from sigray.training.preprocessing import extract_cropped_ink

Rng = np.random.Generator

PAGE_PIXELS = 2_100_000
"""Pages are kept at 150 dots an inch."""
FIRST_SEED = 1_000_000
"""Synthetic hands and pages for training start here, clear of those in the demo and the tests."""


@dataclass(frozen=True)
class SourceImages:
    pages: list[AnnotatedPage]
    signatures: dict[str, list[GrayImage]]
    """Ink scaled to bytes, by corpus."""

    def signature(self, rng: Rng, corpus: str | None = None) -> InkMap:
        """A signature from any corpus, in any pen."""
        inks = self.signatures[corpus or rng.choice(list(self.signatures))]
        ink = convert_to_ink_map(inks[rng.integers(len(inks))])
        ink = augmentation.scale_stroke_width(ink, float(np.exp(rng.uniform(-0.2, 0.7))))
        return np.asarray(np.minimum(ink * rng.uniform(1, 2), 1), np.float32)


def subsample_training_signatures(samples: Sequence[Sample]) -> list[Sample]:
    """About ten signatures of each training writer, and all of the others'."""
    return [
        sample
        for writer_samples in group_by_writer(samples)
        for sample in writer_samples[
            :: max(len(writer_samples) // 10, 1) if writer_samples[0].split is Split.TRAIN else 1
        ]
    ]


def load_source_images(
    pages: PreprocessedDataset[LabeledPage], inks: PreprocessedDataset[Sample], role: Split
) -> SourceImages:
    sheets = [
        downscale_page(AnnotatedPage(scan, page.boxes), PAGE_PIXELS)
        for page, scan in pages.load_arrays(role)
    ]
    signatures = {
        "synthetic": [
            _extract_ink_levels(SyntheticWriter(FIRST_SEED + n).sign(0)) for n in range(len(sheets))
        ]
    }
    for sample, ink in inks.load_arrays(role):
        signatures.setdefault(sample.corpus, []).append(ink)
    return SourceImages(sheets, signatures)


def downscale_page(sheet: AnnotatedPage, pixels: int) -> AnnotatedPage:
    scale = min((pixels / sheet.pixels.size) ** 0.5, 1)
    return AnnotatedPage(
        rescale(sheet.pixels, scale), tuple(b.scale(scale, scale) for b in sheet.boxes)
    )


def _extract_ink_levels(scan: GrayImage) -> GrayImage:
    return (extract_cropped_ink(scan, 60_000, 2) * 255).astype(np.uint8)


INK_TRANSFORM = Transform("detector ink 1", _extract_ink_levels)
PAGE_TRANSFORM = Transform("page 1", lambda scan: scan)
