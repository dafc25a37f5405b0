"""Count the edited copies that are detected, and the distinct signatures that are flagged.

python benchmarks/copies.py CORPUS... --role validation [--writers 6]
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pyarrow.parquet as pq
from numpy.random import Generator
from PIL import Image

from benchmarks.copy_edits import COPY_EDITS
from sigray import SigrayError, Verifier
from sigray.batch import run_batch
from sigray.corpora.samples import discover_samples, group_by_writer, read_image
from sigray.corpora.splits import Split
from sigray.imaging import GrayImage, rescale
from sigray.io.document import open_document

REFERENCE_COUNT = 5
IMAGE_COUNT = 24
DOCUMENT_COPY_COUNT = 6
DUPLICATE_CORRELATION = 0.9
"""Two scans show the same signature if their best correlation under translation exceeds this."""


class Outcome(NamedTuple):
    """The result for one document. `kind` is `distinct`, or a copy's origin and edit."""

    kind: str
    verdict: str
    copy_of: str | None
    expected_source: str | None


def remove_near_duplicates(images: Iterable[GrayImage]) -> list[GrayImage]:
    """Keep one scan of each signature. BHSig260 has many twice, with slightly different crops."""
    unique_images: list[GrayImage] = []
    thumbnails: list[GrayImage] = []
    for image in images:
        thumbnail = rescale(image, 0.4)
        if not any(is_near_duplicate(thumbnail, other) for other in thumbnails):
            unique_images.append(image)
            thumbnails.append(thumbnail)
    return unique_images


def is_near_duplicate(image: GrayImage, other: GrayImage) -> bool:
    margins = np.maximum(np.subtract(image.shape, other.shape), 0) + 20
    padded = np.pad(other, margins[:, None], constant_values=np.median(other))
    correlation = cv2.matchTemplate(padded, image, cv2.TM_CCOEFF_NORMED).max()
    return bool(correlation > DUPLICATE_CORRELATION)


def iter_writer_images(
    corpora: list[Path], split: Split, max_writer_count: int, max_image_count: int
) -> Iterator[tuple[str, list[GrayImage]]]:
    """Yield each writer's name and distinct signatures. `max_writer_count` is per corpus."""
    samples, _ = discover_samples(corpora)
    genuine_samples = (sample for sample in samples if sample.is_genuine and sample.split is split)
    writer_counts = Counter[str]()
    for writer_samples in group_by_writer(genuine_samples):
        corpus, writer = writer_samples[0].corpus, writer_samples[0].writer
        if writer_counts[corpus] < max_writer_count:
            images = (read_image(sample.path) for sample in writer_samples[:max_image_count])
            if len(unique_images := remove_near_duplicates(images)) > REFERENCE_COUNT:
                writer_counts[corpus] += 1
                yield f"{corpus}-{writer}", unique_images


def verify_reference_copies(
    verifier: Verifier, signer: str, images: list[GrayImage], rng: Generator
) -> Iterator[Outcome]:
    """Enroll `signer` from `images`, and verify one copy of a reference for each edit.

    They are verified one at a time, because in a batch they would also match each other.
    """
    ids_by_hash = {item.document_sha256: item.id for item in verifier.enroll(signer, images)}
    for (edit_name, apply_edit), image in zip(COPY_EDITS.items(), cycle(images)):
        result = verifier.verify(signer, apply_edit(image, rng))
        expected_source = ids_by_hash.get(open_document(image).sha256)
        yield Outcome(f"reference {edit_name}", result.verdict, result.copy_of, expected_source)


def save_documents(
    input_directory: Path,
    signer: str,
    images: list[GrayImage],
    edit_names: Iterator[str],
    rng: Generator,
) -> dict[str, str]:
    """Save `images` as documents, and a copy of the first few, each with the next of `edit_names`.

    Returns:
        The expected `copy_of` value for the document name of each copy.
    """
    documents = {f"{signer}/{index}.distinct.png": image for index, image in enumerate(images)}
    copy_sources = {}
    for source, edit_name in zip(list(documents)[:DOCUMENT_COPY_COUNT], edit_names, strict=False):
        name = f"{signer}/copy.document {edit_name}.png"
        documents[name], copy_sources[name] = COPY_EDITS[edit_name](documents[source], rng), source
    (input_directory / signer).mkdir(parents=True)
    for name, image in documents.items():
        Image.fromarray(image).save(input_directory / name, compress_level=1)
    return copy_sources


def print_outcomes(outcomes: list[Outcome]) -> None:
    """Print the counts for each kind of document, and for all the copies of each origin."""
    counts_by_kind: dict[str, Counter[str]] = defaultdict(Counter)
    for kind, label, copy_of, expected_source in outcomes:
        if copy_of:
            label += ", correct source" if copy_of == expected_source else ", wrong source"
        counts_by_kind[kind][label] += 1
        if kind != "distinct":
            counts_by_kind[f"{kind.split()[0]}, all edits"][label] += 1
    for kind, counts in sorted(counts_by_kind.items()):
        summary = "; ".join(f"{count} {label}" for label, count in counts.most_common())
        print(f"{kind} ({counts.total()}): {summary}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path)
    parser.add_argument("--role", type=Split, default=Split.VALIDATION)
    parser.add_argument("--writers", type=int, default=6, help="maximum writers per corpus")
    arguments, edit_names = parser.parse_args(), cycle(COPY_EDITS)
    writers = iter_writer_images(arguments.corpora, arguments.role, arguments.writers, IMAGE_COUNT)
    outcomes: list[Outcome] = []
    copy_sources: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as directory:
        input_directory, output_directory = Path(directory, "in"), Path(directory, "out")
        verifier = Verifier(store=Path(directory, "signers.db"))
        for signer, images in writers:
            rng = np.random.default_rng(list(signer.encode()))
            references, documents = images[:REFERENCE_COUNT], images[REFERENCE_COUNT:]
            try:
                outcomes += verify_reference_copies(verifier, signer, references, rng)
            except SigrayError as error:
                print(f"{signer} is excluded as {error.reason}.")
                continue
            copy_sources |= save_documents(input_directory, signer, documents, edit_names, rng)
        run_batch(input_directory, output_directory, verifier, signer_from_folder=True, workers=0)
        rows = pq.read_table(output_directory / "results.parquet").to_pylist()
    for row in rows:
        name, copy_of = row["document"], row["copy_of"]
        if copy_sources.get(copy_of) != name:  # The original of a copy is flagged by design.
            kind = name.split(".")[-2]
            outcomes.append(Outcome(kind, row["verdict"], copy_of, copy_sources.get(name)))
    print_outcomes(outcomes)


if __name__ == "__main__":
    main()
