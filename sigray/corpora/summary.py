"""Human-readable summaries of discovered and preprocessed corpora."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from sigray.corpora.cache import PreprocessedDataset
from sigray.corpora.pages import LabeledPage
from sigray.corpora.samples import Sample, group_by_writer
from sigray.corpora.splits import Split
from sigray.io.storage import StoragePath

NO_SAMPLES_MESSAGE = (
    "No labeled signatures were found. Arrange them as SIGNER/genuine/FILE and "
    "SIGNER/forged/FILE, list them in a CSV file, or give a public corpus in its original layout."
)


def summarize_dataset(dataset: PreprocessedDataset[Any]) -> Iterator[str]:
    """Yield a line of counts for each corpus, then a line for each reason for skipping files."""
    all_items = dataset.get_items(*Split)
    for corpus in dict.fromkeys(item.corpus for item in all_items):
        items = [item for item in all_items if item.corpus == corpus]
        if isinstance(items[0], Sample):
            counts = Counter(samples[0].split for samples in group_by_writer(items))
            genuine_count = sum(sample.is_genuine for sample in items)
            label = f"{genuine_count:,} genuine and {len(items) - genuine_count:,} forged; writers"
        else:
            counts, label = Counter(page.split for page in items), "pages"
        yield f"{corpus}: {label}: " + ", ".join(f"{counts[split]:,} {split}" for split in Split)
    for reason, items in dataset.skipped.items():
        yield _describe_skipped([item.path for item in items], reason)


def describe_unlabeled_images(paths: Sequence[StoragePath], pages: Sequence[LabeledPage]) -> str:
    """Return a line about the `paths` that are not among `pages`, or "" if there are none."""
    unlabeled_paths = sorted(set(paths) - {page.path for page in pages}, key=str)
    return _describe_skipped(unlabeled_paths, "in no known layout") if unlabeled_paths else ""


def _describe_skipped(paths: Sequence[StoragePath], reason: str) -> str:
    return f"Skipped {len(paths):,} ({reason}): {paths[0]}" + " and others" * (len(paths) > 1)
