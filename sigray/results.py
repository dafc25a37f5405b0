"""The result types, shared by the Python API and the JSON, CSV and Parquet outputs."""

import hashlib
import json
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any

from sigray.errors import SigrayError
from sigray.imaging import Box


class Verdict(StrEnum):
    """The outcome of a verification. Members are in report order, the most severe first."""

    SUSPECT = "suspect"
    UNSIGNED = "unsigned"
    ERROR = "error"
    REVIEW = "review"
    SIGNED = "signed"
    GENUINE = "genuine"


MANUAL_REVIEW_VERDICTS = (Verdict.SUSPECT, Verdict.UNSIGNED, Verdict.ERROR, Verdict.REVIEW)


class Reason(StrEnum):
    """The reason for a verdict. An `error` verdict has a `SigrayError.reason` instead."""

    MATCH = "match"
    MISMATCH = "mismatch"
    UNCERTAIN = "uncertain"
    UNCERTAIN_MARK = "uncertain_mark"
    COPY = "copy"
    PASTED_IMAGE = "pasted_image"
    ELECTRONIC_SIGNATURE = "electronic_signature"
    MIXED = "mixed"
    UNMATCHED_SIGNATURE = "unmatched_signature"
    POOR_IMAGE = "poor_image"
    UNCALIBRATED = "uncalibrated"
    SIGNER_NOT_FOUND = "signer_not_found"
    NO_SIGNATURE = "no_signature"
    NO_CLAIM = "no_claim"


REASON_MESSAGES: dict[str, str] = {
    Reason.MATCH: "The signature matches the references.",
    Reason.MISMATCH: "The signature differs from the references more than genuine signatures "
    "usually do. That is not proof of forgery: have it examined.",
    Reason.UNCERTAIN: "The score is between the accept and reject thresholds. Compare the "
    "signature manually; more references make a definite verdict more likely.",
    Reason.UNCERTAIN_MARK: "A mark was found that may be a signature, or may be something else, "
    "such as initials, a date or a logo. Inspect it manually.",
    Reason.COPY: "The signature is identical to a reference, stroke for stroke, which separate "
    "signatures never are. Unless the reference came from this document, it may have been pasted.",
    Reason.PASTED_IMAGE: "The signature is an image placed in the PDF, which anyone with the image "
    "could have done. Request the signed original, or confirm with the signer.",
    Reason.ELECTRONIC_SIGNATURE: "The PDF is signed by certificate, and no handwritten signature "
    "was found. sigray does not validate certificates: do that in a PDF reader.",
    Reason.MIXED: "One signature matches, but another that resembles the same signer does not. "
    "Compare the reported signature manually.",
    Reason.UNMATCHED_SIGNATURE: "A signature matches, but it is small or in a margin, and the "
    "reported signature, which is more prominent, matches no claimed signer. Check who wrote it.",
    Reason.POOR_IMAGE: "The signature is too small, faint, cut off or covered to verify. Scan all "
    "of it at 200 dpi or more, or compare it manually.",
    Reason.UNCALIBRATED: "The model was calibrated on too few signatures to decide at the target "
    "error rates. Compare the signature manually, or allow a higher rate.",
    Reason.SIGNER_NOT_FOUND: "The document is signed, but no signature on it appears to be this "
    "signer's. Check whether they signed.",
    Reason.NO_SIGNATURE: "No handwritten signature was found.",
    Reason.NO_CLAIM: "The document is signed. No signer was claimed, so nothing was compared.",
}


@dataclass(frozen=True)
class Pictures:
    """JPEG previews of a result, for manual review.

    Attributes:
        page: The page with the signature outlined, or the last page if there is no signature.
        signature: A close-up of the signature.
        marked: The close-up with the strokes that differ from the references in red.
    """

    page: bytes
    signature: bytes | None = None
    marked: bytes | None = None


@dataclass(frozen=True)
class Signature:
    """A detected signature.

    Attributes:
        page: The page number, from 1.
        box: The position in pixels of the upright page.
        confidence: The detection confidence, from 0 to 1.
        score: The distance from the signer's references, where lower is more similar, or None if
            nothing was compared.
        is_uncertain: Whether the mark may be something other than a signature.
    """

    page: int
    box: Box
    confidence: float
    score: float | None = None
    is_uncertain: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON-serializable values."""
        return vars(self) | {"box": list(self.box)}


@dataclass(frozen=True)
class Result:
    """The verdict on one claim about one document.

    Attributes:
        document: The document's name.
        signer: The claimed signer or, of several, the one whose signature decided. None if no
            signer was named.
        verdict: The outcome.
        reason: A machine-readable code: the value of a `Reason`, or a `SigrayError.reason`.
        message: An explanation for the user.
        forgery_probability: The calibrated probability at equal prior odds, or None if nothing
            was compared.
        page: The page number of the signature that decided, from 1.
        box: The position of that signature, in pixels of the upright page.
        signatures: Every signature detected in the document.
        copy_of: The id of the reference, or the name of the other document, that has an identical
            signature.
        document_sha256: The document's SHA-256 digest.
        reference_ids: The references that were compared.
        model: A hash of the model files and the target error rates.
        false_accept: The target false accept rate that decided the claim. None if there was no
            claim, or for an error.
        false_reject: The target false reject rate, likewise.
        pictures: Previews, if they were requested for this verdict.
    """

    document: str
    signer: str | None
    verdict: Verdict
    reason: str
    message: str
    forgery_probability: float | None = None
    page: int | None = None
    box: Box | None = None
    signatures: tuple[Signature, ...] = ()
    copy_of: str | None = None
    document_sha256: str | None = None
    reference_ids: tuple[str, ...] = ()
    model: str | None = None
    false_accept: float | None = None
    false_reject: float | None = None
    pictures: Pictures | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_error(
        cls, document: str, signer: str | None, error: SigrayError, model: str
    ) -> Result:
        """Return an `error` result with the reason and message of `error`."""
        return cls(document, signer, Verdict.ERROR, error.reason, str(error), model=model)

    def to_dict(self) -> dict[str, Any]:
        """Return every field except `pictures` as JSON-serializable values."""
        return {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.compare} | {
            "verdict": self.verdict.value,
            "box": list(self.box) if self.box else None,
            "signatures": [signature.to_dict() for signature in self.signatures],
            "reference_ids": list(self.reference_ids),
        }


def format_location(page: int, box: Box) -> str:
    """Return a signature's location for a message, such as "page 1 box 10,20,300,90"."""
    return f"page {page} box {','.join(map(str, box))}"


def compute_row_key(result: Result) -> str:
    """Return 16 hex digits that identify a result's pictures and review decision.

    The key is stable across runs for as long as the document, signer, references, reason and
    deciding signature are unchanged.
    """
    identity = result.document, result.signer, result.document_sha256, result.reason, result.page
    text = json.dumps([*identity, result.box, result.copy_of, result.reference_ids])
    return hashlib.sha256(text.encode()).hexdigest()[:16]
