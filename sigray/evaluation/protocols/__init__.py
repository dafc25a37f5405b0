"""Evaluation protocols from publications, for comparison with their results.

Like the publications, they keep duplicate images and compare one encoding of each image, without
the pipeline's rotation retries and grouping.
"""

from collections.abc import Sequence

from sigray.errors import UsageError
from sigray.evaluation.encoding import EncodedSample
from sigray.evaluation.protocols import pairs, stacking, thesis
from sigray.evaluation.protocols.base import EncodedCorpus, ProtocolResult
from sigray.model import Model

__all__ = ["PROTOCOLS", "ProtocolResult", "ProtocolRunner"]

PROTOCOLS = {"pairs": pairs.PROTOCOL, "thesis": thesis.PROTOCOL, "stacking": stacking.PROTOCOL}


class ProtocolRunner:
    """Runs published protocols on one corpus at a time.

    Attributes:
        results: The accumulated results, by model index and then by protocol name.

    Raises:
        UsageError: A name is unknown, or no model supports the protocol.
    """

    def __init__(self, names: Sequence[str], models: Sequence[Model]) -> None:
        if unknown := [name for name in names if name not in PROTOCOLS]:
            raise UsageError(f"Unknown protocol {unknown[0]!r}. Use one of {', '.join(PROTOCOLS)}.")
        if "stacking" in names and not any(model.ensemble_members for model in models):
            raise UsageError("The protocol stacking needs a model from the recipe signet-stack.")
        self._models = models
        self.results: list[dict[str, list[ProtocolResult]]] = [
            {name: [] for name in names} for _ in models
        ]

    def evaluate_corpus(self, encoded_samples: Sequence[EncodedSample]) -> None:
        """Append the results of one corpus to `results`."""
        for index, model in enumerate(self._models):
            images = (item.images["scanned"][index] for item in encoded_samples)
            features = [
                None if image.reference_index is None else image.features[image.reference_index]
                for image in images
            ]
            corpus = EncodedCorpus([item.sample for item in encoded_samples], features, model)
            for name, results in self.results[index].items():
                results += PROTOCOLS[name].evaluate(corpus) if corpus.writers else ()
