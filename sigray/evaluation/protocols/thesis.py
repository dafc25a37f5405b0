"""Tables 9 and 11 to 13 of the Xception triplet thesis (Phạm and Nguyễn, 2021)."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from sklearn.metrics import precision_recall_curve

from sigray.corpora.triplets import MAX_SAMPLES_PER_CLASS, WriterIndices
from sigray.evaluation import metrics
from sigray.evaluation.metrics import Estimate, WriterArrays
from sigray.evaluation.protocols.base import EncodedCorpus, ProtocolResult, PublishedProtocol

type ScoreFunction = Callable[[int, np.ndarray], np.ndarray]
"""Takes the index of a reference and the indices of questioned images, and returns scores."""

TRIPLET_TABLE_NAME = "Table 9: triplets"
TABLE_NAMES = (
    "Table 11: skilled forgeries",
    "Table 12: with others' forgeries",
    "Table 13: with others' genuine too",
)
METRIC_NAMES = ("AUC", "error", "FAR", "FRR", "EER")
"""`error` is the thesis's "ERR", which is the fraction of misclassified pairs and not an EER."""

_PUBLISHED_PERCENTAGES = {
    "dutch": (80, 65.11, 50, 70.39, 18.82, 98.41, 75, 75.75, 13.73, 98, 79.98, 81.14, 18.83),
    "cedar": (72.84, 68.21, 34.55, 52.09, 16.15, 96.69, 42.84, 45, 16, 97.73, 54.09, 55.73, 16.32),
    "bengali": (
        *(81.8, 86.16, 22.75, 18.57, 27.97),
        *(99.34, 14.18, 13.66, 27.97, 99.32, 30.9, 30.96, 27.97),
    ),
}
"""The triplet accuracy, then the first four `METRIC_NAMES` for each of the `TABLE_NAMES`."""


def evaluate_thesis(corpus: EncodedCorpus) -> Iterator[ProtocolResult]:
    """Yield the triplet accuracy, then the metrics of each table."""
    tables = compute_base_scores(corpus.writers, corpus.compute_scores)
    threshold = select_f1_threshold(*tables[TABLE_NAMES[0]])
    accuracy = estimate_triplet_accuracy(corpus.writers, corpus.compute_scores)
    rows = [(TRIPLET_TABLE_NAME, "accuracy", accuracy)]
    for table, scores in tables.items():
        rows += ((table, *item) for item in compute_table_metrics(*scores, threshold).items())
    percentages = iter(_PUBLISHED_PERCENTAGES.get(corpus.name, ()))
    for table, metric_name, estimate in rows:
        percentage = None if metric_name == "EER" else next(percentages, None)
        published = percentage and round(percentage / 100, 4)
        yield ProtocolResult(corpus.name, table, metric_name, estimate, published)


def compute_base_scores(
    writers: Sequence[WriterIndices], score: ScoreFunction
) -> dict[str, tuple[WriterArrays, WriterArrays]]:
    """Score all images against one random genuine "base" signature of each writer.

    Returns:
        The genuine and forged scores, by table name. In the order of the tables, the forged class
        is the writer's forgeries, all forgeries, and all but the writer's genuine signatures.
    """
    rng = np.random.default_rng(0)
    forged_indices = np.concatenate([writer.forged for writer in writers])
    indices = np.concatenate([forged_indices, *(writer.genuine for writer in writers)])
    is_forged = np.arange(len(indices)) < len(forged_indices)
    genuine_scores, forged_scores = [], []
    for writer in writers:
        scores = score(base_index := rng.choice(writer.genuine), indices)
        is_genuine = np.isin(indices, writer.genuine)
        genuine_scores.append(scores[is_genuine & (indices != base_index)])
        masks = np.isin(indices, writer.forged), is_forged, ~is_genuine
        forged_scores.append([scores[mask] for mask in masks])
    return {
        name: (genuine_scores, [by_table[index] for by_table in forged_scores])
        for index, name in enumerate(TABLE_NAMES)
    }


def select_f1_threshold(genuine: WriterArrays, forged: WriterArrays) -> float:
    """Return the threshold that maximizes F1, where a score at or above it means forged."""
    scores = np.concatenate([*genuine, *forged])
    is_forged = np.arange(len(scores)) >= sum(map(len, genuine))
    precision, recall, thresholds = precision_recall_curve(is_forged, scores.clip(max=1e30))
    return float(thresholds[(precision * recall / (precision + recall + 1e-9))[:-1].argmax()])


def compute_table_metrics(
    genuine: WriterArrays, forged: WriterArrays, threshold: float
) -> dict[str, Estimate]:
    """Return each of the `METRIC_NAMES`. The thesis's "AUC" is the average precision."""
    false_accepts = [scores < threshold for scores in forged]
    false_rejects = [scores >= threshold for scores in genuine]
    errors = [np.concatenate(pair) for pair in zip(false_accepts, false_rejects, strict=True)]
    estimates = (
        metrics.estimate_average_precision(genuine, forged),
        *map(metrics.estimate_mean, (errors, false_accepts, false_rejects)),
        metrics.estimate_eer(genuine, forged),
    )
    return dict(zip(METRIC_NAMES, estimates, strict=True))


def estimate_triplet_accuracy(writers: Sequence[WriterIndices], score: ScoreFunction) -> Estimate:
    """Estimate the fraction of triplets whose positive scores lower than their negative."""
    is_correct = []
    for writer in writers:
        genuine, forged = (indices[:MAX_SAMPLES_PER_CLASS] for indices in writer)
        comparisons = [
            score(anchor, genuine[position + 1 :])[:, None] < score(anchor, forged)
            for position, anchor in enumerate(genuine[:-1])
        ]
        is_correct.append(np.concatenate(comparisons))
    return metrics.estimate_mean(is_correct)


PROTOCOL = PublishedProtocol(
    title="Protocol thesis, %: one base signature per writer. AUC is the average precision",
    warning="The protocol thesis uses one reference per writer, so its variance is high. Its "
    "threshold is optimized on the pairs of Table 11. Most pairs in Tables 12 and 13 are from "
    "other writers, so even random scores give a high AUC. It does not predict accuracy in use.",
    evaluate=evaluate_thesis,
)
