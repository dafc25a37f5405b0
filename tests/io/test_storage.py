import errno
import os

import pytest

from sigray.errors import StorageError, UsageError
from sigray.io.storage import copy_directory, list_files, open_local_copy, parse_storage_path


def test_directory_round_trips_through_s3(bucket_uri, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/署名 1.txt").write_text("ink")
    copy_directory(tmp_path, parse_storage_path(f"{bucket_uri}/directory/"))
    with open_local_copy(parse_storage_path(f"{bucket_uri}/directory")) as local_path:
        assert (local_path / "sub/署名 1.txt").read_text() == "ink"
    assert not local_path.exists()


def test_missing_bucket_error_names_the_path(bucket_uri, tmp_path):
    (tmp_path / "a").touch()
    with pytest.raises(StorageError, match="s3://absent/x cannot be reached"):
        copy_directory(tmp_path, parse_storage_path("s3://absent/x"))


def test_other_uri_schemes_are_rejected():
    with pytest.raises(UsageError, match="s3://"):
        parse_storage_path("ftp://host/scans")


def test_list_files_raises_for_unreadable_directories_except_system_ones(tmp_path, monkeypatch):
    for name in ("open", "denied", "lost+found", ".Trash-0"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.png").touch()
    scandir = os.scandir

    def scan_with_denials(directory):  # File permissions do not restrict root.
        if directory.endswith(("denied", "lost+found", ".Trash-0")):
            raise OSError(errno.EACCES, "Permission denied", directory)
        return scandir(directory)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scan_with_denials)
        with pytest.raises(PermissionError, match="/denied"):
            list_files(tmp_path)
        (tmp_path / "denied").rename(tmp_path / "accessible")
        assert list_files(tmp_path) == [tmp_path / "accessible/a.png", tmp_path / "open/a.png"]
