import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sigray.batch.path_matching import match_paths

FILE_PATHS = ["a.pdf", "sub/a.pdf", "sub/b.tif", "sub/c.pdf", "sub/c.tif", "x.zip/d/Café.1.png"]


@pytest.mark.parametrize(
    ("claimed_path", "expected_files"),
    [
        ("a.pdf", ["a.pdf"]),
        (".\\Sub\\A.PDF", ["sub/a.pdf"]),
        ("/scans/sub/a.pdf", ["sub/a.pdf"]),
        ("scans/a.pdf", ["a.pdf"]),
        ("D:\\Audit\\sub\\a.pdf", ["sub/a.pdf"]),
        ("\\\\server\\share\\Scans\\a", ["a.pdf"]),
        ("B", ["sub/b.tif"]),
        ("b.tif", ["sub/b.tif"]),
        ("d/cafe\u0301.1", ["x.zip/d/Café.1.png"]),
        ("c", ["sub/c.pdf", "sub/c.tif"]),
        ("b.pdf", []),
        ("other/a.pdf", []),
        ("../a.pdf", []),
        ("/scans/b.tif", []),
        ("C:\\scans\\other\\a.pdf", []),
    ],
)
def test_claimed_path_matches_expected_files(claimed_path, expected_files):
    assert match_paths([claimed_path], FILE_PATHS, "/scans") == {claimed_path: expected_files}


def test_only_most_frequent_foreign_root_is_used():
    claimed_paths = ["C:/2020/a.pdf", "C:/2021/a.pdf"]
    assert list(match_paths(claimed_paths, FILE_PATHS, "/scans").values()) == [[], []]
    matches = match_paths([*claimed_paths, "C:/2021/sub/b.tif"], FILE_PATHS, "/scans")
    assert list(matches.values()) == [[], ["a.pdf"], ["sub/b.tif"]]


STEMS = st.lists(st.text("aAé署 .", min_size=1, max_size=2), min_size=1, max_size=3).map("/".join)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.sets(STEMS.map("{}.pdf".format).filter(lambda path: "./" not in path), max_size=6))
def test_windows_path_matches_its_file(files):
    files_by_windows_path = {
        "C:\\Scans\\" + file.replace("/", "\\").upper(): file for file in files
    }
    for path, matches in match_paths([*files_by_windows_path, *files], files, "/scans").items():
        assert matches == [path] if path in files else files_by_windows_path[path] in matches
        assert len({file.casefold() for file in matches}) == 1
