"""Join a batch's documents and claims into one task per document."""

from collections.abc import Sequence
from typing import NamedTuple

from sigray.batch.claims import ClaimRow
from sigray.batch.path_matching import match_paths
from sigray.errors import MissingFileError
from sigray.io.file_entry import FileEntry
from sigray.verification.analysis import CopySources, DocumentAnalysis

MAX_LISTED_CANDIDATES = 3


class Task(NamedTuple):
    """A document and its claims.

    Attributes:
        entry: The document.
        claims: For each claim, its signers. A signature by any one of them satisfies the claim.
        extra_values: For each result row, the values copied from the claims file.
        analysis: Set after the copy search if the document has a copy, so that the worker only
            decides the claims again and renders the images.
        copy_sources: The document's copied signatures. Set together with `analysis`.
    """

    entry: FileEntry
    claims: tuple[tuple[str, ...], ...] = ()
    extra_values: tuple[tuple[str, ...], ...] = ()
    analysis: DocumentAnalysis | None = None
    copy_sources: CopySources | None = None

    @property
    def signers(self) -> set[str]:
        """The signers of all claims."""
        return {signer for claim in self.claims for signer in claim}


def plan_tasks(
    root: str, documents: Sequence[FileEntry], claim_rows: Sequence[ClaimRow]
) -> tuple[list[Task], dict[str, MissingFileError]]:
    """Create the tasks of a batch.

    Args:
        root: Path or URI that the document names are relative to.
        documents: All documents, whether claimed or not.
        claim_rows: All claims.

    Returns:
        The tasks, sorted by document name, and an error by row label for each claim that matches
        no document or several. Such a claim also gets a task, which produces an error result.
    """
    entries = {entry.name: entry for entry in documents}
    matches = match_paths({row.document for row in claim_rows}, entries.keys(), root)
    rows_by_document: dict[str, list[ClaimRow]] = {}
    unmatched_errors = {}
    for row in claim_rows:
        if len(candidates := matches[name := row.document]) == 1:
            (name,) = candidates
        else:
            unmatched_errors[row.row_label] = error = _make_unmatched_error(name, candidates)
            entries[name] = FileEntry(name, error=error)
        rows_by_document.setdefault(name, []).append(row)
    tasks = [_build_task(entries[name], rows_by_document.get(name, ())) for name in sorted(entries)]
    return tasks, unmatched_errors


def _make_unmatched_error(name: str, candidates: Sequence[str]) -> MissingFileError:
    if not candidates:
        return MissingFileError(
            f"{name} is claimed, but no file matches it. Give its path within the archive."
        )
    listed = " or ".join(candidates[:MAX_LISTED_CANDIDATES])
    omitted_count = len(candidates) - MAX_LISTED_CANDIDATES
    omitted = f" or {omitted_count:,} more" if omitted_count > 0 else ""
    return MissingFileError(f"{name} could be {listed}{omitted}. Give its exact path.")


def _build_task(entry: FileEntry, rows: Sequence[ClaimRow]) -> Task:
    # Ungrouped rows are keyed by signer, so that listing a signer twice gives one claim.
    groups: dict[tuple[str, str], list[ClaimRow]] = {}
    for row in rows:
        if row.signer:
            groups.setdefault((row.group, "" if row.group else row.signer), []).append(row)
    claims = (tuple(dict.fromkeys(row.signer for row in group)) for group in groups.values())
    return Task(entry, tuple(claims), tuple(map(_merge_extra_values, groups.values() or [rows])))


def _merge_extra_values(rows: Sequence[ClaimRow]) -> tuple[str, ...]:
    """Join the distinct non-empty values of each extra column with semicolons."""
    columns = zip(*(row.extra_values for row in rows), strict=True)
    return tuple("; ".join(dict.fromkeys(filter(None, values))) for values in columns)
