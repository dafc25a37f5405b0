"""The record that describes one file of a batch's input, and predicates on file names."""

from typing import NamedTuple

from sigray.errors import SigrayError

IGNORED_FILE_NAMES = {"thumbs.db", "desktop.ini", ".ds_store", "__macosx", ".git", ".gitkeep"}
WORK_FILE_PREFIX = ".sigray-"
"""The name prefix of the lock file and the work directory that a batch creates."""

_IGNORED_PREFIXES = "._", "~$", WORK_FILE_PREFIX


class FileEntry(NamedTuple):
    """The location of a document: a file in the input directory, or a member of a ZIP file.

    Attributes:
        name: The path relative to the input directory, with forward slashes. For a ZIP member, it
            continues with the member's name, as in "mail.zip/scan.pdf".
        file_path: The relative path of the file that is or contains the document.
        size: The uncompressed size in bytes.
        version_token: A string that changes whenever the file at `file_path` changes.
        zip_members: The (index, CRC-32) of the member in each enclosing ZIP file, outermost first.
        error: The reason that the document cannot be read, if listing has already found one.
        expected_sha256: If set, opening the document fails unless its content has this digest.
    """

    name: str
    file_path: str = ""
    size: int = 0
    version_token: str = ""
    zip_members: tuple[tuple[int, int], ...] = ()
    error: SigrayError | None = None
    expected_sha256: str | None = None


def is_ignored_file(path: str) -> bool:
    """Return whether any component of `path` is metadata of an OS, Office, Git or sigray."""
    return any(
        name.casefold() in IGNORED_FILE_NAMES or name.startswith(_IGNORED_PREFIXES)
        for name in path.split("/")
    )


def has_zip_extension(name: str) -> bool:
    """Return whether `name` ends in ".zip", ignoring case."""
    return name.casefold().endswith(".zip")
