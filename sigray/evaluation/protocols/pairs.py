"""The pairwise protocol of most published EERs, for a model and each of its ensemble members."""

from collections.abc import Iterator

import numpy as np

from sigray.evaluation.metrics import estimate_eer
from sigray.evaluation.protocols.base import EncodedCorpus, ProtocolResult, PublishedProtocol

WHOLE_MODEL_CASE = "whole model"


def evaluate_pairs(corpus: EncodedCorpus) -> Iterator[ProtocolResult]:
    """Yield the skilled EER with each genuine signature in turn as the only reference."""
    graphs = {f"{name} alone": graph for name, graph in corpus.model.ensemble_members.items()}
    for case, graph in (graphs | {WHOLE_MODEL_CASE: "scorer"}).items():
        genuine_scores, forged_scores = [], []
        for genuine, forged in corpus.writers:
            rows = [
                corpus.compute_scores(index, genuine[genuine != index], graph) for index in genuine
            ]
            genuine_scores.append(np.ravel(rows))
            rows = [corpus.compute_scores(index, forged, graph) for index in genuine]
            forged_scores.append(np.ravel(rows))
        eer = estimate_eer(genuine_scores, forged_scores)
        yield ProtocolResult(corpus.name, case, "skilled EER", eer)


PROTOCOL = PublishedProtocol(
    title="Protocol pairs, %: each genuine signature as the only reference, with duplicates kept",
    warning="The protocol pairs counts repeated images, as published EERs do. This lowers the EER, "
    "because a signature always matches its own copy.",
    evaluate=evaluate_pairs,
)
