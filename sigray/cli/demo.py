"""The `demo` command."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from sigray.cli import options
from sigray.cli.batch import print_summary
from sigray.cli.console import print_line, print_table
from sigray.cli.progress import show_progress_bar
from sigray.cli.signers import group_files_by_signer


def run_demo(
    directory: Annotated[
        Path, Option("--out", metavar="DIR", help="Directory for the demo's data and results.")
    ] = Path("sigray-demo"),
    model: options.Model = None,
) -> None:
    """Generate a small synthetic archive, verify it and write a report.

    The demo uses its own store and does not modify yours. Its directory contains the files used
    in the other commands' examples.

    Example: sigray demo
    """
    import pyarrow.parquet as pq

    from sigray.batch import run_batch
    from sigray.batch.tables import PARQUET_FILE_NAME
    from sigray.cli.demo_data import write_demo_data
    from sigray.verifier import Verifier

    verifier = Verifier(model, directory / "signers.db")
    with show_progress_bar("Enrolling") as report_progress:
        ground_truth = write_demo_data(directory)
        cards = group_files_by_signer(directory / "cards")
        for index, (signer, files) in enumerate(cards.items()):
            report_progress(index, len(cards))
            verifier.enroll(signer, files)
    print_line(f"Wrote a synthetic archive to {directory}, and enrolled {len(cards)} signers.")
    print_line()
    start_time, output_directory = time.monotonic(), directory / "results"
    archive, claims = directory / "archive", directory / "claims.csv"
    with show_progress_bar("Verifying") as progress:
        summary = run_batch(
            archive, output_directory, verifier, claims, workers=0, progress=progress
        )
    table_rows = []
    for row in pq.read_table(output_directory / PARQUET_FILE_NAME).to_pylist():
        claim = row["document"], row["signer"]
        table_rows.append((*claim, ground_truth.get(claim, ""), row["verdict"], row["reason"]))
    print_table(("document", "signer", "truth", "verdict", "reason"), table_rows)
    print_summary(summary, output_directory, start_time)
    print_line(f"Next, in {directory}, try: sigray compare cheque.png card.png")
