import csv
import io
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sigray.errors import UsageError
from sigray.io.storage import parse_storage_path
from sigray.io.tables import read_table, reader

COLUMNS = ("document", "signer")


def read_content(directory, content):
    (path := directory / "sheet").write_bytes(content.encode() if type(content) is str else content)
    return read_table(path, COLUMNS)


def build_workbook(*tables, number_format="General", merged_range=None):
    workbook = openpyxl.Workbook()
    for rows in tables:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
        sheet.cell(sheet.max_row, sheet.max_column).number_format = number_format
        if merged_range:
            sheet.merge_cells(merged_range)
    workbook.save(stream := io.BytesIO())
    return stream.getvalue()


def build_parquet(**columns):
    pq.write_table(pa.table(columns), stream := io.BytesIO())
    return stream.getvalue()


def build_ods_workbook(signer):
    namespace = "urn:oasis:names:tc:opendocument:xmlns"
    format_text_cell = (
        '<table:table-cell office:value-type="string" office:string-value="{}"/>'.format
    )
    format_number_cell = '<table:table-cell office:value-type="float" office:value="{}"/>'.format
    rows = (
        format_text_cell("document") + format_text_cell("signer"),
        format_text_cell("a.pdf")
        + (format_text_cell if type(signer) is str else format_number_cell)(signer),
    )
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest/>")
        file.writestr(
            "content.xml",
            f'<office:document-content xmlns:office="{namespace}:office:1.0" '
            f'xmlns:table="{namespace}:table:1.0"><table:table table:name="A">'
            + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
            + "</table:table></office:document-content>",
        )
    return stream.getvalue()


VALID_TABLES = {
    "plain": "document,signer\na.pdf,00417\n",
    "semicolons": "\ufeffDocument;SIGNER\r\na.pdf;00417\r\n;\r\nDocument;Signer\r\n",
    "title": '"Claims" for March\n\nnote\t signer \tdocument\n\nx\t00417\t a.pdf',
    "quotes": 'document, signer\r"a.pdf", "00417"\r',
    "formula": 'sep=;\n"document";"signer"\na.pdf;="00417"',
    "xlsx": build_workbook(
        [["Notes"]], [["March"], [], [None, *COLUMNS], [None, "a.pdf", "00417"]]
    ),
    "padded": build_workbook(
        [[], [], [None, *COLUMNS], [], [None, "a.pdf", 417]], number_format="00000"
    ),
    "ods": build_ods_workbook("00417"),
    "parquet": build_parquet(Document=["a.pdf", None], signer=["00417", None]),
}


@pytest.mark.parametrize("table_format", VALID_TABLES)
def test_common_export_formats_are_read(tmp_path, table_format):
    (row,) = read_content(tmp_path, VALID_TABLES[table_format])
    assert (row["document"], row["signer"]) == ("a.pdf", "00417")


def test_integer_has_no_decimal_point(tmp_path):
    for content in (
        build_workbook([COLUMNS, ["a", 417]]),
        build_parquet(document=["a"], signer=[417.0]),
    ):
        assert read_content(tmp_path, content) == [{"document": "a", "signer": "417"}]


def test_merged_cell_is_repeated_in_each_row(tmp_path):
    content = build_workbook([COLUMNS, ["a", "x"], ["b", None]], merged_range="B2:B3")
    assert [row["signer"] for row in read_content(tmp_path, content)] == ["x", "x"]


def test_extra_columns_are_kept_with_unique_names(tmp_path):
    (row,) = read_content(tmp_path, 'title\n,Note,document,signer,Note\n0,"two\nlines",a,b')
    assert list(row.column_names.values()) == ["column 1", "Note", *COLUMNS, "Note 5"]
    assert (row.label, row["note"], row["note 5"]) == ("line 3", "two\nlines", "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("signer", ["José Müller", "Šárka O\u2019Neil €", "Søren Ñ", "é"])
def test_excel_text_encodings_are_decoded(tmp_path, encoding, signer):
    byte_order_mark = "\ufeff" if encoding.startswith("utf-16") else ""
    content = f"{byte_order_mark}document\tsigner\r\na.pdf\t{signer}\r\n".encode(encoding)
    assert read_content(tmp_path, content) == [{"document": "a.pdf", "signer": signer}]


INVALID_TABLES = {
    "header": "file,name\na,b",
    "header row": "",
    "two columns": "document,signer,signer\na,b,c",
    "line 2, has more cells": "document,signer\na.pdf,Last, First",
    "line 2.*quote": 'document,signer,note\na.pdf,b,"c\nc.pdf,d,e',
    "spans multiple lines": 'document,signer\na.pdf,"b\nc.pdf,d"',
    "Save it as 'CSV UTF-8'": "document,signer\na.pdf,山田\u3000太郎".encode("cp932"),
    "row 2.*417.*as text": build_workbook([COLUMNS, ["a", 417]], number_format="000-000"),
    "417.*Save the sheet": build_ods_workbook(417),
    "too long": build_workbook([COLUMNS, ["a", 4111111111111111]]),
    "#N/A": build_workbook([COLUMNS, ["a", "#N/A"]]),
    "on the sheets": build_workbook([COLUMNS], [COLUMNS]),
    "as a workbook": build_workbook([COLUMNS])[:900],
    "damaged Parquet": b"PAR1 and PAR1",
}


@pytest.mark.parametrize("cause", INVALID_TABLES)
def test_invalid_table_error_names_the_cause(tmp_path, cause):
    with pytest.raises(UsageError, match=cause):
        read_content(tmp_path, INVALID_TABLES[cause])


def test_missing_or_oversized_file_is_rejected(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="cannot be read"):
        read_table(tmp_path / "absent", COLUMNS)
    monkeypatch.setattr(reader, "MAX_TABLE_BYTES", 10)
    with pytest.raises(UsageError, match="limit"):
        read_content(tmp_path, VALID_TABLES["plain"])


def test_table_is_read_from_s3(bucket_uri):
    (path := parse_storage_path(bucket_uri) / "claims.xlsx").write_bytes(VALID_TABLES["padded"])
    assert read_table(path, COLUMNS)[0]["signer"] == "00417"


NAMES = st.text('ab0é署 ,;"', min_size=1).map(str.strip).filter(bool)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(NAMES, NAMES)), st.sampled_from([",", ";", "\t", "xlsx"]))
def test_arbitrary_names_round_trip(tmp_path_factory, rows, table_format):
    if table_format == "xlsx":
        content = build_workbook([COLUMNS, *rows])
    else:
        csv.writer(stream := io.StringIO(), delimiter=table_format).writerows([COLUMNS, *rows])
        content = stream.getvalue()
    assert [
        tuple(row.values()) for row in read_content(tmp_path_factory.getbasetemp(), content)
    ] == rows
