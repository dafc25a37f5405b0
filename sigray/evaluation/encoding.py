"""Detection and encoding of labeled samples with the production pipeline's steps.

The pipeline chooses an image's rotation and grouping by comparing it with the references. An
image takes part in many trials, so every candidate that the pipeline could choose is encoded
once here, and `scoring` applies the pipeline's selection rules to each trial.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, chain

import numpy as np

from sigray.corpora.conditions import CONDITIONS
from sigray.corpora.duplicates import compute_pixel_digest
from sigray.corpora.samples import Sample, read_image
from sigray.detection import Detection
from sigray.evaluation.execution import ProgressCallback
from sigray.evaluation.leakage import Traits, measure_traits
from sigray.io.page import Page
from sigray.model import FloatArray, Model
from sigray.runtime.parallel import parallel_map
from sigray.verification.matcher import Matcher
from sigray.verification.pages import detect_alternative_rotations, detect_page
from sigray.verification.selection import CandidateLayout, flatten_candidates

SAMPLES_PER_TASK = 64


@dataclass(frozen=True, eq=False)
class EncodedImage:
    """One model's encodings of the candidates in one image."""

    layout: CandidateLayout
    features: list[FloatArray]
    is_legible: list[bool]
    is_uncertain: list[bool]
    reference_index: int | None
    """The candidate that serves as a reference, or None if it is missing or illegible.

    A sample contains one signature, so this is the most confident group, with its parts merged.
    """


@dataclass(frozen=True, eq=False)
class EncodedSample:
    """All that evaluation needs of a sample's file."""

    sample: Sample
    digest: str
    traits: Traits
    images: dict[str, list[EncodedImage]]
    """By condition, then by model."""


def create_rng(*names: str) -> np.random.Generator:
    """Return a generator that is seeded by `names`, identically in every process."""
    return np.random.default_rng(zlib.crc32("/".join(names).encode(errors="replace")))


def encode_samples(
    conditions_by_sample: Mapping[Sample, Sequence[str]],
    models: Sequence[Model],
    encode_duplicates: bool,
    on_progress: ProgressCallback,
) -> Iterator[EncodedSample]:
    """Decode each sample once and encode it for its conditions and each model, on Ray if running.

    Unless `encode_duplicates` is true, `images` may be empty for a sample whose pixels equal
    those of an earlier sample.
    """
    chunks = list(batched(conditions_by_sample.items(), SAMPLES_PER_TASK, strict=False))
    outputs = parallel_map(_encode_chunk, chunks, (models, encode_duplicates))
    for encoded_sample in chain.from_iterable(outputs):
        on_progress()
        yield encoded_sample


def _encode_chunk(
    chunk: Sequence[tuple[Sample, Sequence[str]]], shared: tuple[Sequence[Model], bool]
) -> list[EncodedSample]:
    models, encode_duplicates = shared
    encoded_samples: list[EncodedSample] = []
    for sample, conditions in chunk:
        digest = compute_pixel_digest(pixels := read_image(sample.path))
        images = {}
        if encode_duplicates or all(digest != earlier.digest for earlier in encoded_samples):
            for condition in conditions:
                rng = create_rng(sample.writer, sample.forger_id, sample.path.name)
                page = Page(1, CONDITIONS[condition](pixels, rng))
                images[condition] = list(_encode_page(page, models))
        encoded_samples.append(EncodedSample(sample, digest, measure_traits(pixels), images))
    return encoded_samples


def _encode_page(page: Page, models: Sequence[Model]) -> Iterator[EncodedImage]:
    """Yield each model's encodings. Models with the same detector share its detections."""
    detectors = {model.detector_key: model for model in models}
    candidates = {key: _detect_candidates(page, model) for key, model in detectors.items()}
    for model in models:
        detections, layout, reference_index = candidates[model.detector_key]
        signatures = list(map(Matcher(model).encode_detection, detections))
        is_legible = [signature.is_legible for signature in signatures]
        if reference_index is not None and not is_legible[reference_index]:
            reference_index = None
        features = [signature.features for signature in signatures]
        is_uncertain = [signature.is_uncertain for signature in signatures]
        yield EncodedImage(layout, features, is_legible, is_uncertain, reference_index)


def _detect_candidates(
    page: Page, model: Model
) -> tuple[list[Detection], CandidateLayout, int | None]:
    """Return the candidates, their layout, and the index of the most confident merged group."""
    upright = detect_page(page, model)
    rotations = [upright, *detect_alternative_rotations(upright, model)]
    detections, layout = flatten_candidates([rotation.groups for rotation in rotations])
    reference_index = detections.index(upright.groups[0].merged) if upright.groups else None
    return detections, layout, reference_index
