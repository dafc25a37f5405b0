"""The `batch` command."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from sigray.cli import options
from sigray.cli.console import format_count, print_error, print_json, print_line, print_table
from sigray.cli.progress import print_resume_hint_on_interrupt, show_progress_bar
from sigray.cli.remedies import add_remedy
from sigray.errors import SigrayError
from sigray.io.storage import StoragePath, parse_storage_path
from sigray.runtime.config import DEFAULT_ERROR_RATE

if TYPE_CHECKING:
    from sigray.batch import BatchSummary

MAX_PRINTED_CLAIM_ERRORS = 10


def verify_directory(
    directory: Annotated[str, Argument(help="A directory of documents, or a ZIP file of them.")],
    output_directory: Annotated[
        str, Option("--out", metavar="DIR", help="Output directory for the results and the report.")
    ],
    claims: Annotated[
        str | None,
        Option(metavar="FILE", help="The expected signers by document: CSV, Excel or Parquet."),
    ] = None,
    document_column: Annotated[
        str | None,
        Option(metavar="NAME", help="The claims file's column of documents. Default: document."),
    ] = None,
    signer_column: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A column of signers. May be repeated. Default: signer."),
    ] = None,
    signer_from_folder: Annotated[
        bool, Option("--signer-from-folder", help="Each subdirectory is named after its signer.")
    ] = False,
    workers: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Ray actors, or 0 for no Ray. Default: by input size."),
    ] = None,
    model: options.Model = None,
    store: options.Store = None,
    false_accept: options.FalseAccept = DEFAULT_ERROR_RATE,
    false_reject: options.FalseReject = DEFAULT_ERROR_RATE,
    as_json: options.Json = False,
) -> None:
    """Verify every document in a directory, and write a report.

    Enroll the claimed signers first, for example with `sigray enroll --from cards`. Without
    claims, each document is signed or unsigned. DIRECTORY, --claims and --out may be s3:// URIs.

    An interrupted batch resumes when it is run again. Exits with 0 regardless of the verdicts,
    and with 2 if it failed or every row is an error.

    Example: sigray batch archive --claims claims.csv --out results
    """
    from sigray.batch import run_batch
    from sigray.batch.output import OutputDirectoryInUseError
    from sigray.io.tables import MissingColumnsError
    from sigray.results import Verdict
    from sigray.verifier import Verifier

    start_time = time.monotonic()
    verifier = Verifier(model, store, false_accept=false_accept, false_reject=false_reject)
    with (
        add_remedy(MissingColumnsError, "Name others with --document-column and --signer-column."),
        add_remedy(OutputDirectoryInUseError, "Choose another with --out."),
        print_resume_hint_on_interrupt(),
        show_progress_bar("Verifying") as report_progress,
    ):
        summary = run_batch(
            directory,
            output_directory,
            verifier,
            claims,
            signer_from_folder,
            workers,
            report_progress,
            document_column=document_column,
            signer_columns=signer_column or (),
            warn=_print_claim_errors,
        )
    if as_json:
        print_json(vars(summary))
    else:
        print_table(("verdict", "rows"), [row for row in summary.verdicts.items() if row[1]])
        print_summary(summary, parse_storage_path(output_directory), start_time)
    raise typer.Exit(2 if summary.verdicts[Verdict.ERROR] == sum(summary.verdicts.values()) else 0)


def print_summary(summary: BatchSummary, output_directory: StoragePath, start_time: float) -> None:
    """Print the counts, the time since `start_time` (`time.monotonic`) and the output paths."""
    line = f"{format_count(summary.documents, 'document')} in {time.monotonic() - start_time:.1f} s"
    line += " on Ray" if summary.on_ray else ""
    line += f"; {summary.resumed:,} kept from an unfinished batch" if summary.resumed else ""
    line += f"; {format_count(summary.skipped, 'system file')} skipped" if summary.skipped else ""
    print_line()
    print_line(f"{line}.")
    report_path = output_directory / "report.html"
    print_line(f"Open {report_path}. The rows are in results.csv and results.parquet beside it.")


def _print_claim_errors(errors: Sequence[SigrayError]) -> None:
    for error in errors[:MAX_PRINTED_CLAIM_ERRORS]:
        print_error(error)
    if (omitted_count := len(errors) - MAX_PRINTED_CLAIM_ERRORS) > 0:
        print_error(f"{format_count(omitted_count, 'more error')} omitted.")
    print_error("These claims cannot be checked. The batch continues with the others.")
