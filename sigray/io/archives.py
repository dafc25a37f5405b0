"""Listing and extracting the members of ZIP files, with limits that reject ZIP bombs.

A member's name is used only as a label and never as an output path, which rules out path traversal.
"""

import errno
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from sigray.errors import (
    EncryptedError,
    MissingFileError,
    SigrayError,
    StorageError,
    TooLargeError,
    UnreadableError,
)
from sigray.io.file_entry import FileEntry, has_zip_extension
from sigray.io.listing import open_file
from sigray.io.storage import StoragePath

MAX_NESTING_DEPTH = 3
MAX_INDEX_BYTES = 128 * 2**20
"""The maximum size of a ZIP file's central directory."""

# These limits apply to a top-level ZIP file together with the ZIP files nested in it. Its quota of
# extracted bytes is MAX_COMPRESSION_RATIO times its size, clamped to the next two constants.
MAX_MEMBER_COUNT = 250_000
MAX_COMPRESSION_RATIO = 200
MIN_QUOTA_BYTES, MAX_EXTRACTED_BYTES = 2**30, 256 * 2**30

_MAGIC_NUMBERS = b"PK\x03\x04", b"PK\x05\x06"
_OFFICE_MEMBER_NAMES = {"[Content_Types].xml", "mimetype"}
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800


@dataclass
class _ExtractionQuota:
    """The extracted bytes and members counted so far for one top-level ZIP file."""

    max_bytes: int
    byte_count: int = 0
    member_count: int = 0

    def consume(self, name: str, member_count: int, byte_count: int) -> None:
        if self.member_count + member_count > MAX_MEMBER_COUNT:
            raise TooLargeError(
                f"{name} exceeds the limit of {MAX_MEMBER_COUNT:,} files in a ZIP file. "
                "Extract it first."
            )
        if self.byte_count + byte_count > self.max_bytes:
            raise TooLargeError(
                f"{name} extracts to {byte_count:,} bytes, which exceeds the total limit of "
                f"{self.max_bytes:,} for a ZIP file of this size. Extract it first."
            )
        self.member_count += member_count
        self.byte_count += byte_count


def list_zip_members(directory: StoragePath, entry: FileEntry) -> list[FileEntry]:
    """Return the members of a ZIP file recursively, or `[entry]` for any other file.

    Office documents are not treated as ZIP files. A ZIP file or member that is corrupt, encrypted
    or over a limit is returned as one entry with `error` set.

    Raises:
        StorageError: If S3 is unavailable.
    """
    # Reading the magic number from S3 costs a request, so there only *.zip files are inspected.
    detect_by_content = isinstance(directory, Path)
    if not entry.size or not (detect_by_content or has_zip_extension(entry.name)):
        return [entry]
    max_bytes = min(MAX_EXTRACTED_BYTES, max(MIN_QUOTA_BYTES, MAX_COMPRESSION_RATIO * entry.size))
    with _record_entry_error(entry) as entries, open_file(directory, entry.file_path) as stream:
        if stream.read(4) in _MAGIC_NUMBERS:
            entries[:] = _list_members(
                entry, stream, _ExtractionQuota(max_bytes), detect_by_content
            )
    return entries


@contextmanager
def _record_entry_error(entry: FileEntry) -> Iterator[list[FileEntry]]:
    """Yield `[entry]` for the block to modify. On failure it becomes `entry` with `error` set."""
    entries = [entry]
    try:
        with _translate_zip_errors(entry.name):
            yield entries
    except StorageError:
        raise
    except SigrayError as error:
        # A new instance has no traceback, which would keep the archive's index in memory.
        entries[:] = [entry._replace(error=type(error)(str(error)))]


def _list_members(
    entry: FileEntry, stream: IO[bytes], quota: _ExtractionQuota, detect_by_content: bool
) -> list[FileEntry]:
    archive = _open_archive(entry.name, stream)
    infos = archive.infolist()
    if not _OFFICE_MEMBER_NAMES.isdisjoint(info.filename for info in infos):
        return [entry]
    if len(entry.zip_members) >= MAX_NESTING_DEPTH:
        raise TooLargeError(
            f"{entry.name} exceeds the nesting limit of {MAX_NESTING_DEPTH} ZIP files. "
            "Extract it first."
        )
    quota.consume(entry.name, len(infos), sum(info.file_size for info in infos))
    members = []
    for index, info in enumerate(infos):
        if (member_name := _decode_member_name(info)).endswith("/"):
            continue
        name = f"{entry.name}/{member_name}"
        zip_members = (*entry.zip_members, (index, info.CRC))
        member = entry._replace(name=name, size=info.file_size, zip_members=zip_members)
        with _record_entry_error(member) as entries:
            _validate_member(name, info)
            if (detect_by_content or has_zip_extension(name)) and _is_nested_zip(archive, info):
                with tempfile.TemporaryFile() as nested_stream:
                    _copy_member(archive, info, nested_stream)
                    entries[:] = _list_members(member, nested_stream, quota, detect_by_content)
        members += entries
    if not members:
        raise UnreadableError(f"{entry.name} is a ZIP file with no files in it.")
    return members


def _is_nested_zip(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bool:
    with archive.open(info) as stream:
        return stream.read(4) in _MAGIC_NUMBERS


def _open_archive(name: str, stream: IO[bytes]) -> zipfile.ZipFile:
    # ZipFile loads the whole central directory, and has no public API to query its size first.
    if end_record := zipfile._EndRecData(stream):  # type: ignore[attr-defined]
        member_count, index_bytes = end_record[4:6]
        _ExtractionQuota(0).consume(name, member_count, 0)
        if index_bytes > MAX_INDEX_BYTES:
            raise TooLargeError(
                f"{name} has an index over the limit of {MAX_INDEX_BYTES:,} bytes. "
                "Extract it first."
            )
    return zipfile.ZipFile(stream)


def _decode_member_name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):  # macOS writes UTF-8 names without setting the flag.
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _validate_member(name: str, info: zipfile.ZipInfo) -> None:
    if info.flag_bits & _ENCRYPTED_FLAG:
        raise EncryptedError(f"{name} needs a password. Extract its ZIP file first.")
    # `zipfile` decompresses the other methods, bzip2 and LZMA, with unbounded memory.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UnreadableError(f"{name} is not compressed with Deflate. Extract its ZIP file first.")


def _copy_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo, target: IO[bytes]) -> None:
    with archive.open(info) as stream:  # The stream ends at the size that the index declares.
        shutil.copyfileobj(stream, target, 2**23)


@contextmanager
def _translate_zip_errors(name: str) -> Iterator[None]:
    """Convert read errors to UnreadableError. A full disk still raises OSError."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise UnreadableError(f"{name} cannot be read: {error.strerror}.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        struct.error,
        EOFError,
        NotImplementedError,
        OverflowError,
        ValueError,
    ) as error:
        raise UnreadableError(
            f"{name} is truncated or damaged ({error}). Copy the ZIP file again."
        ) from error


class _OpenArchive(NamedTuple):
    key: object
    archive: zipfile.ZipFile
    stream: IO[bytes]


class ZipExtractor:
    """Extracts ZIP members. It keeps the last member's archives open, to read each index once."""

    def __init__(self, directory: StoragePath) -> None:
        self._directory = directory
        self._open_archives: list[_OpenArchive] = []  # Indexed by nesting depth.

    def extract_member(self, entry: FileEntry, target: Path) -> None:
        """Write the content of `entry`, a result of `list_zip_members`, to the file `target`.

        Raises:
            MissingFileError: If the ZIP file has changed since it was listed.
            UnreadableError: If the ZIP file is corrupt.
        """
        with _translate_zip_errors(entry.name), target.open("wb") as stream:
            self._extract_at_depth(entry, len(entry.zip_members) - 1, stream)

    def close(self, min_depth: int = 0) -> None:
        """Close the open archives at nesting depth `min_depth` and deeper."""
        while len(self._open_archives) > min_depth:
            self._open_archives.pop().stream.close()

    def _extract_at_depth(self, entry: FileEntry, depth: int, target: IO[bytes]) -> None:
        archive, (index, checksum) = self._get_archive(entry, depth), entry.zip_members[depth]
        infos = archive.infolist()
        if index >= len(infos) or checksum != infos[index].CRC:
            raise MissingFileError(f"{entry.file_path} changed while the batch ran. Run it again.")
        _validate_member(entry.name, infos[index])
        _copy_member(archive, infos[index], target)

    def _get_archive(self, entry: FileEntry, depth: int) -> zipfile.ZipFile:
        key = entry.file_path, entry.zip_members[:depth]
        if depth >= len(self._open_archives) or self._open_archives[depth].key != key:
            self.close(min_depth=depth)
            with ExitStack() as stack:
                stream: IO[bytes]
                if depth:
                    stream = stack.enter_context(tempfile.TemporaryFile())
                    self._extract_at_depth(entry, depth - 1, stream)
                else:
                    stream = stack.enter_context(open_file(self._directory, entry.file_path))
                archive = _open_archive(entry.name, stream)
                self._open_archives.append(_OpenArchive(key, archive, stream))
                stack.pop_all()
        return self._open_archives[depth].archive
