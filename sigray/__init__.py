"""Detect handwritten signatures in scanned documents and verify them against references."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sigray.errors import SigrayError

if TYPE_CHECKING:
    from sigray.imaging import Box
    from sigray.results import Result, Signature, Verdict
    from sigray.verifier import Verifier

__all__ = ["Box", "Result", "Signature", "SigrayError", "Verdict", "Verifier"]

_EXPORT_MODULES = {
    "Box": "imaging",
    "Result": "results",
    "Signature": "results",
    "Verdict": "results",
    "Verifier": "verifier",
}


def __getattr__(name: str) -> Any:
    # Import lazily, so that `sigray --help` does not load OpenCV.
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'sigray' has no attribute {name!r}")
    return getattr(import_module(f"sigray.{_EXPORT_MODULES[name]}"), name)
