"""The command line's remedies, which name the flags and commands that core messages leave out."""

from collections.abc import Iterator
from contextlib import contextmanager

from sigray.errors import SigrayError

REMEDIES = {
    "no_signature": "If the file has a signature, select it with --pages and --box in sigray "
    "compare, enroll, verify or detect.",
    "several_hands": "To use only one of them, select it with --pages and --box in sigray enroll.",
    "uncalibrated": "Set the rates with --false-accept and --false-reject, or run sigray calibrate "
    "on more signatures.",
    "unknown_signer": "To enroll a signer, run: sigray enroll SIGNER FILE...",
    "bad_store": "The store is set by --store or SIGRAY_STORE.",
    "bad_model": "The model is set by --model or SIGRAY_MODEL.",
}
"""By the `reason` of an error or a result. They are appended wherever its message is printed."""


@contextmanager
def add_remedy(error_class: type[SigrayError], remedy: str) -> Iterator[None]:
    """Append one command's `remedy` to the message of an `error_class` raised in the block."""
    try:
        yield
    except error_class as error:
        error.args = (f"{error} {remedy}",)
        raise
