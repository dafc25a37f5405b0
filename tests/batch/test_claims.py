import pytest

from sigray.batch.claims import infer_claims_from_directories, read_claims
from sigray.batch.planning import plan_tasks
from sigray.errors import UsageError
from sigray.io.file_entry import FileEntry

FILE_PATHS = ["a.pdf", "sub/a.pdf", "sub/b.tif", "sub/c.pdf", "sub/c.tif"]


def plan_from_csv(tmp_path, csv_text, **column_options):
    """Return the tasks by document name, the unmatched errors and the extra column names."""
    (path := tmp_path / "claims.csv").write_text(csv_text)
    claims = read_claims(path, **column_options)
    tasks, errors = plan_tasks("/scans", [FileEntry(name) for name in FILE_PATHS], claims.rows)
    return {task.entry.name: task for task in tasks}, errors, claims.extra_columns


def test_plan_includes_every_file_and_claim(tmp_path):
    tasks, errors, extra_columns = plan_from_csv(
        tmp_path,
        "document,signer,group,Note,Unused\na.pdf,x,,1\nA.PDF,x,,2\na.pdf,y,joint,3\n"
        "a.pdf,z,Joint,3\nb,,,4\nc,x,,5\ngone,x,,6\n",
    )
    assert (set(tasks), extra_columns) == ({*FILE_PATHS, "c", "gone"}, ["group", "Note"])
    assert tasks["a.pdf"].claims == (("x",), ("y", "z"))
    assert tasks["a.pdf"].extra_values == (("", "1; 2"), ("joint; Joint", "3"))
    assert (tasks["sub/b.tif"].claims, tasks["sub/b.tif"].extra_values) == ((), (("", "4"),))
    assert (tasks["sub/c.pdf"].claims, tasks["sub/c.pdf"].extra_values) == ((), ((),))
    assert {row_label: str(error) for row_label, error in errors.items()} == {
        "line 7": "c could be sub/c.pdf or sub/c.tif. Give its exact path.",
        "line 8": "gone is claimed, but no file matches it. Give its path within the archive.",
    }


def test_group_names_are_normalized_and_total_rows_skipped(tmp_path):
    full_width = "".join(chr(ord(letter) + 0xFEE0) for letter in "joint")
    csv_text = f"document,signer,group,Sum\n,,,EUR\na.pdf,x,Joint.,1\na.pdf,y,{full_width},1\n,,,2"
    tasks, errors, _ = plan_from_csv(tmp_path, csv_text)
    assert (tasks["a.pdf"].claims, errors) == ((("x", "y"),), {})


def test_each_signer_column_is_separate_claim(tmp_path):
    csv_text = "File,Buyer,Witness,Group\na.pdf,x,y,Sales\nb,,y,Sales\n"
    column_options = {"document_column": "file", "signer_columns": ["buyer", "WITNESS"]}
    tasks, _, _ = plan_from_csv(tmp_path, csv_text, **column_options)
    assert (tasks["a.pdf"].claims, tasks["sub/b.tif"].claims) == ((("x",), ("y",)), (("y",),))


@pytest.mark.parametrize(
    ("csv_text", "message"),
    [
        ("document,signer\n,b", "line 2, names no document"),
        ("document,signer\n", "no rows"),
        ("file,name\na,b", "header"),
        ("document,signer,group,Group\na,b,c,d", "two columns"),
    ],
)
def test_invalid_claims_file_raises_with_cause(tmp_path, csv_text, message):
    with pytest.raises(UsageError, match=message):
        plan_from_csv(tmp_path, csv_text)


def test_signer_is_inferred_from_directory_or_zip_name():
    zip_member = FileEntry("007.ZIP/ada/a.pdf", zip_members=((0, 0),))
    claims = infer_claims_from_directories(
        [FileEntry("a.pdf"), FileEntry("bo/c/a.pdf"), zip_member]
    )
    assert [row.signer for row in claims.rows] == ["bo", "007"]
    claims = infer_claims_from_directories([zip_member], is_root_zip=True)
    assert [row.signer for row in claims.rows] == ["ada"]
