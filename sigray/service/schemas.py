"""Response models. Their class names are OpenAPI schema names, on which clients depend."""

from dataclasses import fields
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field, create_model

from sigray import results
from sigray.imaging import Box


class Error(BaseModel):
    """A machine-readable reason and a human-readable message."""

    reason: str
    message: str


# The fields of `results.Result`. Its `pictures` field has `compare=False`, and is redefined here.
_RESULT_FIELDS: dict[str, Any] = {
    field.name: (field.type, ...) for field in fields(results.Result) if field.compare
}
_PICTURES_FIELD: Any = Field(
    {}, description="If requested: `page`, `signature` and `marked`, where present, as Base64 JPEG."
)
Result: Any = create_model("Result", **_RESULT_FIELDS, pictures=(dict[str, str], _PICTURES_FIELD))


class Reference(BaseModel):
    """A reference signature and its location in the source document."""

    id: str
    source: str
    document_sha256: str
    page: int
    box: Box


class Exclusion(BaseModel):
    """A mark, or with no page a whole file, that did not become a reference."""

    reason: str
    message: str
    document_sha256: str | None
    page: int | None
    box: tuple[int, int, int, int] | None


class Enrolment(BaseModel):
    """The references that an enrollment added."""

    signer: str
    added: list[Reference]
    excluded: list[Exclusion]
    references: int = Field(description="The number of references that the signer now has.")


class Removal(BaseModel):
    """The number of references that were deleted."""

    signer: str
    removed: int


class SignerSummary(BaseModel):
    """An enrolled signer and the number of their references."""

    signer: str
    references: int
    last_enrolled: datetime


class Signer(BaseModel):
    """An enrolled signer and their references."""

    signer: str
    references: list[Reference]


class AuditEntry(BaseModel):
    """An enrollment, removal or verdict in the audit log."""

    position: int
    at: datetime
    action: str
    signer: str | None
    model: str
    details: dict[str, Any]


class ModelSummary(BaseModel):
    """The model and the target error rates in use."""

    model: str = Field(description="The id in results: a hash of the model and the two rates.")
    false_accept: float
    false_reject: float
    figures: dict[str, dict[str, float]] = Field(description="Validation metrics by recipe.")
