"""Extraction and validation of the signatures that become a signer's references."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sigray.detection.detections import Detection, DetectionGroup, select_detections
from sigray.errors import (
    EncryptedError,
    MultipleWritersError,
    NoSignatureError,
    SigrayError,
    TooLargeError,
    UnreadableError,
    UsageError,
)
from sigray.imaging import Box
from sigray.io.document import Document, DocumentSource, open_document
from sigray.verification.annotation import GREEN_BGR, RED_BGR, AnnotatedPage, render_annotated_pages
from sigray.verification.clustering import cluster_signatures, select_writer_cluster
from sigray.verification.copy_detection import find_copy_source
from sigray.verification.enrollment_results import (
    EnrollmentPreview,
    Exclusion,
    ExclusionReason,
    format_reference,
)
from sigray.verification.matcher import EncodedSignature, Matcher, Profile
from sigray.verification.pages import iter_page_detections
from sigray.verification.references import Reference, compute_reference_id

MAX_REFERENCE_COUNT = 100
"""The limit for one signer. Accuracy levels off at about ten references."""
MAX_TIGHT_BOX_AREA_RATIO = 5
"""A region below this multiple of a signature's area marks it as one signature."""


@dataclass(frozen=True, eq=False)
class EncodedReference:
    """A reference with its features."""

    reference: Reference
    signature: EncodedSignature


@dataclass
class Extraction:
    """The content of the files of one enrollment.

    Attributes:
        candidates: The legible marks that are certain, or are the only mark in their file.
        uncertain: The other legible marks.
        illegible: The marks that failed the image quality check.
        errors: The error of each file that is unreadable or has no legible mark.
        pages: If requested, the pages that have a mark, by document digest and page number.
    """

    candidates: list[EncodedReference] = field(default_factory=list)
    uncertain: list[EncodedReference] = field(default_factory=list)
    illegible: list[Reference] = field(default_factory=list)
    errors: list[SigrayError] = field(default_factory=list)
    pages: dict[tuple[str | None, int | None], AnnotatedPage] = field(default_factory=dict)


class EnrollmentPlan(NamedTuple):
    """The new references, the exclusions (marks first), and the error that prevents enrollment."""

    new: list[EncodedReference]
    excluded: list[Exclusion]
    error: SigrayError | None


def build_profile(
    signer: str | None, encoded_references: Sequence[EncodedReference], matcher: Matcher
) -> Profile:
    """Build a signer's profile from one or more references."""
    signatures = {encoded.reference.id: encoded.signature for encoded in encoded_references}
    return matcher.build_profile(signer, signatures)


def extract_reference_candidates(
    signer: str,
    sources: Iterable[DocumentSource],
    matcher: Matcher,
    pages: Collection[int] | None = None,
    region: Box | None = None,
    with_pages: bool = False,
) -> Extraction:
    """Detect and encode the marks in `region` of `pages` of each source.

    Raises:
        MissingFileError: A path does not exist.
        TooLargeError: A file is too large, or there are more than `MAX_REFERENCE_COUNT` signatures.
        UsageError: `sources` is empty.
    """
    extraction = Extraction()

    def encode_document(document: Document) -> list[EncodedReference]:
        marks = []
        for page, _, groups in iter_page_detections(document, matcher.model, pages, region):
            for detection in select_reference_detections(groups, matcher, region):
                reference_id = compute_reference_id(signer, detection.crop)
                origin = Path(document.name).name, document.sha256, page.number, detection.box
                reference = Reference(reference_id, detection.crop, *origin)
                if (signature := matcher.encode_detection(detection)).is_legible:
                    marks.append(EncodedReference(reference, signature))
                else:
                    extraction.illegible.append(reference)
            if with_pages and groups:
                preview = AnnotatedPage.from_pixels(page.pixels)
                extraction.pages[document.sha256, page.number] = preview
            # Fail before reading the remaining pages.
            _check_reference_count(len(extraction.candidates + extraction.uncertain + marks))
        if not marks:
            raise NoSignatureError(
                f"{document.name} has no signature that is large, clear and whole enough to be "
                "a reference. Scan it at 200 dpi or more, or crop it to the signature."
            )
        return marks

    for source in sources:
        try:
            marks = encode_document(open_document(source))
        except (NoSignatureError, UnreadableError, EncryptedError) as error:
            extraction.errors.append(error)
            continue
        for mark in marks:
            is_uncertain = mark.signature.is_uncertain and len(marks) > 1
            (extraction.uncertain if is_uncertain else extraction.candidates).append(mark)
    if not (extraction.candidates or extraction.uncertain or extraction.errors):
        raise UsageError("At least one reference is required.")
    return extraction


def select_reference_detections(
    groups: Sequence[DetectionGroup], matcher: Matcher, region: Box | None = None
) -> list[Detection]:
    """Choose each group's interpretation on a reference page, where there is no profile yet.

    A group is split if its parts resemble each other, which the words of one name do not.
    Otherwise the detector's default applies, unless `region` fits the whole group tightly.
    """

    def should_split(group: DetectionGroup) -> bool:
        if not group.parts:
            return False
        is_tight = region and region.area < MAX_TIGHT_BOX_AREA_RATIO * group.merged.box.area
        if group.is_split_by_default and not is_tight:
            return True
        signatures = [matcher.encode_signature(part.level_ink) for part in group.parts]
        return len(_cluster_similar_signatures(signatures, matcher)) == 1

    return select_detections(groups, map(should_split, groups))


def plan_enrollment(
    extraction: Extraction, existing: Sequence[EncodedReference], matcher: Matcher
) -> EnrollmentPlan:
    """Select the marks that are the signer's signatures and are not yet references.

    Raises:
        TooLargeError: The signer would have more than `MAX_REFERENCE_COUNT` references.
    """
    references = list(existing)
    duplicates: list[EncodedReference] = []
    for mark in extraction.candidates + extraction.uncertain:
        # A duplicate would inflate the reference count and understate the spread.
        thumbnails = [item.signature.thumbnail for item in references]
        is_duplicate = find_copy_source(mark.signature.thumbnail, thumbnails) is not None
        (duplicates if is_duplicate else references).append(mark)
    marks = references[len(existing) :]
    uncertain = [mark for mark in marks if mark in extraction.uncertain]
    candidates = [mark for mark in marks if mark not in uncertain]
    new, error = _select_signer_marks(candidates, uncertain, existing, matcher)
    if existing and any(mark in extraction.candidates for mark in duplicates) and not new:
        error = None  # A card that is enrolled again has only duplicates and the same stray marks.
    if not marks and not duplicates:
        error = extraction.errors[0]
    _check_reference_count(len(existing) + len(new))
    excluded_marks = {
        ExclusionReason.MISMATCH: [mark.reference for mark in candidates if mark not in new],
        ExclusionReason.UNCERTAIN_MARK: [mark.reference for mark in uncertain if mark not in new],
        ExclusionReason.POOR_IMAGE: extraction.illegible,
        ExclusionReason.DUPLICATE: [mark.reference for mark in duplicates],
    }
    excluded = [
        Exclusion.from_mark(mark, reason)
        for reason, items in excluded_marks.items()
        for mark in items
    ]
    excluded += [Exclusion(item.reason, str(item)) for item in extraction.errors]
    return EnrollmentPlan(new, excluded, error)


def build_enrollment_preview(extraction: Extraction, plan: EnrollmentPlan) -> EnrollmentPreview:
    """Draw `plan` on `extraction.pages`."""
    added = [encoded.reference for encoded in plan.new]
    marks: list[Reference | Exclusion] = [*added, *plan.excluded]
    for number, mark in enumerate(marks, 1):
        if mark.box:
            color = GREEN_BGR if number <= len(added) else RED_BGR
            page = extraction.pages[mark.document_sha256, mark.page]
            page.annotations.append((mark.box, str(number), color))
    image = render_annotated_pages([*extraction.pages.values()]) if extraction.pages else None
    return EnrollmentPreview(added, plan.excluded, plan.error, image)


def _select_signer_marks(
    candidates: list[EncodedReference],
    uncertain: list[EncodedReference],
    existing: Sequence[EncodedReference],
    matcher: Matcher,
) -> tuple[list[EncodedReference], SigrayError | None]:
    """Return the marks that are most likely the signer's, and an error if that is ambiguous."""
    calibration = matcher.calibration.get_score_calibration(1)
    clusters = _cluster_similar_signatures([mark.signature for mark in uncertain], matcher)
    similar_marks = [uncertain[index] for index in clusters[0]] if clusters else []
    if not (references := [*existing, *candidates]):
        if len(similar_marks) > 1 or not uncertain:
            references = similar_marks
        else:
            return [], NoSignatureError(
                f"None of these marks is clearly a signature: {_format_marks(uncertain)}."
            )
    is_unambiguous = True
    if candidates:
        indices, is_unambiguous = select_writer_cluster(
            matcher.compute_distance_matrix([item.signature for item in references]),
            calibration,
            len(existing),
            len({item.reference.document_sha256 for item in references}) == 1,
        )
        references = [references[index] for index in indices]
    if not references:
        return [], None
    features = np.stack([item.signature.features for item in references])
    new = [mark for mark in candidates if mark in references] + [
        mark
        for mark in uncertain
        if mark in references
        or calibration.is_similar(
            float(matcher.compute_distances(mark.signature.features, features).mean())
        )
    ]
    if existing:
        is_unambiguous = bool(new) or not (candidates or uncertain)
    # Many uncertain marks that resemble each other may be the signatures, beside a certain header.
    elif len([mark for mark in similar_marks if mark not in new]) > 2 * len(new):
        is_unambiguous = False
    if is_unambiguous:
        return new, None
    outliers = [mark for mark in candidates + uncertain if mark not in new]
    return new, MultipleWritersError(
        f"The signatures look like more than one person's. Outliers: {_format_marks(outliers)}; "
        f"compared with: {_format_marks(new or existing)}. Omit what does not belong. A person "
        "with two different signatures needs a signer name for each."
    )


def _format_marks(marks: Sequence[EncodedReference]) -> str:
    return ", ".join(format_reference(mark.reference) for mark in marks)


def _cluster_similar_signatures(
    signatures: Sequence[EncodedSignature], matcher: Matcher
) -> list[list[int]]:
    if not signatures:
        return []
    threshold = matcher.calibration.get_score_calibration(1).similarity_threshold
    return cluster_signatures(matcher.compute_distance_matrix(signatures), threshold)


def _check_reference_count(reference_count: int) -> None:
    if reference_count > MAX_REFERENCE_COUNT:
        raise TooLargeError(
            f"{reference_count} references exceed the maximum of {MAX_REFERENCE_COUNT} per signer."
        )
