import errno
import threading

import pytest

from sigray.corpora.synthetic import SyntheticWriter, render_card, render_letter
from sigray.service import limits
from sigray.service.errors import API_REMEDIES, WEB_PAGE_REMEDIES
from sigray.service.limits import RequestLimits
from sigray.verification import pages
from tests.service.helpers import (
    encode_png,
    get_error,
    get_json,
    make_reference_fields,
    make_signature_file,
    wait_until,
)

DOCUMENT_FIELD = {"document": make_signature_file(1, 10)}


def test_invalid_requests_report_the_cause_and_leave_no_files(client, config):
    def post_detect(file, query=""):
        return client.post(f"/v1/detect{query}", files={"document": file})

    truncated_response = post_detect(("C:\\scans\\cut.png", make_signature_file(1, 0)[1][:999]))
    assert get_error(truncated_response) == (422, "unreadable")
    assert truncated_response.json()["message"].startswith("cut.png is truncated")
    assert get_error(post_detect(("empty.pdf", b""))) == (422, "unreadable")
    for query in ("?pages=2", "?pages=x", "?box=1,2,3", "?box=1,2,0,0", "?pictures=perhaps"):
        assert get_error(post_detect(make_signature_file(1, 0), query)) == (400, "bad_request")
    # A text field that contains a server path is not accepted as a file.
    assert get_error(client.post("/v1/detect", data={"document": config.store}))[0] == 400
    assert "document: Field required" in client.post("/v1/detect").json()["message"]
    blank_file = "blank.png", encode_png(render_letter([], 3).pixels[:60, :60])
    files = [*make_reference_fields(3, 1), ("references", blank_file)]
    (exclusion,) = client.post("/v1/signers/other/references", files=files).json()["excluded"]
    assert exclusion["reason"] == "no_signature" and "blank.png" in exclusion["message"]
    response = client.post("/v1/signers/new/references", files=files[-1:])
    assert get_error(response) == (422, "no_signature")
    truncated_field = {"references": ("cut.png", make_signature_file(1, 0)[1][:999])}
    response = client.post("/v1/signers/new/references", files=truncated_field)
    assert response.json() == truncated_response.json()
    assert get_error(client.get("/v1/signers/new")) == (404, "unknown_signer")
    assert get_error(client.get("/v1/nothing")) == (404, "not_found")
    assert get_error(client.put("/v1/detect"))[0] == 405
    assert list((config.directory / "uploads").iterdir()) == []


def test_unknown_and_repeated_fields_are_rejected(client):
    def assert_rejected(expected_message, method, url, **arguments):
        response = client.request(method, url, **arguments)
        assert get_error(response) == (400, "bad_request")
        assert expected_message in response.json()["message"]

    files = [("document", make_signature_file(seed, 10)) for seed in (1, 2)]
    assert_rejected("one value, but has 2", "POST", "/v1/signers/one/verify", files=files)
    files = DOCUMENT_FIELD
    assert_rejected("Unknown query field 'page'", "POST", "/v1/detect?page=2", files=files)
    assert_rejected("'pages' takes one value", "POST", "/v1/detect?pages=1&pages=2", files=files)
    assert_rejected("form field 'box'", "POST", "/v1/detect", files=files, data={"box": "0,0,9,9"})
    files = {"documents": make_signature_file(1, 10), "claim": b"document,signer"}
    assert_rejected("Unknown form field 'claim'", "POST", "/v1/batches", files=files)
    assert_rejected("Allowed: none", "DELETE", "/v1/signers/one?reference=0")
    assert client.get("/?from=a-link").is_success


def test_signer_name_that_collides_with_a_route_is_rejected(client):
    response = client.post(
        "/v1/signers/a%2Freferences%2F1/references", files=make_reference_fields(1)
    )
    assert get_error(response) == (400, "bad_request")


def test_unhandled_exception_returns_json_without_details(client, monkeypatch):
    monkeypatch.setattr(pages, "detect_signatures", lambda *_, **__: {}["secret"])
    response = client.post("/v1/detect", files=DOCUMENT_FIELD)
    assert get_error(response) == (500, "failed")
    assert "KeyError" in response.text and "secret" not in response.text


def test_oversized_body_is_rejected_with_or_without_content_length(client, monkeypatch):
    monkeypatch.setattr(limits, "DEFAULT_LIMITS", RequestLimits(1000, 60))
    request = client.build_request("POST", "/v1/detect", files=DOCUMENT_FIELD)
    assert get_error(client.send(request)) == (413, "too_large")
    headers = {"Content-Type": request.headers["Content-Type"]}
    chunked = client.post("/v1/detect", content=iter([request.read()]), headers=headers)
    assert "Content-Length" not in chunked.request.headers
    assert get_error(chunked) == (413, "too_large")


def test_timeout_cancels_processing_at_the_next_page(client, monkeypatch, save_image, tmp_path):
    tiff_content = save_image(tmp_path / "long.tif", *[SyntheticWriter(1).sign(0)] * 5).read_bytes()
    detector_calls, response_received = [], threading.Event()

    def detect_slowly(*_):
        detector_calls.append(response_received.wait(300))
        return []

    get_json(client.post("/v1/detect", files=DOCUMENT_FIELD))  # Starts the decoder in advance.
    with monkeypatch.context() as patch:
        patch.setattr(limits, "DEFAULT_LIMITS", RequestLimits(2**20, 1))
        patch.setattr(pages, "detect_signatures", detect_slowly)
        response = client.post("/v1/detect", files={"document": ("long.tif", tiff_content)})
        response_received.set()
        assert get_error(response) == (504, "timeout")
        wait_until(lambda: not any((client.app.state.replica.directory / "uploads").iterdir()))
    assert len(detector_calls) <= 1
    assert get_json(client.post("/v1/detect", files=DOCUMENT_FIELD))["verdict"] == "signed"


def test_full_disk_returns_a_storage_error(client, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.SpooledTemporaryFile.write", raise_disk_full)
    assert get_error(client.post("/v1/detect", files=DOCUMENT_FIELD)) == (503, "storage")


@pytest.mark.parametrize(
    ("headers", "remedies"),
    [({}, API_REMEDIES), ({"X-Sigray-Client": "web-page"}, WEB_PAGE_REMEDIES)],
)
def test_messages_end_with_the_remedy_for_the_client(client, monkeypatch, headers, remedies):
    def assert_remedy(key, path, files):
        message = client.post(path, files=files, headers=headers).json()["message"]
        assert message.endswith(remedies[key])
        assert "--" not in message and "sigray " not in message

    blank_file = "blank.png", encode_png(render_letter([], 3).pixels[:60, :60])
    signatures = [SyntheticWriter(seed).sign(0) for seed in range(1, 5)]
    mixed_card = "card.png", encode_png(render_card(signatures, 1))
    assert_remedy("no_signature", "/v1/detect", {"document": blank_file})
    assert_remedy("no_signature", "/v1/signers/new/references", {"references": blank_file})
    assert_remedy("several_hands", "/v1/signers/new/references", {"references": mixed_card})
    assert_remedy("unknown_signer", "/v1/signers/new/verify", DOCUMENT_FIELD)
    monkeypatch.setattr(limits, "DEFAULT_LIMITS", RequestLimits(1000, 60))
    assert_remedy("body_too_large", "/v1/detect", DOCUMENT_FIELD)


def test_web_page_has_its_own_version_of_every_remedy():
    assert WEB_PAGE_REMEDIES.keys() == API_REMEDIES.keys()
    assert not any("/v1/" in remedy or "=" in remedy for remedy in WEB_PAGE_REMEDIES.values())
