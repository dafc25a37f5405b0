"""Print verification and detection rates on paperwork, in %, with 95% intervals."""

import argparse
import json
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks.paperwork.canvas import FONT_FILES
from benchmarks.paperwork.context import Context
from benchmarks.paperwork.corpora import Corpora
from benchmarks.paperwork.detection import DETECTION_ROWS
from benchmarks.paperwork.metrics import Rate
from benchmarks.paperwork.report import format_table, write_contact_sheet
from benchmarks.paperwork.verification import CONDITIONS, measure_verification
from sigray import Verifier


def parse_arguments() -> argparse.Namespace:
    parser, rows = argparse.ArgumentParser(description=__doc__), [*CONDITIONS, *DETECTION_ROWS]
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--role", choices=["validation", "test"], required=True)
    parser.add_argument("--fonts", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument(
        "--rows", nargs="+", choices=rows, default=rows, metavar="NAME", help=", ".join(rows)
    )
    parser.add_argument("--size", type=int, default=30, help="writers or generated pages per row")
    parser.add_argument("--out", type=Path, metavar="DIRECTORY", help="for JSON and contact sheets")
    arguments = parser.parse_args()
    if arguments.size < 1:
        parser.error(f"--size must be at least 1, got {arguments.size}")
    if not (arguments.corpora / "writers.csv").is_file():
        parser.error(f"corpora directory {arguments.corpora} has no writers.csv")
    fonts = [name for names in FONT_FILES.values() for name in names]
    if missing := [name for name in fonts if not (arguments.fonts / name).is_file()]:
        parser.error(f"--fonts directory {arguments.fonts} is missing {', '.join(missing)}")
    return arguments


def measure_rows(
    context: Context, rows: list[str], output_directory: Path | None
) -> dict[str, dict[str, Rate]]:
    rates = {}
    for row in rows:
        start = time.process_time()
        context.failures.clear()
        measure = DETECTION_ROWS.get(row)
        rates[row] = measure(context) if measure else measure_verification(context, row)
        if output_directory:
            output_directory.mkdir(parents=True, exist_ok=True)
            write_contact_sheet(context.failures, output_directory / f"{row}.png")
        print(f"{row}: {time.process_time() - start:.1f} CPU seconds", file=sys.stderr)
    return rates


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as directory:
        verifier = Verifier(store=Path(directory) / "signers.db")
        corpora = Corpora(arguments.corpora, arguments.role)
        context = Context(corpora, arguments.fonts, arguments.size, verifier)
        rates = measure_rows(context, arguments.rows, arguments.out)
    for names, columns in (CONDITIONS, None), (DETECTION_ROWS, ["signed", "uncertain_mark"]):
        if selected := {row: rates[row] for row in rates if row in names}:
            print(format_table(selected, columns), end="\n\n")
    if arguments.out:
        report = {"role": arguments.role, "size": arguments.size, "rows": rates}
        (arguments.out / "figures.json").write_text(json.dumps(report, indent=1, default=asdict))


if __name__ == "__main__":
    main()
