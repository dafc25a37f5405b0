"""Overlap between labeled data and the training and tuning data that a manifest records."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sigray.corpora.pages import LabeledPage
from sigray.corpora.samples import Sample
from sigray.model.manifest import Manifest

type ItemKey = tuple[str, str]
"""A corpus name, and a writer name or page file name."""


@dataclass(frozen=True)
class TrainingOverlap:
    """Counts of one corpus's evaluated writers or pages. The field names are JSON keys."""

    corpus: str
    measured: int
    trained_on: int
    tuned_on: int


def get_item_key(item: Sample | LabeledPage) -> ItemKey:
    """Return the key by which a manifest identifies `item`."""
    return item.corpus, item.writer if isinstance(item, Sample) else item.path.name


def get_training_keys(manifest: Manifest) -> set[ItemKey]:
    """Return the writers and pages on which any part of the model was trained."""
    return _collect_keys(record.trained_on for record in manifest.recipes.values())


def get_tuning_keys(manifest: Manifest) -> set[ItemKey]:
    """Return the writers and pages on which the model was validated or calibrated."""
    return _collect_keys(record.tuned_on for record in manifest.recipes.values())


def group_names_by_corpus(items: Iterable[Sample | LabeledPage]) -> dict[str, list[str]]:
    """Return the sorted writer or page names of each corpus, as a manifest stores them."""
    names: dict[str, list[str]] = {}
    for corpus, name in sorted(set(map(get_item_key, items))):
        names.setdefault(corpus, []).append(name)
    return names


def compute_training_overlap(
    manifest: Manifest, items: Iterable[Sample | LabeledPage]
) -> list[TrainingOverlap]:
    """Return the overlap of each corpus in `items` with the data that `manifest` records."""
    training_keys, tuning_keys = get_training_keys(manifest), get_tuning_keys(manifest)
    return [
        TrainingOverlap(corpus, len(keys), len(keys & training_keys), len(keys & tuning_keys))
        for corpus, names in group_names_by_corpus(items).items()
        if (keys := {(corpus, name) for name in names})
    ]


def _collect_keys(listings: Iterable[Mapping[str, list[str]]]) -> set[ItemKey]:
    return {(corpus, name) for names in listings for corpus in names for name in names[corpus]}
