"""Process one document of a batch. Ray actors and in-process batches run the same code."""

import copy
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from sigray.batch.planning import Task
from sigray.errors import MissingFileError, ModelError, SigrayError, StorageError
from sigray.io.archives import ZipExtractor
from sigray.io.decoder import DecoderProcess
from sigray.io.document import Document
from sigray.io.file_entry import FileEntry
from sigray.io.limits import check_file_size
from sigray.io.s3 import download_object
from sigray.io.storage import StoragePath
from sigray.results import MANUAL_REVIEW_VERDICTS, Result, Verdict
from sigray.verification.analysis import Claim, DocumentAnalysis
from sigray.verification.decision import decide_claims
from sigray.verification.matcher import Profile
from sigray.verification.pipeline import Pipeline


class DocumentLoader:
    """Opens documents, one at a time, in a decoder subprocess that starts on first use."""

    def __init__(self, root: StoragePath) -> None:
        self._root, self._decoder, self._extractor = root, DecoderProcess(), ZipExtractor(root)

    def close(self) -> None:
        """Stop the decoder and close the cached ZIP files."""
        self._decoder.close()
        self._extractor.close()

    @contextmanager
    def open_document(self, entry: FileEntry) -> Iterator[Document]:
        """Yield the document, from a temporary file if it is a ZIP member or an S3 object.

        Raises:
            SigrayError: The document cannot be read, or the block raised. Any other exception
                from the block is wrapped, so that it fails only this document.
        """
        with self._open_local_file(entry) as path:
            try:
                document = self._decoder.open_document(path)
                if entry.expected_sha256 not in (None, document.sha256):
                    raise MissingFileError(f"{path} changed after it was analyzed.")
                yield replace(document, name=entry.name)
            except SigrayError as error:
                raise type(error)(str(error).replace(str(path), entry.name)) from error
            except Exception as error:
                message = f"sigray failed on this file: {error!r}. Please report it."
                raise SigrayError(message) from error

    @contextmanager
    def _open_local_file(self, entry: FileEntry) -> Iterator[Path]:
        if entry.error:
            raise copy.copy(entry.error)  # Raising the original would keep its traceback alive.
        if isinstance(self._root, Path) and not entry.zip_members:
            yield self._root / entry.file_path
            return
        check_file_size(entry.name, entry.size)
        with tempfile.TemporaryDirectory(prefix="sigray-") as temporary_directory:
            path = Path(temporary_directory, "document")
            if entry.zip_members:
                self._extractor.extract_member(entry, path)
            else:
                download_object(self._root, entry.file_path, path)
            yield path


class TaskOutput(NamedTuple):
    """What the journal records for a document.

    Attributes:
        results: One per claim, or one for the document if it has no claims.
        analysis: None if the document could not be read.
    """

    results: list[Result]
    analysis: DocumentAnalysis | None


@dataclass
class Worker:
    """Runs tasks. It is picklable until it opens a document, and has no access to the store.

    Attributes:
        root: The directory that document paths are relative to.
        pipeline: The model and the target error rates.
        profiles: For each claimed signer, the profile or the error raised when loading it.
    """

    root: StoragePath
    pipeline: Pipeline
    profiles: Mapping[str, Profile | SigrayError]

    def __post_init__(self) -> None:
        self.loader = DocumentLoader(self.root)

    def run_task(self, task: Task) -> TaskOutput:
        """Return a task's output. An unreadable document gives error results and does not raise.

        Raises:
            ModelError, StorageError: The failure affects every document, so the batch must stop.
        """
        claims = list(map(self._build_claim, task.claims))
        if analysis := task.analysis:
            results = self._apply_copy_sources(task, analysis, claims)
        else:
            analysis, results = self._verify_document(task, claims)
        for index, signers in enumerate(task.claims):
            results[index] = self._apply_profile_error(results[index], signers)
        return TaskOutput(results, analysis)

    def _build_claim(self, signers: Sequence[str]) -> Claim:
        # A claim with no profile is kept, because a signature on the document may be its signer's.
        profiles = [item for item in map(self.profiles.get, signers) if isinstance(item, Profile)]
        return Claim(profiles, self.pipeline.rates)

    def _verify_document(
        self, task: Task, claims: list[Claim]
    ) -> tuple[DocumentAnalysis | None, list[Result]]:
        """Analyze the document, and decide its claims as if no signature were a copy."""
        try:
            with self.loader.open_document(task.entry) as document:
                return self.pipeline.verify_document(
                    document,
                    claims,
                    with_fingerprints=True,
                    picture_verdicts=MANUAL_REVIEW_VERDICTS,
                )
        except ModelError, StorageError:
            raise
        except SigrayError as error:
            result = Result.from_error(task.entry.name, None, error, self.pipeline.model_id)
            return None, [replace(result, signer=signers[0]) for signers in task.claims] or [result]

    def _apply_copy_sources(
        self, task: Task, analysis: DocumentAnalysis, claims: list[Claim]
    ) -> list[Result]:
        """Decide the claims from `analysis`, and reopen the document only to render its images."""
        results = decide_claims(analysis, claims, task.copy_sources)
        entry = task.entry._replace(expected_sha256=analysis.sha256)
        with suppress_document_errors(), self.loader.open_document(entry) as document:
            # A copy needs manual review, and therefore images, whatever its verdict.
            return self.pipeline.render_pictures(document, analysis, claims, results, {*Verdict})
        return results  # The file was changed or became unreadable after its analysis.

    def _apply_profile_error(self, result: Result, signers: Sequence[str]) -> Result:
        """Return an error result instead of `result` if one of `signers` has no profile."""
        # One genuine signature satisfies a joint claim, even if another signer is unknown.
        for signer in signers if result.verdict is not Verdict.GENUINE else ():
            if isinstance(error := self.profiles[signer], SigrayError):
                failed = Result.from_error(result.document, signer, error, self.pipeline.model_id)
                return replace(failed, document_sha256=result.document_sha256)
        return result


@contextmanager
def suppress_document_errors() -> Iterator[None]:
    """Suppress errors that affect one document, and propagate those that must stop the batch."""
    try:
        yield
    except ModelError, StorageError:
        raise
    except SigrayError:
        pass
