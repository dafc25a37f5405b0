import os
import zipfile
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sigray.batch.listing import list_documents
from sigray.errors import MissingFileError, UnreadableError, UsageError
from sigray.io import archives
from tests.batch.zipping import make_zip


def list_zip_documents(directory, zip_content):
    (directory / "a.zip").write_bytes(zip_content)
    return list_documents(directory / "a.zip").documents


def extract_entries(directory, entries):
    """Return each entry's content by name."""
    contents = {}
    with closing(archives.ZipExtractor(directory)) as extractor:
        for entry in entries:
            extractor.extract_member(entry, directory / "extracted")
            contents[entry.name] = (directory / "extracted").read_bytes()
    return contents


def make_nested_zip(depth):
    return make_zip({"z": make_nested_zip(depth - 1)}) if depth else b"content"


def test_listing_counts_system_files_and_handles_symlink_loops_and_fifos(tmp_path):
    for name in ("a.pdf", "Thumbs.db", "._a.pdf", "claims.csv"):
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "self").symlink_to("self")
    os.mkfifo(tmp_path / "pipe")
    listing = list_documents(tmp_path, tmp_path / "claims.csv")
    assert [entry.name for entry in listing.documents] == ["a.pdf", "pipe", "self"]
    assert listing.ignored_count == 2
    for name in ("a.pdf", "absent"):
        with pytest.raises(UsageError, match="neither a directory nor a ZIP"):
            list_documents(tmp_path / name)


def test_mutually_linked_directories_list_each_file_once_under_its_real_path(tmp_path):
    root, names = tmp_path / "in", "abcdef"
    for directory in (*(root / name for name in names), tmp_path / "external"):
        directory.mkdir(parents=True)
        (directory / "scan.pdf").touch()
        for name in names:
            (directory / f"link-{name}").symlink_to(root / name)
    for name in ("x", "y"):
        (root / name).symlink_to(tmp_path / "external")
    actual_names = [entry.name for entry in list_documents(root).documents]
    assert actual_names == [f"{name}/scan.pdf" for name in f"{names}x"]


def test_each_zip_member_is_listed_as_document(tmp_path):
    docx = make_zip({"[Content_Types].xml": b"", "word/media/image1.png": b""})
    members = {
        "dir/": b"",
        "dir\\署名.pdf": b"1",
        "dir/署名.pdf": b"2",
        "inner": make_zip({"x.pdf": b"3", "Thumbs.db": b""}),
        "/../../up.pdf": b"4",
        "__MACOSX/dir/._x.pdf": b"",
        "letter.docx": docx,
        "cafXX.pdf": b"5",
    }
    (directory := tmp_path / "in").mkdir()
    # The replacement gives a UTF-8 name without the UTF-8 flag.
    (directory / "mail.dat").write_bytes(make_zip(members).replace(b"cafXX", "café".encode()))
    (directory / "letter.docx").write_bytes(docx)
    (directory / "scan.zip").write_bytes(b"%PDF-")
    listing = list_documents(directory)
    letter, *member_entries, scan = listing.documents
    assert (letter.name, scan.name, scan.error) == ("letter.docx", "scan.zip", None)
    assert listing.ignored_count == 2
    assert extract_entries(directory, member_entries) == {
        "mail.dat/dir/署名.pdf": b"1",
        "mail.dat/dir/署名.pdf (2)": b"2",
        "mail.dat/inner/x.pdf": b"3",
        "mail.dat//../../up.pdf": b"4",
        "mail.dat/letter.docx": docx,
        "mail.dat/café.pdf": b"5",
    }
    assert len(list(tmp_path.rglob("*"))) == 5


INVALID_ZIPS_BY_MESSAGE = {
    "damaged": (make_zip({"x": b"1"})[:-30], "a.zip", "unreadable"),
    "no files": (make_zip({}), "a.zip", "unreadable"),
    "password": (make_zip({"x": b"1"}, flag_bits=1), "a.zip/x", "encrypted"),
    "Deflate": (make_zip({"x": b"1"}, zipfile.ZIP_BZIP2), "a.zip/x", "unreadable"),
    "limit of 1,073,741,824": (make_zip({"x": b"1"}, file_size=2**31), "a.zip", "too_large"),
    "limit of 3": (make_nested_zip(5), "a.zip/z/z/z", "too_large"),
}


@pytest.mark.parametrize("message", INVALID_ZIPS_BY_MESSAGE)
def test_invalid_zip_gives_entry_with_error(tmp_path, message):
    content, expected_name, expected_reason = INVALID_ZIPS_BY_MESSAGE[message]
    (entry,) = list_zip_documents(tmp_path, content)
    assert (entry.name, entry.error.reason) == (expected_name, expected_reason)
    assert message in str(entry.error)


def test_member_limit_includes_nested_zips(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBER_COUNT", 4)
    (entry,) = list_zip_documents(tmp_path, make_zip(dict.fromkeys("abcde", b"")))
    assert "limit of 4 files" in str(entry.error)
    inner_zip = make_zip({"x": b"", "y": b""})
    entries = list_zip_documents(tmp_path, make_zip(dict.fromkeys("ab", inner_zip)))
    actual = [(entry.name, bool(entry.error)) for entry in entries]
    assert actual == [("a.zip/a/x", False), ("a.zip/a/y", False), ("a.zip/b", True)]


def test_extraction_stops_at_declared_size(tmp_path):
    entries = list_zip_documents(tmp_path, make_zip({"x": bytes(10**6)}, file_size=10**5))
    with pytest.raises(UnreadableError, match="damaged"):
        extract_entries(tmp_path, entries)
    assert (tmp_path / "extracted").stat().st_size <= 10**5


def test_extraction_detects_zip_replaced_after_listing(tmp_path):
    entries = list_zip_documents(tmp_path, make_zip({"x": b"1"}))
    (tmp_path / "a.zip").write_bytes(make_zip({"y": b"2"}))
    with pytest.raises(MissingFileError, match="changed"):
        extract_entries(tmp_path, entries)


VALID_ZIP = make_zip({"a": b"first" * 9, "in": make_zip({"b": b"second"}, zipfile.ZIP_STORED)})


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.dictionaries(st.integers(4, len(VALID_ZIP) - 1), st.integers(0, 255), max_size=3))
def test_corrupt_zip_gives_error_or_original_content(tmp_path_factory, bytes_by_offset):
    directory = tmp_path_factory.getbasetemp()
    content = bytes(bytes_by_offset.get(offset, byte) for offset, byte in enumerate(VALID_ZIP))
    entries = list_zip_documents(directory, content)
    assert entries
    for entry in (entry for entry in entries if not entry.error):
        with suppress(UnreadableError):
            assert extract_entries(directory, [entry])[entry.name] in (b"first" * 9, b"second")
