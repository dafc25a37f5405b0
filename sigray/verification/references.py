"""Reference signatures, reference ids and signer names."""

import hashlib
import unicodedata
from dataclasses import dataclass
from typing import Any

from sigray.errors import UsageError
from sigray.imaging import Box, Crop

MAX_NAME_LENGTH = 200

# Control characters, line breaks and surrogates. Persian and Indic names need joiners (Cf).
_FORBIDDEN_CATEGORIES = {"Cc", "Zl", "Zp", "Cs"}


@dataclass(frozen=True)
class Reference:
    """A known genuine signature.

    Attributes:
        id: The value of `compute_reference_id`.
        crop: The image of the signature.
        source: The name of the file that it came from.
        document_sha256: The SHA-256 digest of that file.
        page: The page number in that file, from 1.
        box: The position on that page.
    """

    id: str
    crop: Crop
    source: str
    document_sha256: str
    page: int
    box: Box

    def to_dict(self) -> dict[str, Any]:
        """Return every field except `crop` as JSON-serializable values."""
        return {name: value for name, value in vars(self).items() if name != "crop"}


def compute_reference_id(signer: str, crop: Crop) -> str:
    """Return 16 hex digits that depend only on the signer's name and the crop's pixels."""
    digest = hashlib.sha256(f"{normalize_signer_name(signer)}\n{crop.pixels.shape}\n".encode())
    digest.update(crop.pixels.tobytes())
    return digest.hexdigest()[:16]


def normalize_signer_name(text: str) -> str:
    """Return `text` stripped, in Unicode NFC, and with no-break spaces replaced by spaces.

    Raises:
        UsageError: The name is empty, exceeds `MAX_NAME_LENGTH` or contains a control character.
    """
    name = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()
    if not name:
        raise UsageError("The signer's name is empty. Give a name or an account number.")
    if len(name) > MAX_NAME_LENGTH:
        raise UsageError(
            f"A signer's name has at most {MAX_NAME_LENGTH} characters; this has {len(name)}."
        )
    if any(unicodedata.category(character) in _FORBIDDEN_CATEGORIES for character in name):
        raise UsageError(f"The signer's name {name!r} contains a control character. Remove it.")
    return name
