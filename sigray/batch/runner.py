"""The entry point of a batch: plan the tasks, execute them and write the output."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sigray.batch.claims import ClaimTable, infer_claims_from_directories, read_claims
from sigray.batch.execution import execute_tasks
from sigray.batch.journal import format_resume_message, open_journal
from sigray.batch.listing import list_documents
from sigray.batch.output import prepare_output_directory, stage_output_atomically
from sigray.batch.planning import Task, plan_tasks
from sigray.batch.report import ReportWriter
from sigray.batch.tables import write_tables
from sigray.batch.worker import TaskOutput, Worker
from sigray.errors import (
    MissingFileError,
    SigrayError,
    StorageError,
    UnknownSignerError,
    UsageError,
)
from sigray.io.storage import StoragePath, parse_storage_path
from sigray.results import Result, Verdict
from sigray.verification.matcher import Profile
from sigray.verifier import Verifier


@dataclass(frozen=True)
class BatchSummary:
    """The counts of a finished batch. The field names are the keys of `sigray batch --json`.

    Attributes:
        documents: Number of documents, including claimed ones that do not exist.
        skipped: Number of system files ignored, such as `Thumbs.db`.
        unmatched: Number of rows of the claims file that match no document or several.
        resumed: Number of documents whose results came from an interrupted batch's journal.
        verdicts: Number of result rows for each verdict.
        on_ray: Whether the documents were analyzed on Ray.
    """

    documents: int
    skipped: int
    unmatched: int
    resumed: int
    verdicts: dict[Verdict, int]
    on_ray: bool


def run_batch(
    input_directory: str | StoragePath,
    output_directory: str | StoragePath,
    verifier: Verifier,
    claims: str | StoragePath | None = None,
    signer_from_folder: bool = False,
    workers: int | None = None,
    progress: Callable[[int, int], None] = lambda completed, total: None,
    *,
    document_column: str | None = None,
    signer_columns: Sequence[str] = (),
    warn: Callable[[Sequence[SigrayError]], None] = lambda errors: None,
) -> BatchSummary:
    """Verify every document in a directory, and write one result row per document and claim.

    An interrupted batch resumes when it is run again with the same `output_directory`.

    Args:
        input_directory: Path or `s3://` URI of a directory or a ZIP file.
        output_directory: Path or `s3://` URI. An earlier batch's output there is replaced.
        verifier: Provides the model, the target error rates and the enrolled signers.
        claims: Path or `s3://` URI of a CSV, Excel or Parquet claims file.
        signer_from_folder: Claim each document for the signer that its top-level directory names.
        workers: Number of Ray actors, 0 to run in this process, or None to decide by input size.
        progress: Receives the number of analyzed documents and the total. The copy search runs
            after the last document.
        document_column: The claims file's column of documents. Defaults to "document".
        signer_columns: The claims file's columns of signers. Defaults to "signer".
        warn: Called before the first document, with an error for each unmatched claim row and
            each signer whose references cannot be loaded. Not called if there are none.

    Raises:
        UsageError: The arguments conflict, the input has no documents, the claims file is
            invalid, or the output directory is in use.
        StorageError, ClusterError: The batch stopped, and can be resumed.
    """
    if claims and signer_from_folder:
        raise UsageError("Claims can come from a claims file or from directory names, not both.")
    if (document_column or signer_columns) and not claims:
        raise UsageError("Document or signer columns were named, but no claims file was given.")
    input_path = parse_storage_path(input_directory).absolute()
    output_path = parse_storage_path(output_directory)
    claims_path, claim_table = None, ClaimTable()
    if claims:
        claims_path = parse_storage_path(claims)
        claim_table = read_claims(claims_path, document_column, signer_columns)
    root, documents, ignored_count = list_documents(input_path, claims_path)
    if signer_from_folder:
        claim_table = infer_claims_from_directories(documents, is_root_zip=root != input_path)
    tasks, unmatched_errors = plan_tasks(str(root), documents, claim_table.rows)
    if not tasks:
        raise UsageError(f"{input_path} contains no documents.")
    verifier.model.validate_files()

    work_directory = prepare_output_directory(output_path)
    try:
        with (
            open_journal(work_directory) as journal,
            stage_output_atomically(output_path, work_directory) as staging_directory,
        ):
            report = ReportWriter(staging_directory)
            profiles = _load_profiles(tasks, verifier, report)
            claim_errors: list[SigrayError] = [
                MissingFileError(f"{claims_path}, {row_label}: {error}")
                for row_label, error in unmatched_errors.items()
            ]
            claim_errors += (error for error in profiles.values() if isinstance(error, SigrayError))
            if claim_errors:
                warn(claim_errors)
            worker = Worker(root, verifier.pipeline, profiles)
            keys, resumed_count, used_ray = execute_tasks(
                tasks, worker, journal, work_directory, workers, progress
            )
            rows = _iter_rows(tasks, (journal[key] for key in keys), report)
            write_tables(staging_directory, rows, claim_table.extra_columns)
            name = input_path.resolve().name if isinstance(input_path, Path) else str(input_path)
            report.write_html(_escape_non_utf8(name), verifier.model_id)
    except OSError as error:
        raise StorageError(format_resume_message(error)) from error
    return BatchSummary(
        len(tasks),
        ignored_count,
        len(unmatched_errors),
        resumed_count,
        report.verdict_counts,
        used_ray,
    )


def _load_profiles(
    tasks: Sequence[Task], verifier: Verifier, report: ReportWriter
) -> dict[str, Profile | SigrayError]:
    """Load each claimed signer's profile, or its error, and add the references to `report`."""
    profiles: dict[str, Profile | SigrayError] = {}
    for signer in sorted({signer for task in tasks for signer in task.signers}):
        try:
            profiles[signer] = verifier.profile(signer)
            report.add_references(verifier.store.get_references(signer))
        except (UnknownSignerError, UsageError) as error:
            profiles[signer] = error
    return profiles


def _iter_rows(
    tasks: Sequence[Task], outputs: Iterable[TaskOutput], report: ReportWriter
) -> Iterator[tuple[Result, Sequence[str]]]:
    """Yield each result with its values from the claims file, after adding it to `report`."""
    for task, output in zip(tasks, outputs, strict=True):
        for result, extra_values in zip(output.results, task.extra_values, strict=True):
            escaped_result = replace(
                result,
                document=_escape_non_utf8(result.document),
                signer=result.signer and _escape_non_utf8(result.signer),
                message=_escape_non_utf8(result.message),
                copy_of=result.copy_of and _escape_non_utf8(result.copy_of),
            )
            report.add_result(escaped_result)
            yield escaped_result, extra_values


def _escape_non_utf8(text: str) -> str:
    """Backslash-escape undecodable file name bytes, since Parquet and the report require UTF-8."""
    return os.fsencode(text).decode(errors="backslashreplace")
