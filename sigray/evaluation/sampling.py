"""Seeded subsampling of each writer's images, which bounds the cost of a measurement."""

from collections.abc import Sequence
from dataclasses import dataclass

from sigray.corpora.samples import Sample, group_by_writer
from sigray.errors import UsageError
from sigray.evaluation.encoding import create_rng

DEFAULT_IMPOSTOR_COUNT = 150


@dataclass(frozen=True)
class SampleLimits:
    """Upper limits for each writer. None means no limit. The field names are JSON keys.

    Attributes:
        samples: The number of genuine signatures, and separately of skilled forgeries.
        page_samples: The same for the questioned images under a page condition. The references
            are still drawn from all `samples`.
        impostors: The number of random forgeries.

    Raises:
        UsageError: A limit is below 2.
    """

    samples: int | None = None
    page_samples: int | None = None
    impostors: int = DEFAULT_IMPOSTOR_COUNT

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and limit < 2:
                name = name.replace("_", " ")
                raise UsageError(f"The number of {name} per writer must be 2 or more, got {limit}.")


DEFAULT_LIMITS = SampleLimits()
CALIBRATION_LIMITS = SampleLimits(page_samples=4, impostors=600)
"""Thresholds depend more on the number of writers than on the number of pages per writer."""


def subsample_per_writer(samples: Sequence[Sample], max_count: int | None) -> list[Sample]:
    """Keep at most `max_count` genuine signatures and forgeries of each writer, in input order."""
    selected: set[Sample] = set()
    for writer_samples in group_by_writer(samples):
        for is_genuine in (True, False):
            candidates = [sample for sample in writer_samples if sample.is_genuine is is_genuine]
            order = create_rng(writer_samples[0].writer).permutation(len(candidates))
            selected.update(candidates[index] for index in order[:max_count])
    return [sample for sample in samples if sample in selected]
