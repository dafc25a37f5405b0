"""The `enroll` command and the `signers` subcommands."""

import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from sigray.cli import options
from sigray.cli.console import format_count, print_error, print_json, print_line, print_table
from sigray.cli.progress import show_progress_bar
from sigray.cli.remedies import add_remedy
from sigray.errors import ModelError, SigrayError, StoreError, UsageError
from sigray.runtime.config import resolve_store_url

if TYPE_CHECKING:
    from sigray.store.references import Store
    from sigray.verification.enrollment_results import Enrollment, EnrollmentPreview, Exclusion
    from sigray.verification.references import Reference

app = typer.Typer(
    help="List, show, remove, export and import signers.\n\nExample: sigray signers list",
    no_args_is_help=True,
)


def enroll_signers(
    signer: Annotated[str | None, Argument(help="A name or an account number.")] = None,
    files: Annotated[list[Path] | None, Argument(help="Crops, cards or signed documents.")] = None,
    directory: Annotated[
        Path | None, Option("--from", metavar="DIR", help="Has a subdirectory for each signer.")
    ] = None,
    is_dry_run: Annotated[
        bool, Option("--dry-run", help="Store nothing, and write an image with numbered boxes.")
    ] = False,
    preview_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="Where --dry-run writes SIGNER.jpg.")
    ] = Path("enrollment-preview"),
    pages: options.Pages = None,
    box: options.Region = None,
    model: options.Model = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Store a signer's genuine signatures as references.

    Headers, stray marks, duplicates and unusable files are excluded and listed. With --from, the
    other signers are still enrolled if one is rejected, and the exit status is then 2.

    Example: sigray enroll 00417 card.png
    """
    from sigray.verifier import Verifier

    if directory and not signer:
        files_by_signer = group_files_by_signer(directory)
    elif signer is not None and files and not directory:
        files_by_signer = {signer: files}
    else:
        raise UsageError("Give a signer and their files, or --from DIR.")
    verifier, region = Verifier(model, store), options.parse_region_options(pages, box)
    records: list[dict[str, Any]] = []
    with show_progress_bar("Enrolling") as report_progress:
        for index, (name, paths) in enumerate(files_by_signer.items()):
            report_progress(index, len(files_by_signer))
            try:
                if is_dry_run:
                    preview = verifier.preview_enrollment(name, paths, **region)
                    records.append(_report_preview(name, preview, preview_directory, as_json))
                else:
                    added = verifier.enroll(name, paths, **region)
                    total = len(verifier.store.get_reference_ids(name))
                    records.append(_report_enrollment(name, added, total, as_json))
            except ModelError, StoreError:
                raise
            except SigrayError as error:
                print_error(error, prefix=f"{name} was not enrolled. ")
                records.append({"signer": name, "reason": error.reason, "message": str(error)})
    if as_json:
        print_json(records)
    raise typer.Exit(2 if any("reason" in record for record in records) else 0)


def _report_enrollment(signer: str, added: Enrollment, total: int, as_json: bool) -> dict[str, Any]:
    """Return the JSON record of an enrollment, and print it as text unless `as_json`."""
    if not as_json:
        print_line(f"{signer}: {format_count(len(added), 'reference')} added, {total} in all")
        for exclusion in added.excluded:
            if exclusion.reason != "duplicate":
                print_line(f"  Excluded: {exclusion.message}")
    return _build_record(signer, added, added.excluded) | {"references": total}


def _report_preview(
    signer: str, preview: EnrollmentPreview, output_directory: Path, as_json: bool
) -> dict[str, Any]:
    """Write the preview image, return the JSON record, and print it as text unless `as_json`."""
    from sigray.verification.enrollment_results import format_reference

    record = _build_record(signer, preview.added, preview.excluded) | {"preview": None}
    if preview.image:
        path = output_directory / _build_preview_file_name(signer)
        output_directory.mkdir(parents=True, exist_ok=True)
        path.write_bytes(preview.image)
        record["preview"] = str(path)
    if not as_json:
        added_count = 0 if preview.error else len(preview.added)
        print_line(f"{signer}: {format_count(added_count, 'reference')} would be added")
        for number, reference in enumerate(preview.added, 1):
            print_line(f"  {number}. {format_reference(reference)}")
        for number, exclusion in enumerate(preview.excluded, len(preview.added) + 1):
            print_line(f"  {number}. Excluded: {exclusion.message}")
        if preview.image:
            print_line(f"  Preview: {record['preview']}")
    if preview.error:
        print_error(preview.error, prefix=f"{signer} would not be enrolled. ")
        record |= {"reason": preview.error.reason, "message": str(preview.error)}
    return record


def _build_record(
    signer: str, added: Iterable[Reference], excluded: Iterable[Exclusion]
) -> dict[str, Any]:
    return {
        "signer": signer,
        "added": [reference.to_dict() for reference in added],
        "excluded": [exclusion.to_dict() for exclusion in excluded],
    }


def _build_preview_file_name(signer: str) -> str:
    """Return a portable file name. A name that had to be changed gets a hash, to stay unique."""
    stem = re.sub(r"[^\w -]", "_", signer)[:50]
    return f"{stem}.jpg" if stem == signer else f"{stem}-{zlib.crc32(signer.encode()):08x}.jpg"


def group_files_by_signer(directory: Path) -> dict[str, list[Path]]:
    """Return the files under each subdirectory, and warn about files at the top level.

    Raises:
        UsageError: `directory` is not a directory, or no subdirectory of it contains a file.
    """
    from sigray.batch.claims import infer_claims_from_directories
    from sigray.io.file_entry import is_ignored_file
    from sigray.io.listing import list_file_entries

    if not directory.is_dir():
        raise UsageError(f"{directory} is not a directory.")
    entries = [
        entry for entry in list_file_entries(directory)[1] if not is_ignored_file(entry.name)
    ]
    files_by_signer: dict[str, list[Path]] = {}
    for row in infer_claims_from_directories(entries).rows:
        files_by_signer.setdefault(row.signer, []).append(directory / row.document)
    if not files_by_signer:
        raise UsageError(f"{directory} must have a subdirectory of files for each signer.")
    if skipped := [entry.name for entry in entries if "/" not in entry.name]:
        file_count = format_count(len(skipped), "file")
        print_error(f"Skipped {file_count} outside the signers' directories, such as {skipped[0]}.")
    return files_by_signer


@app.command("list")
def list_signers(store: options.Store = None, as_json: options.Json = False) -> None:
    """List the enrolled signers.

    Example: sigray signers list --json
    """
    header = "signer", "references", "last_enrolled"
    opened_store = _open_store(store)
    rows = [
        (signer.name, signer.reference_count, signer.last_enrolled.isoformat(timespec="seconds"))
        for signer in opened_store.list_signers()
    ]
    if as_json:
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    elif rows:
        print_table(header, rows)
    else:
        print_line("Nobody is enrolled. Start with: sigray enroll SIGNER FILE")
        if not opened_store.exists():
            print_line(f"The store {opened_store.name} does not exist.")


@app.command("show")
def show_signer(
    signer: options.Signer, store: options.Store = None, as_json: options.Json = False
) -> None:
    """List a signer's references and the source of each.

    Example: sigray signers show 00417
    """
    references = _open_store(store).get_references(signer)
    if as_json:
        print_json([reference.to_dict() for reference in references])
    else:
        rows = [
            (reference.id, reference.source, reference.page, ",".join(map(str, reference.box)))
            for reference in references
        ]
        print_table(("id", "source", "page", "box"), rows)


@app.command("remove")
def remove_references(
    signer: options.Signer,
    reference: Annotated[
        list[str] | None, Option(metavar="ID", help="Erase only this reference. May be repeated.")
    ] = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Permanently erase a signer's references from the store.

    Example: sigray signers remove 00417
    """
    with add_remedy(UsageError, "To list a signer's references, run: sigray signers show SIGNER"):
        removed_count = _open_store(store).remove_references(signer, reference or ())
    if as_json:
        print_json({"signer": signer, "removed": removed_count})
    else:
        removed = format_count(removed_count, "reference")
        print_line(f"{signer}: {removed} erased. Earlier reports still contain their images.")


@app.command("export")
def export_store(
    file: Annotated[Path, Argument(help="A new file, which only its owner will be able to read.")],
    store: options.Store = None,
) -> None:
    """Write every reference to a file, for backup or import.

    Example: sigray signers export signers.jsonl
    """
    from sigray.store.transfer import export_signers

    reference_count = export_signers(resolve_store_url(store), file)
    print_line(f"Wrote {format_count(reference_count, 'reference')} to {file}.")


@app.command("import")
def import_store(
    file: Annotated[Path, Argument(help="A file written by `sigray signers export`.")],
    store: options.Store = None,
) -> None:
    """Add exported references to a store, in one transaction.

    Example: sigray signers import signers.jsonl --store new.db
    """
    from sigray.store.transfer import import_signers

    added_count, existing_count = import_signers(resolve_store_url(store), file)
    added = format_count(added_count, "reference")
    print_line(f"Added {added}; {existing_count:,} in the store already.")


def _open_store(url: str | None) -> Store:
    from sigray.store.references import Store

    return Store(resolve_store_url(url))
