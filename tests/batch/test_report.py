import csv
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from sigray.batch.report import IMAGE_DIRECTORY_NAME, REMEDIES, REPORT_FILE_NAME, ReportWriter
from sigray.corpora.synthetic import SyntheticWriter
from sigray.imaging import Box, Crop, get_image_box
from sigray.results import REASON_MESSAGES, Pictures, Result, Verdict, compute_row_key
from sigray.verification.references import Reference
from sigray.verification.visualization import render_crop
from tests.programs import require_program

FORMULA_AND_HTML_NAME = "=1+1\",</script><img src=x onerror=document.title='run'>.png"
SIGNATURE = SyntheticWriter(1).sign(0)
CROP = Crop(SIGNATURE, get_image_box(SIGNATURE))
JPEG = render_crop(CROP)


def make_result(document, verdict, reason, probability=None, **overrides):
    row = Result(document, "00417", Verdict(verdict), reason, REASON_MESSAGES[reason], probability)
    fields = {"page": 1, "box": Box(1, 2, 3, 4), "reference_ids": ("r0", "r1")}
    return replace(row, **(fields | {"pictures": Pictures(JPEG, JPEG, JPEG)} | overrides))


ROWS = [
    make_result("good.png", "genuine", "match", 0.001, signer="other", reference_ids=("unused",)),
    make_result("署名 Müller.tif", "review", "uncertain", 0.6),
    make_result("copy.pdf", "review", "copy", 0, copy_of="r1"),
    make_result("fair.jpg", "review", "uncertain", 0.3),
    make_result(FORMULA_AND_HTML_NAME, "suspect", "mismatch", 0.999, signer="@<b>x"),
    Result("broken.pdf", None, Verdict.ERROR, "unreadable", "It is <cut> short."),
]
EXPECTED_ORDER = [FORMULA_AND_HTML_NAME, "broken.pdf", "copy.pdf", "署名 Müller.tif", "fair.jpg"]


def write_report(directory, rows, archive_name="<i>scans"):
    directory.mkdir()
    report = ReportWriter(directory)
    report.add_references(
        [Reference(id, CROP, "", "", 1, CROP.box) for id in ("r0", "r1", "unused")]
    )
    for row in rows:
        report.add_result(row)
    report.write_html(archive_name, "model")
    return directory


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"))


@pytest.fixture
def page(browser, tmp_path):
    """The report for `ROWS`, opened offline after its directory was renamed."""
    directory = write_report(tmp_path / "out", ROWS).rename(tmp_path / "moved")
    page, errors = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on(
        "requestfailed", lambda request: "ABORTED" in request.failure or errors.append(request.url)
    )
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "blob:")) or errors.append(request.url),
    )
    page.goto((directory / REPORT_FILE_NAME).as_uri())
    yield page
    page.close()
    assert errors == []


def get_listed_documents(page):
    return page.locator("li .name").all_text_contents()


def press_keys(page, keys):
    for key in keys:
        page.keyboard.press(key)


def export_decisions(page):
    with page.expect_download() as download:
        press_keys(page, "e")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return [(row["document"], row["signer"], row["decision"]) for row in csv.DictReader(file)]


def test_rows_are_sorted_by_severity_and_escaped(page):
    assert get_listed_documents(page) == EXPECTED_ORDER
    assert page.locator("#totals button").all_text_contents() == [
        *("5 need a person", "1 suspect", "1 error", "3 review", "1 genuine", "6 in all")
    ]
    assert page.locator("h2").text_content() == FORMULA_AND_HTML_NAME
    assert page.title() == "Signatures in <i>scans"
    press_keys(page, "j")
    assert page.locator("#message").text_content() == "It is <cut> short."


def test_row_shows_signature_page_and_references(page):
    images = page.locator("article img").all()
    assert len(images) == 4
    get_width = "image => image.decode().then(() => image.naturalWidth)"
    assert all(image.evaluate(get_width) for image in images)
    assert images[0].get_attribute("src").endswith("-marked.jpg")
    press_keys(page, "m")
    assert images[0].get_attribute("src").endswith("-signature.jpg")
    press_keys(page, "jj")
    assert page.locator("#references img").first.get_attribute("alt") == "Reference r1"


def test_copy_is_shown_beside_source_document(page, tmp_path):
    first = make_result("a.png", "review", "copy", 0, copy_of="b.png")
    second = make_result("b.png", "signed", "copy", copy_of="a.png", signer=None, reference_ids=())
    page.goto(
        (write_report(tmp_path / "copies", [second, first, ROWS[0]]) / REPORT_FILE_NAME).as_uri()
    )
    assert get_listed_documents(page) == ["a.png", "b.png"]
    image_urls = [
        image.get_attribute("src")
        for image in page.locator("#copy-source img, #copy-source-page img").all()
    ]
    assert image_urls == [
        f"{IMAGE_DIRECTORY_NAME}/{compute_row_key(second)}-{kind}.jpg"
        for kind in ("signature", "page")
    ]
    assert all((tmp_path / "copies" / name).exists() for name in image_urls)


def test_filters_and_search_narrow_list(page):
    page.get_by_role("button", name="3 review").click()
    page.get_by_label("Reason").select_option("uncertain")
    assert get_listed_documents(page) == EXPECTED_ORDER[3:]
    press_keys(page, "/")
    page.keyboard.type("00417 MU\N{COMBINING DIAERESIS}LLER")
    assert get_listed_documents(page) == ["署名 Müller.tif"]
    expect(page.locator("#decided-count")).to_have_text(
        "0 of 5 decided"
    )  # Typed keys are not shortcuts.
    page.keyboard.type("x")
    expect(page.locator("#empty-state")).to_be_visible()


def test_keyboard_decisions_persist_and_are_exported(page):
    press_keys(page, "rjaaau")
    page.reload()
    expect(page.locator("#decided-count")).to_have_text("3 of 5 decided")
    assert page.locator("h2").text_content() == "broken.pdf"
    press_keys(page, "jc")
    assert export_decisions(page) == [
        ("'" + FORMULA_AND_HTML_NAME, "'@<b>x", "rejected"),
        ("署名 Müller.tif", "00417", "accepted"),
    ]
    page.get_by_label("Decision", exact=True).select_option("undecided")
    assert get_listed_documents(page) == ["broken.pdf", "copy.pdf", "fair.jpg"]


def test_key_repeat_decides_only_one_row(page):
    for _ in range(3):
        page.keyboard.down("a")
    expect(page.locator("#decided-count")).to_have_text("1 of 5 decided")


def test_decision_survives_rerun_unless_file_changed(page, tmp_path):
    press_keys(page, "jjaa")
    rows = [replace(ROWS[1], document_sha256="changed"), ROWS[2]]
    page.goto((write_report(tmp_path / "again", rows) / REPORT_FILE_NAME).as_uri())
    assert export_decisions(page) == [("copy.pdf", "00417", "accepted")]


def test_full_storage_shows_warning_and_keeps_decision(page):
    page.evaluate("""() => {
        for (let size = 2 ** 23, n = 0; size >= 1; n++)
            try { localStorage.setItem(n, "x".repeat(size)); } catch { size /= 2; }
    }""")
    press_keys(page, "r")
    expect(page.locator("#warning")).to_be_visible()
    assert len(export_decisions(page)) == 1


def test_large_report_renders_one_page_of_rows(page, tmp_path):
    row = make_result("", "review", "uncertain", pictures=None)
    rows = (replace(row, document=f"{n}.tif", forgery_probability=n / 1e5) for n in range(100_000))
    page.goto((write_report(tmp_path / "large", rows) / REPORT_FILE_NAME).as_uri())
    assert get_listed_documents(page) == [f"{n}.tif" for n in range(99_999, 99_899, -1)]
    page.get_by_label("Next rows").click()
    press_keys(page, "k")
    assert page.locator("h2").text_content() == "99900.tif"
    page.get_by_label("Search").fill("54321.")
    assert get_listed_documents(page) == ["54321.tif"]


def test_images_are_written_only_for_manual_review_rows(tmp_path):
    files = [
        file.name
        for file in (write_report(tmp_path / "out", ROWS) / IMAGE_DIRECTORY_NAME).iterdir()
    ]
    assert sorted(name for name in files if "-" not in name) == ["r0.jpg", "r1.jpg"]
    assert len(files) == 2 + 4 * 3


def test_messages_end_with_report_remedy(page, tmp_path):
    unsigned = make_result("a.png", "unsigned", "no_signature")
    unknown_signer = Result("b.png", "x", Verdict.ERROR, "unknown_signer", "x is not enrolled.")
    directory = write_report(tmp_path / "remedies", [unsigned, unknown_signer])
    page.goto((directory / REPORT_FILE_NAME).as_uri())
    for result in (unsigned, unknown_signer):
        message = page.locator("#message").text_content()
        assert message == f"{result.message} {REMEDIES[result.reason]}" and "--" not in message
        press_keys(page, "j")
