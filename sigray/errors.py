"""Exceptions, and the way that each interface adds a remedy to a message.

A message states the cause and the values involved. It names no command-line flag, HTTP route or
Python parameter, because every interface shows the same message. Each interface has its own table
of remedies, keyed by `reason`.
"""

from collections.abc import Mapping


class SigrayError(Exception):
    """Base class of every exception that sigray raises deliberately.

    Attributes:
        reason: A stable machine-readable code, which is also the `reason` of an `error` result.
    """

    reason = "failed"


class MissingFileError(SigrayError):
    """An input file does not exist."""

    reason = "missing"


class UnreadableError(SigrayError):
    """An input file is inaccessible, corrupt or in an unsupported format."""

    reason = "unreadable"


class EncryptedError(SigrayError):
    """An input file requires a password."""

    reason = "encrypted"


class TooLargeError(SigrayError):
    """An input exceeds a limit on bytes, pages, pixels or references."""

    reason = "too_large"


class UnknownSignerError(SigrayError):
    """The store has no references for a signer."""

    reason = "unknown_signer"


class NoSignatureError(SigrayError):
    """A reference file contains no legible signature."""

    reason = "no_signature"


class MultipleWritersError(SigrayError):
    """The references for one signer appear to come from more than one writer."""

    reason = "several_hands"


class UsageError(SigrayError):
    """An option, name, claims file or corpus is invalid."""

    reason = "bad_request"


class ModelError(SigrayError):
    """A model is missing, corrupt or incompatible with this version."""

    reason = "bad_model"


class StoreError(SigrayError):
    """The reference store cannot be opened, read or written."""

    reason = "bad_store"


class ConcurrentModificationError(StoreError):
    """Another enrollment changed a signer's references between validation and the write."""


class ClusterError(SigrayError):
    """Ray failed to start, to connect or to run a task."""

    reason = "cluster"


class StorageError(SigrayError):
    """An object store rejected a request or did not respond."""

    reason = "storage"


class TrackingError(SigrayError):
    """MLflow rejected a request or did not respond."""

    reason = "tracking"


def append_remedy(message: str, reason: str, remedies: Mapping[str, str]) -> str:
    """Return `message`, followed by `remedies[reason]` if that entry exists."""
    return f"{message} {remedies[reason]}" if reason in remedies else message
