"""Enroll Tobacco800's signers from one letter each, and verify the other pages with `sigray batch`.

python benchmarks/letters.py CORPORA/tobacco800 --role validation
"""

import argparse
import csv
import random
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from sigray import SigrayError, Verifier
from sigray.corpora.pages import LabeledPage, discover_pages
from sigray.evaluation.metrics import estimate_eer


def enroll_signers(
    pages: list[LabeledPage], signers: set[str], store_path: Path
) -> dict[str, Path]:
    """Enroll each signer from their first usable page, and return that page's path by signer.

    The labeled box is used only if the page has several signatures or is rejected without it.
    """
    verifier = Verifier(store=store_path)
    reference_paths: dict[str, Path] = {}
    for page in pages:
        for signer, box in zip(page.signers, page.boxes, strict=True):
            if signer not in signers or signer in reference_paths:
                continue
            for region in [box] if len(page.boxes) > 1 else [None, box]:
                try:
                    verifier.enroll(signer, Path(page.path), box=region)
                except SigrayError as error:
                    print(f"{signer}: rejected as {error.reason} with box={region}")
                else:
                    reference_paths[signer] = Path(page.path)
                    break
    return reference_paths


def verify_claims(work_directory: Path, title: str, claims: list[tuple[str, str]]) -> np.ndarray:
    """Print the verdict counts for (document, signer) claims, and return each one's best score."""
    with (work_directory / "claims.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("document", "signer"), *claims])
    command = [sys.executable, "-m", "sigray", "batch", "pages", "--claims", "claims.csv"]
    options = ["--store", "signers.db", "--out", "out"]
    subprocess.run([*command, *options], cwd=work_directory, check=True, stdout=subprocess.DEVNULL)
    table = pq.read_table(work_directory / "out/results.parquet")
    rows = [row for row in table.to_pylist() if row["signer"]]
    print(f"{title}: {len(rows)}")
    verdict_counts = Counter((row["verdict"], row["reason"]) for row in rows)
    for (verdict, reason), count in verdict_counts.most_common():
        print(f"  {count:4} {verdict} ({reason})")
    row_scores = ([signature["score"] for signature in row["signatures"]] for row in rows)
    return np.array([min(scores, default=np.inf) for scores in row_scores])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--role", default="validation")
    arguments = parser.parse_args()
    all_pages, splits_by_signer = discover_pages([arguments.corpus]), defaultdict(set)
    for page in all_pages:
        for signer in filter(None, page.signers):
            splits_by_signer[signer].add(page.split)
    signers = {signer for signer, splits in splits_by_signer.items() if splits == {arguments.role}}
    pages = [page for page in all_pages if page.split == arguments.role]

    with tempfile.TemporaryDirectory() as directory:
        work_directory = Path(directory)
        reference_paths = enroll_signers(pages, signers, work_directory / "signers.db")
        questioned_pages = [page for page in pages if page.path not in reference_paths.values()]
        print(f"{len(reference_paths)} signers enrolled; {len(questioned_pages)} other pages")
        (work_directory / "pages").mkdir()
        rng = random.Random(0)
        true_claims: list[tuple[str, str]] = []
        false_claims: list[tuple[str, str]] = []
        unsigned_claims: list[tuple[str, str]] = []
        for page in questioned_pages:
            name = page.path.name
            (work_directory / "pages" / name).symlink_to(page.path)
            true_claims += [
                (name, signer)
                for signer in dict.fromkeys(page.signers)
                if signer in reference_paths
            ]
            wrong_signer = rng.choice(sorted(reference_paths.keys() - set(page.signers)))
            (false_claims if page.boxes else unsigned_claims).append((name, wrong_signer))
        true_scores = verify_claims(work_directory, "True claims", true_claims)
        false_scores = verify_claims(work_directory, "False claims on signed pages", false_claims)
        verify_claims(work_directory, "Claims on unsigned pages", unsigned_claims)
    print(f"EER of true and false claims: {estimate_eer([true_scores], [false_scores])[0]:.1%}")


if __name__ == "__main__":
    main()
