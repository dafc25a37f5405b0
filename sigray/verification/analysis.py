"""The input and output of document analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sigray.imaging import Box
from sigray.results import Signature
from sigray.verification.calibration import TargetErrorRates
from sigray.verification.fingerprints import Fingerprint, SignatureLocation
from sigray.verification.matcher import Comparison, Profile

type CopySources = Mapping[SignatureLocation, str]
"""For each of a document's copied signatures, the name of another document that contains it."""


@dataclass(frozen=True)
class Claim:
    """The assertion that any one of several signers signed a document.

    Attributes:
        profiles: The signers. A repeated signer is kept once. The list is empty if none of the
            claimed signers is enrolled.
        rates: The target error rates for this claim's verdict.
    """

    profiles: Sequence[Profile]
    rates: TargetErrorRates

    def __post_init__(self) -> None:
        profiles_by_signer = {profile.signer: profile for profile in self.profiles}
        object.__setattr__(self, "profiles", tuple(profiles_by_signer.values()))


@dataclass(frozen=True)
class DocumentAnalysis:
    """Everything that `decide_claims` needs about a document. It is picklable and has no pixels.

    Attributes:
        name: The document's name.
        sha256: The document's SHA-256 digest.
        has_certificate: Whether the document is a PDF signed by certificate.
        signatures: The signatures by page, and on each page the most confident first.
        are_all_pasted: Whether every certain signature is a separate image in a PDF.
        comparisons: For each claim, the comparison of every signature with each of its profiles.
        fingerprints: If requested, those of the signatures that are large enough to compare.
        page_rotations: By page number, the counterclockwise quarter turns that boxes refer to.
        page_heights: By page number, the height in pixels after that rotation.
        crop_boxes: For each signature, the region of its page that was cropped and its box within
            that crop, with which pictures are rendered without detecting again.
        model_id: The value of `Result.model` if there are no claims.
        claim_model_ids: The value of `Result.model` for each claim.
    """

    name: str
    sha256: str
    has_certificate: bool
    signatures: list[Signature]
    are_all_pasted: bool
    comparisons: list[list[Comparison]]
    fingerprints: dict[SignatureLocation, Fingerprint]
    page_rotations: dict[int, int]
    page_heights: dict[int, int]
    crop_boxes: dict[SignatureLocation, tuple[Box, Box]]
    model_id: str
    claim_model_ids: list[str]
