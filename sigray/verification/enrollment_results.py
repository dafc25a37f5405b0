"""What an enrollment added and excluded."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

from sigray.errors import SigrayError
from sigray.imaging import Box
from sigray.results import format_location
from sigray.verification.references import Reference


class ExclusionReason(StrEnum):
    """Why a mark is not a reference. An excluded file has a `SigrayError.reason` instead."""

    POOR_IMAGE = "poor_image"
    UNCERTAIN_MARK = "uncertain_mark"
    MISMATCH = "mismatch"
    DUPLICATE = "duplicate"


_EXPLANATIONS = {
    ExclusionReason.POOR_IMAGE: "is too small, faint, cut off or covered",
    ExclusionReason.UNCERTAIN_MARK: "may not be a signature, and does not resemble the references",
    ExclusionReason.MISMATCH: "does not resemble the signer's other signatures",
    ExclusionReason.DUPLICATE: "duplicates a reference",
}


@dataclass(frozen=True)
class Exclusion:
    """A mark or a whole file that did not become a reference.

    Attributes:
        reason: `poor_image`, `uncertain_mark`, `mismatch` or `duplicate` for a mark, and the
            `SigrayError.reason` for a file.
        message: An explanation for the user, which names the file.
        document_sha256: The digest of the file that contains the mark. None for a file.
        page: The mark's page number, from 1. None for a file.
        box: The mark's position on that page. None for a file.
    """

    reason: str
    message: str
    document_sha256: str | None = None
    page: int | None = None
    box: Box | None = None

    @classmethod
    def from_mark(cls, mark: Reference, reason: ExclusionReason) -> Self:
        """Return the exclusion of a detected mark."""
        message = f"{format_reference(mark)} {_EXPLANATIONS[reason]}."
        return cls(reason.value, message, mark.document_sha256, mark.page, mark.box)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON-serializable values."""
        return dict(vars(self))


class Enrollment(list[Reference]):
    """The list of the references that an enrollment added.

    Attributes:
        excluded: The marks and files that did not become references.
    """

    def __init__(self, added: Iterable[Reference], excluded: Iterable[Exclusion]) -> None:
        super().__init__(added)
        self.excluded = list(excluded)


@dataclass(frozen=True)
class EnrollmentPreview:
    """What an enrollment would do.

    Attributes:
        added: The references that would be added. If `error` is set, the most likely ones.
        excluded: The marks and files that would not become references, the marks first.
        error: The error that the enrollment would raise, if any.
        image: A JPEG of the pages, with the boxes of `added` in green and of `excluded` in red,
            numbered from 1 in that order. None if no mark was detected.
    """

    added: list[Reference]
    excluded: list[Exclusion]
    error: SigrayError | None
    image: bytes | None = field(repr=False)


def format_reference(reference: Reference) -> str:
    """Return a reference's file name, page and box, for a message."""
    return f"{reference.source} {format_location(reference.page, reference.box)}"
