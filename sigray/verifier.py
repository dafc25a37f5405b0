"""The public Python API, which validates arguments and delegates to the pipeline and the store."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sigray.errors import (
    ConcurrentModificationError,
    MultipleWritersError,
    SigrayError,
    UnknownSignerError,
    UsageError,
)
from sigray.imaging import Box
from sigray.io.document import DocumentSource, open_document
from sigray.model import Model
from sigray.results import MANUAL_REVIEW_VERDICTS, Result, Signature, Verdict
from sigray.runtime.config import resolve_store_url
from sigray.verification.analysis import Claim
from sigray.verification.calibration import TargetErrorRates, read_calibration
from sigray.verification.enrollment import (
    EncodedReference,
    build_enrollment_preview,
    build_profile,
    extract_reference_candidates,
    plan_enrollment,
)
from sigray.verification.enrollment_results import Enrollment, EnrollmentPreview, ExclusionReason
from sigray.verification.matcher import Matcher, Profile
from sigray.verification.pipeline import Pipeline

# At run time the store is imported on first use, because SQLAlchemy is slow to import.
if TYPE_CHECKING:
    from sigray.store.references import Store

type PageNumbers = Collection[int] | None
type Region = Sequence[int] | None

REMEDIES = {
    MultipleWritersError.reason: "Select one signature with enroll's pages= and box=, or crop it.",
    UnknownSignerError.reason: "Enroll the signer with Verifier.enroll(signer, references).",
}


@contextmanager
def _add_remedy_note() -> Iterator[None]:
    """Attach the Python remedy to a `SigrayError` as a note, which `str(error)` omits."""
    try:
        yield
    except SigrayError as error:
        if error.reason in REMEDIES:
            error.add_note(REMEDIES[error.reason])
        raise


class Verifier:
    """Detects signatures in documents and compares them with references.

    A document or reference is a path, bytes, a binary file object, a Pillow image or an array. It
    may show a cropped signature, a specimen card or whole pages. Every method raises a
    `SigrayError` if a file is missing, unreadable, encrypted or too large, except that an
    unreadable or encrypted reference file is excluded if another is usable.

    The methods share these keyword arguments:

    - `pages`: The page numbers to search, from 1. The default is every page.
    - `box`: The region to search, as (x, y, width, height) in pixels of the upright page.
    - `pictures`: The verdicts for which `Result.pictures` is rendered.
    - `false_accept`, `false_reject`: The target error rates for one call. The default for each is
      the verifier's.

    Args:
        model: A model directory, an `s3://` URI, an MLflow URI or "shipped". The default is
            `SIGRAY_MODEL`, and then the shipped model.
        store: A SQLite path, a database URL or an open `Store`. The default is `SIGRAY_STORE`, and
            then a file in the data directory.
        false_accept: The target ratio of skilled forgeries that are reported as `genuine`.
        false_reject: The target ratio of genuine signatures that are reported as `suspect`.
        threads: The number of threads for each inference.

    Raises:
        ModelError: The model's manifest or calibration is missing or corrupt.
        UsageError: A rate is not above 0 and at most 0.2.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        store: str | os.PathLike[str] | Store | None = None,
        *,
        false_accept: float = TargetErrorRates.false_accept,
        false_reject: float = TargetErrorRates.false_reject,
        threads: int = 1,
    ) -> None:
        self.rates = TargetErrorRates(false_accept, false_reject)
        self.model = Model(model, threads)
        self.matcher = Matcher(self.model, read_calibration(self.model))
        self.pipeline = Pipeline(self.matcher, self.rates)
        self.model_id = self.pipeline.model_id
        if store is None or isinstance(store, str | os.PathLike):
            self._store_url = resolve_store_url(os.fspath(store or ""))
        else:
            self.store = store

    @cached_property
    def store(self) -> Store:
        """The reference store, opened on first use."""
        from sigray.store.references import Store

        return Store(self._store_url)

    def detect(
        self, document: DocumentSource, *, pages: PageNumbers = None, box: Region = None
    ) -> list[Signature]:
        """Return a document's signatures by page, and on each page the most confident first.

        A mark that may be something other than a signature is included, with `is_uncertain` set.
        """
        return list(self.check(document, [], pages=pages, box=box, pictures=())[0].signatures)

    @_add_remedy_note()
    def compare(
        self,
        questioned: DocumentSource,
        references: DocumentSource | Iterable[DocumentSource],
        *,
        pages: PageNumbers = None,
        box: Region = None,
        pictures: Collection[Verdict] = (),
        false_accept: float | None = None,
        false_reject: float | None = None,
    ) -> Result:
        """Verify a document against one or more reference files, without using the store.

        `pages` and `box` apply only to `questioned`. The references are selected as by `enroll`,
        and the result's message names the marks and files that were excluded.

        Raises:
            NoSignatureError: No reference file has a legible signature.
            MultipleWritersError: It is ambiguous which writer's signatures are the references.
        """
        rates = self._resolve_rates(false_accept, false_reject)
        extraction = extract_reference_candidates("-", _iter_sources(references), self.matcher)
        new, excluded, error = plan_enrollment(extraction, [], self.matcher)
        if error:
            raise error
        claims = [Claim([build_profile(None, new, self.matcher)], rates)]
        result = self.check(questioned, claims, pages=pages, box=box, pictures=pictures)[0]
        notes = [item.message for item in excluded if item.reason != ExclusionReason.DUPLICATE]
        if not notes:
            return result
        return replace(
            result, message=" ".join([result.message, "Not used as references:", *notes])
        )

    @_add_remedy_note()
    def enroll(
        self,
        signer: str,
        references: DocumentSource | Iterable[DocumentSource],
        *,
        pages: PageNumbers = None,
        box: Region = None,
    ) -> Enrollment:
        """Store the signatures in one or more files as references for `signer`, atomically.

        Headers, stray marks, duplicates and unusable files are excluded.

        Returns:
            The list of the references that were added. Its attribute `excluded` has the rest.

        Raises:
            NoSignatureError: No file has a legible signature.
            MultipleWritersError: It is ambiguous which writer's signatures are meant, or none
                resembles the signer's stored references.
            TooLargeError: The signer would have more than 100 references.
        """
        from sigray.store.feature_cache import save_encoded_references

        signer = self.store.resolve_signer_name(signer)
        sources, matcher = _iter_sources(references), self.matcher
        extraction = extract_reference_candidates(signer, sources, matcher, pages, _parse_box(box))
        while True:  # Validate again if another enrollment changes the signer before the write.
            existing = self._load_existing_references(signer)
            new, excluded, error = plan_enrollment(extraction, existing, matcher)
            if error:
                raise error
            expected_ids = {encoded.reference.id for encoded in existing}
            with suppress(ConcurrentModificationError):
                new_references = [encoded.reference for encoded in new]
                if added := self.store.add_references(signer, new_references, expected_ids):
                    profile = build_profile(signer, [*existing, *new], matcher)
                    save_encoded_references(self.store, new, matcher, profile)
                return Enrollment(added, excluded)

    def preview_enrollment(
        self,
        signer: str,
        references: DocumentSource | Iterable[DocumentSource],
        *,
        pages: PageNumbers = None,
        box: Region = None,
    ) -> EnrollmentPreview:
        """Return what `enroll` would add, exclude or raise, with an image. It adds nothing."""
        signer = self.store.resolve_signer_name(signer)
        extraction = extract_reference_candidates(
            signer, _iter_sources(references), self.matcher, pages, _parse_box(box), with_pages=True
        )
        plan = plan_enrollment(extraction, self._load_existing_references(signer), self.matcher)
        return build_enrollment_preview(extraction, plan)

    def verify(
        self,
        signer: str,
        document: DocumentSource,
        *,
        pages: PageNumbers = None,
        box: Region = None,
        pictures: Collection[Verdict] = (),
        false_accept: float | None = None,
        false_reject: float | None = None,
    ) -> Result:
        """Verify a document against an enrolled signer.

        Raises:
            UnknownSignerError: `signer` is not enrolled.
        """
        rates = self._resolve_rates(false_accept, false_reject)
        claims = [Claim([self.profile(signer)], rates)]
        return self.check(document, claims, pages=pages, box=box, pictures=pictures)[0]

    @_add_remedy_note()
    def profile(self, signer: str) -> Profile:
        """Return a snapshot of an enrolled signer's references, for `check`.

        Raises:
            UnknownSignerError: `signer` is not enrolled.
        """
        from sigray.store.feature_cache import load_profile

        return load_profile(self.store, signer, self.matcher)

    def check(
        self,
        document: DocumentSource,
        claims: Sequence[Claim | Sequence[Profile]],
        *,
        pages: PageNumbers = None,
        box: Region = None,
        pictures: Collection[Verdict] = MANUAL_REVIEW_VERDICTS,
        false_accept: float | None = None,
        false_reject: float | None = None,
    ) -> list[Result]:
        """Verify several claims about one document.

        Args:
            document: The questioned document.
            claims: Each is a list of profiles, any one of whose signers satisfies it, or a `Claim`,
                whose own target error rates take precedence.

        Returns:
            A result for each claim or, if there are none, one `signed`, `unsigned` or `review`
            result for the document.
        """
        rates = self._resolve_rates(false_accept, false_reject)
        return self.pipeline.verify_document(
            open_document(document),
            [claim if isinstance(claim, Claim) else Claim(claim, rates) for claim in claims],
            pages=pages,
            region=_parse_box(box),
            picture_verdicts=pictures,
        )[1]

    def _load_existing_references(self, signer: str) -> list[EncodedReference]:
        from sigray.store.feature_cache import load_encoded_references

        try:
            return load_encoded_references(self.store, signer, self.matcher)
        except UnknownSignerError:
            return []

    def _resolve_rates(
        self, false_accept: float | None, false_reject: float | None
    ) -> TargetErrorRates:
        return TargetErrorRates(
            self.rates.false_accept if false_accept is None else false_accept,
            self.rates.false_reject if false_reject is None else false_reject,
        )


def _iter_sources(sources: Any) -> Iterator[DocumentSource]:
    """Iterate over one source, or over an iterable of sources."""
    is_buffer = isinstance(sources, str | bytes | bytearray | memoryview | np.ndarray)
    is_single = is_buffer or hasattr(sources, "read") or not isinstance(sources, Iterable)
    return iter([sources] if is_single else sources)


def _parse_box(box: Region) -> Box | None:
    if box is None:
        return None
    if len(box) != 4 or min(box[2:]) <= 0:
        raise UsageError(f"A box is x, y, width and height, with a size above 0; not {box}.")
    return Box(*map(round, box))
