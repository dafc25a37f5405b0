"""End-to-end tests of `sigray serve`. All tests except the first share one service process."""

import hashlib
import itertools
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from sigray.corpora.synthetic import SyntheticWriter, render_card, render_letter
from sigray.model import SHIPPED_MODEL_DIRECTORY
from sigray.service import limits
from sigray.service.errors import WEB_PAGE_REMEDIES
from tests.isolation import run_isolated
from tests.postgres import find_free_port
from tests.processes import find_descendants
from tests.programs import require_program
from tests.service import service_process
from tests.service.helpers import (
    encode_png,
    get_error,
    get_json,
    make_reference_fields,
    make_signature_file,
    wait_until,
    write_modified_model,
)

DOCUMENT_FIELD = {"document": make_signature_file(1, 10)}
BROWSER_TIMEOUT_MILLISECONDS = 300_000


def test_service_uses_only_loopback_except_for_the_replica_grpc_port(tmp_path):
    (crop_path := tmp_path / "crop.png").write_bytes(make_signature_file(1, 0)[1])
    result = run_isolated([sys.executable, service_process.__file__, crop_path], timeout=600)
    assert result.returncode == 0, result.stderr
    assert (result.stdout, result.stderr) == ("signed\n", "")
    assert result.contacted_addresses == []
    assert result.listening_addresses == ["[::]:0"]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("served")
    (model_directory := data_directory / "model").mkdir()
    for path in SHIPPED_MODEL_DIRECTORY.iterdir():
        (model_directory / path.name).symlink_to(path)
    port = find_free_port()
    with service_process.start_service(data_directory, port, "--model", model_directory) as service:
        get_json(service.client.post("/v1/signers/one/references", files=make_reference_fields(1)))
        yield service


@contextmanager
def repeat_request(send_request):
    """Call `send_request(index)` repeatedly in a thread, and yield the growing response list."""
    responses, stop_event = [], threading.Event()

    def send_until_stopped():
        for index in itertools.count():
            responses.append(send_request(index))
            if stop_event.wait(0.3):
                return

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(send_until_stopped)
        try:
            wait_until(lambda: responses or future.done())
            yield responses
        finally:
            stop_event.set()
        future.result()


def find_replica_process(service):
    return find_descendants("ServeReplica", service.process.pid)[0]


@contextmanager
def suspend_replica(service):
    (process := find_replica_process(service)).suspend()
    try:
        yield
    finally:
        process.resume()


def test_documented_walkthrough_runs(service, tmp_path, save_image):
    require_program("curl"), require_program("jq")
    manual = (Path(__file__).parents[2] / "docs/service.md").read_text()
    section = manual.split("## A walk-through")[1].split("\n## ")[0]
    _, *scripts = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)  # The first sets URL and KEY.
    writer = SyntheticWriter(5)
    save_image(
        tmp_path / "card.png", render_card([writer.sign(attempt) for attempt in range(3)], 1)
    )
    save_image(tmp_path / "cheque.png", writer.sign(10))
    process = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", "".join(scripts)],
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "URL": service.url, "KEY": service.api_key},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    outputs = map(json.loads, process.stdout.splitlines())
    enrolled, verified, compared, detected, batch_rows, removed = outputs
    assert enrolled["references"] == removed["removed"] > 0
    assert verified["forgery_probability"] == compared["forgery_probability"] is not None
    assert (detected["verdict"], batch_rows) == ("signed", [verified])
    assert (tmp_path / "report.zip").read_bytes()[:2] == b"PK"


def test_web_page_in_a_browser(service):
    file_name = "<img src=x onerror=alert(1)>.png"
    content = encode_png(render_letter([SyntheticWriter(1).forge(0)], 1))
    long_timeout = {"timeout": BROWSER_TIMEOUT_MILLISECONDS}
    page_errors, requested_urls = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=require_program("chromium")).new_page()
        page.set_default_timeout(BROWSER_TIMEOUT_MILLISECONDS)
        page.on("pageerror", lambda error: page_errors.append(error))
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(service.url)
        page.fill("#key", "not the key")
        page.set_input_files(
            "#document", {"name": file_name, "mimeType": "image/png", "buffer": content}
        )
        page.click("#submit-button")
        expect(page.locator("#error")).to_have_text("The API key is not valid.", **long_timeout)

        page.fill("#key", service.api_key)
        page.fill("#signer", "one")
        page.click("#submit-button")
        expect(page.locator("#document-name")).to_have_text(file_name, **long_timeout)
        expect(page.locator("#signers option[value=one]")).to_be_attached(**long_timeout)
        details_pattern = re.compile(r"Signerone.*Box\d+,\d+,\d+,\d+")
        expect(page.locator("#details")).to_contain_text(details_pattern)
        expect(page.locator("#signature")).to_contain_text("Red: the strokes")
        expect(page.locator("#reference-images img")).to_have_count(3)
        for image in page.locator("#result img").all():
            assert image.evaluate("async (img) => (await img.decode(), img.naturalWidth)") > 100

        data_transfer = page.evaluate_handle(
            """(bytes) => {
                const transfer = new DataTransfer();
                transfer.items.add(new File([new Uint8Array(bytes)], "card.png"));
                return transfer;
            }""",
            list(make_signature_file(1, 0)[1]),
        )
        page.dispatch_event(".drop-zone:has(#references)", "drop", {"dataTransfer": data_transfer})
        expect(page.locator("#signer")).to_have_value("")
        page.click("#submit-button")
        expect(page.locator("#details")).to_contain_text("References1", **long_timeout)

        page.fill("#signer", "not enrolled")
        page.click("#submit-button")
        remedy = WEB_PAGE_REMEDIES["unknown_signer"]
        expect(page.locator("#error")).to_contain_text(remedy, **long_timeout)
    assert page_errors == []
    assert all(url.startswith((service.url, "data:", "blob:")) for url in requested_urls)


def test_overload_returns_only_200_and_429(service):
    request_count = 2 * (limits.MAX_ONGOING_REQUESTS + limits.MAX_QUEUED_REQUESTS)
    # Suspending the replica fills the queue regardless of the machine's speed.
    with ThreadPoolExecutor(request_count) as pool, suspend_replica(service):
        futures = [
            pool.submit(service.client.post, "/v1/detect", files=DOCUMENT_FIELD)
            for _ in range(request_count)
        ]
        wait_until(lambda: any(future.done() for future in futures))
    responses_by_status = {future.result().status_code: future.result() for future in futures}
    assert responses_by_status.keys() == {200, 429}
    assert get_error(responses_by_status[429]) == (429, "busy")
    assert responses_by_status[429].headers["Retry-After"] == "1"


def test_proxy_rejects_an_oversized_body(service):
    chunks = (bytes(2**20) for _ in range(limits.DEFAULT_LIMITS.max_body_bytes // 2**20 + 1))
    with suspend_replica(service):
        assert get_error(service.client.post("/v1/detect", content=chunks)) == (413, "too_large")


def test_stalled_batch_uploads_do_not_block_other_requests(service):
    headers_without_body = (
        f"POST /v1/batches HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {service.api_key}\r\n"
        "Content-Type: multipart/form-data; boundary=x\r\nContent-Length: 1000\r\n\r\n"
    )
    with ExitStack() as stack:
        for _ in range(limits.MAX_ONGOING_REQUESTS):
            connection = socket.create_connection(("127.0.0.1", service.client.base_url.port))
            stack.enter_context(connection).sendall(headers_without_body.encode())
        get_json(service.client.post("/v1/detect", files=DOCUMENT_FIELD))
        assert get_error(service.client.post("/v1/batches")) == (429, "busy")
    wait_until(lambda: service.client.post("/v1/batches").status_code == 400)


def test_multi_chunk_upload_arrives_intact(service):
    padding = random.Random(0).randbytes(5 * limits.CHUNK_BYTES // 2)
    content = make_signature_file(1, 10)[1] + padding
    result = get_json(service.client.post("/v1/detect", files={"document": content}))
    assert result["document_sha256"] == hashlib.sha256(content).hexdigest()


def test_killed_replica_is_replaced_without_losing_enrollments(service):
    def enroll_signer(index):
        files = make_reference_fields(2, 1)
        return service.client.post(f"/v1/signers/k{index}/references", files=files)

    with repeat_request(enroll_signer) as responses:
        find_replica_process(service).kill()
        kill_index = len(responses)
        wait_until(lambda: any(response.is_success for response in responses[kill_index + 1 :]))
    enrolled_names = {summary["signer"] for summary in get_json(service.client.get("/v1/signers"))}
    for response in responses:
        if response.is_success:
            assert response.json()["signer"] in enrolled_names
        else:
            assert get_error(response) == (503, "unavailable")


def test_model_reload_drops_no_request_and_keeps_enrollments(service):
    def verify_document(_):
        return service.client.post("/v1/signers/one/verify", files=DOCUMENT_FIELD)

    model_directory = service.data_directory / "model"
    (model_directory / "manifest.json").unlink()  # It is a symlink to the shipped manifest.
    (model_directory / "manifest.json").write_text("damaged")
    service.process.send_signal(signal.SIGUSR1)
    assert "was not changed" in service.process.stdout.readline()

    shutil.rmtree(model_directory)
    write_modified_model(model_directory)
    with repeat_request(verify_document) as responses:
        service.process.send_signal(signal.SIGUSR1)
        status_line = service.process.stdout.readline()
        wait_until(lambda: get_json(responses[-1])["model"] in status_line)
    assert len({get_json(response)["model"] for response in responses}) == 2


def test_logs_contain_no_api_key_signer_name_or_image(service):
    files = make_reference_fields(3, 1)
    get_json(service.client.post("/v1/signers/Lovelace/references", files=files))
    [ray_log_directory] = {
        Path(argument.partition("=")[2])
        for process in find_descendants("--log_dir=", service.process.pid)
        for argument in process.cmdline()
        if argument.startswith("--log_dir=")
    }
    paths = [*ray_log_directory.rglob("*.*"), *(service.data_directory / "service/logs").iterdir()]
    logs = b"".join(path.read_bytes() for path in paths if path.is_file())
    assert b"Sigray" in logs
    assert not any(secret in logs for secret in (service.api_key.encode(), b"Lovelace", b"\x89PNG"))
