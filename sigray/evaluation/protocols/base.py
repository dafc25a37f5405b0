"""The input and output types of published protocols."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sigray.corpora.samples import Sample, index_by_writer
from sigray.corpora.triplets import WriterIndices
from sigray.evaluation.metrics import Estimate
from sigray.model import FloatArray, Model

SCORER_BATCH_SIZE = 64


@dataclass(frozen=True)
class ProtocolResult:
    """One metric of a published protocol. The field names are JSON keys."""

    corpus: str
    case: str
    figure: str
    """The name of the metric."""
    value: Estimate
    published: float | None = None
    """The value that the publication reports for its own model and writers."""


@dataclass(frozen=True, eq=False)
class EncodedCorpus:
    """One model's features of one corpus. `features` is None for an unusable sample."""

    samples: Sequence[Sample]
    features: Sequence[FloatArray | None]
    model: Model

    @property
    def name(self) -> str:
        return self.samples[0].corpus

    @cached_property
    def writers(self) -> list[WriterIndices]:
        """The writers with at least two genuine signatures and one skilled forgery."""
        return [
            WriterIndices(np.array(genuine), np.array(forged))
            for genuine, forged in index_by_writer(self.samples)
            if len(genuine) > 1 and forged
        ]

    def has_features(self, indices: np.ndarray) -> np.ndarray:
        """Return a boolean mask of the samples at `indices` that have features."""
        return np.array([self.features[index] is not None for index in indices], bool)

    def stack_features(self, indices: np.ndarray) -> FloatArray:
        """Stack the features of the samples at `indices`, which must all have features."""
        return np.array([self.features[index] for index in indices], np.float32)

    def compute_scores(
        self, reference_index: int, questioned_indices: np.ndarray, graph: str = "scorer"
    ) -> np.ndarray:
        """Score samples against one reference. A score is infinite if either lacks features."""
        scores = np.full(len(questioned_indices), np.inf)
        if (reference := self.features[reference_index]) is not None:
            usable_rows = np.flatnonzero(self.has_features(questioned_indices))
            for start in range(0, len(usable_rows), SCORER_BATCH_SIZE):
                rows = usable_rows[start : start + SCORER_BATCH_SIZE]
                questioned = self.stack_features(questioned_indices[rows])
                scores[rows] = self.model.run_graph(graph, questioned, reference[None])[:, 0]
        return scores


@dataclass(frozen=True)
class PublishedProtocol:
    """A protocol, with the title of its table and a warning about its interpretation."""

    title: str
    warning: str
    evaluate: Callable[[EncodedCorpus], Iterator[ProtocolResult]]
