"""`manifest.json`: the files of a model directory and how they were trained."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sigray.errors import ModelError

MANIFEST_FORMAT = 2
MANIFEST_FILE = "manifest.json"


class TrainingRecord(BaseModel, frozen=True):
    """How one recipe trained its parts of the model.

    Attributes:
        settings: The recipe's settings.
        trained_on: The writers or pages used for training, by corpus.
        tuned_on: The writers or pages used to set thresholds, by corpus.
        figures: Metrics measured on validation data.
    """

    settings: dict[str, Any]
    trained_on: dict[str, list[str]]
    tuned_on: dict[str, list[str]]
    figures: dict[str, float]


class Manifest(BaseModel, frozen=True):
    """The content of `manifest.json`.

    Attributes:
        format: The version of the file format.
        preprocessing: The name of the preprocessing that the encoder requires.
        least_confidence: The minimum confidence at which a detection is reported.
        certain_confidence: The confidence below which a detection is an uncertain mark.
        recipes: A training record for each recipe, by name.
        files: The SHA-256 digest of each file, by name.
    """

    format: int = MANIFEST_FORMAT
    preprocessing: str
    least_confidence: float
    certain_confidence: float = 0
    recipes: dict[str, TrainingRecord]
    files: dict[str, str]


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest, raising `ModelError` if it is missing, corrupt or in a newer format."""
    try:
        content = json.loads((directory / MANIFEST_FILE).read_bytes())
        if content["format"] > MANIFEST_FORMAT:
            raise ModelError(f"{directory} was written by a newer sigray. Upgrade to use it.")
        return Manifest.model_validate(content)
    except OSError as error:
        message = f"{directory} is not a model directory: it has no readable {MANIFEST_FILE}."
        raise ModelError(message) from error
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{directory / MANIFEST_FILE} is damaged: {error}") from error


def write_manifest(directory: Path, manifest: Manifest, **changes: Any) -> Manifest:
    """Write and return `manifest`, updated with `changes` and the checksums of `directory`."""
    files = {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(directory.iterdir())
        if path.name != MANIFEST_FILE
    }
    manifest = manifest.model_copy(update={**changes, "files": files})
    text = manifest.model_dump_json(indent=1) + "\n"
    (directory / MANIFEST_FILE).write_text(text, encoding="utf-8")
    return manifest
