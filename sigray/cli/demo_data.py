"""The demo's synthetic archive, with its ground truth and the signature cards to enroll."""

import csv
import shutil
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from sigray.corpora.synthetic import (
    AnnotatedPage,
    SyntheticWriter,
    render_card,
    render_cheque,
    render_letter,
)
from sigray.errors import UsageError

MARKER_FILE_NAME = ".sigray-demo"
WRITERS = {f"account-{seed:02}": SyntheticWriter(seed) for seed in range(1, 7)}
SIGNATURES_PER_CARD = 5


def write_demo_data(directory: Path) -> dict[tuple[str, str], str]:
    """Write `cards/`, `archive/`, `claims.csv` and the files used in the manual's examples.

    Returns:
        The ground truth by `(document, signer)`.

    Raises:
        UsageError: `directory` is not empty and was not created by an earlier demo.
    """
    marker_path = directory / MARKER_FILE_NAME
    if directory.exists() and any(directory.iterdir()) and not marker_path.exists():
        raise UsageError(f"{directory} contains other files. Choose a new directory with --out.")
    directory.mkdir(parents=True, exist_ok=True)
    marker_path.touch()
    for seed, (signer, writer) in enumerate(WRITERS.items()):
        signatures = [writer.sign(attempt) for attempt in range(SIGNATURES_PER_CARD)]
        _save_pages(directory / "cards" / signer / "card.png", [render_card(signatures, seed)])
    ground_truth: dict[tuple[str, str], str] = {}
    for name, pages, labels in _generate_documents():
        _save_pages(directory / "archive" / name, pages)
        ground_truth |= {(name, signer): label for signer, label in labels.items()}
    with (directory / "claims.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("document", "signer"), *ground_truth])

    signer, writer = next(iter(WRITERS.items()))
    shutil.copyfile(directory / "cards" / signer / "card.png", directory / "card.png")
    _save_pages(directory / "cheque.png", [render_cheque(writer.sign(13), 18)])
    contract = [render_letter([], 19), render_letter([writer.sign(14)], 20)]
    _save_pages(directory / "contract.pdf", contract)
    return ground_truth


def _generate_documents() -> Iterator[tuple[str, list[AnnotatedPage], dict[str, str]]]:
    """Yield each document's name, pages, and ground truth by claimed signer.

    Each signer has a genuine and a forged document. Five special cases follow.
    """
    for signer_index, (signer, writer) in enumerate(WRITERS.items()):
        signatures = {"genuine": writer.sign(10), "forged": writer.forge(0)}
        for number, (label, signature) in enumerate(signatures.items(), 2 * signer_index + 1):
            if (number + signer_index) % 2:
                name, page = f"letters/{number:02}.pdf", render_letter([signature], number)
            else:
                name, page = f"cheques/{number:02}.jpg", render_cheque(signature, number)
            yield name, [page], {signer: label}
    first, second, third, *_ = WRITERS
    signed_page = render_letter([WRITERS[first].sign(11), WRITERS[second].sign(11)], 14)
    contract = [render_letter([], 13), signed_page]
    yield "contracts/13.tif", contract, {first: "genuine", second: "genuine"}
    page = render_cheque(WRITERS[second].sign(12), 14)
    yield "cheques/14.jpg", [page], {third: "signed by someone else"}
    page = render_letter([WRITERS[third].sign(0)], 15)
    yield "letters/15.png", [page], {third: "pasted from the card"}
    yield "letters/16.pdf", [render_letter([], 16)], {first: "not signed"}
    yield "letters/17.pdf", [], {second: "an empty file"}


def _save_pages(path: Path, pages: list[AnnotatedPage]) -> None:
    """Write `pages` in the format given by the suffix of `path`. No pages give an empty file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not pages:
        path.write_bytes(b"")
        return
    first_image, *other_images = (Image.fromarray(page.pixels) for page in pages)
    first_image.save(path, append_images=other_images, dpi=(200, 200), compress_level=1)
