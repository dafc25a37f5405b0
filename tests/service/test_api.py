import base64
import io
import json
from urllib.parse import quote

import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from sigray.cli import main
from sigray.corpora.synthetic import SyntheticWriter, render_letter
from tests.service.helpers import (
    create_config,
    encode_png,
    get_error,
    get_json,
    make_reference_fields,
    make_signature_file,
    start_replica,
    wait_for_batch,
)

DOCUMENT_FIELD = {"document": make_signature_file(1, 10)}


def test_api_cli_and_batch_return_identical_results(client, config, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = "letter.png", encode_png(render_letter([SyntheticWriter(1).sign(10)], 1))
    reference_files = [file for _, file in make_reference_fields(1)]
    for name, content in (page, *reference_files):
        (tmp_path / name).write_bytes(content)

    def run_cli(*arguments):
        with pytest.raises(SystemExit):
            main([*arguments, "--json"])
        return json.loads(capsys.readouterr().out)

    claims = "claims.csv", "document,signer\nletter.png,one\n"
    response = client.post("/v1/batches", files={"documents": page, "claims": claims})
    batch_id = get_json(response)["id"]
    verified = get_json(client.post("/v1/signers/one/verify", files={"document": page}))
    assert verified["forgery_probability"] is not None
    assert [verified] == run_cli("verify", "one", "letter.png", "--store", config.store)
    files = [("questioned", page), *make_reference_fields(1)]
    compared = get_json(client.post("/v1/compare", files=files))
    assert compared == run_cli("compare", "letter.png", *dict(reference_files))
    box = ",".join(map(str, verified["box"]))
    detected = get_json(client.post("/v1/detect", files={"document": page}, params={"box": box}))
    assert [detected] == run_cli("detect", "letter.png", "--box", box)
    assert wait_for_batch(client, batch_id)["state"] == "done"
    assert [verified] == get_json(client.get(f"/v1/batches/{batch_id}/results"))


def test_pictures_parameter_adds_jpeg_images(client):
    result = get_json(client.post("/v1/signers/one/verify?pictures=true", files=DOCUMENT_FIELD))
    assert {"page", "signature"} <= result["pictures"].keys()
    for jpeg in result["pictures"].values():
        assert Image.open(io.BytesIO(base64.b64decode(jpeg))).format == "JPEG"


@pytest.mark.parametrize("name", ["12/345 ?#%", "Zoë"])
def test_signer_lifecycle_is_recorded_in_the_audit_log(client, name):
    signer_url = f"/v1/signers/{quote(name, safe='')}"
    enrolled = get_json(client.post(f"{signer_url}/references", files=make_reference_fields(2, 2)))
    first, second = enrolled["added"]
    assert (enrolled["signer"], enrolled["references"], first["source"]) == (name, 2, "2-0.png")
    response = client.post(f"{signer_url}/references", files=make_reference_fields(2, 1))
    assert get_json(response)["added"] == []
    assert name in [summary["signer"] for summary in get_json(client.get("/v1/signers"))]
    assert get_json(client.get(signer_url)) == {"signer": name, "references": [first, second]}
    image = client.get(f"{signer_url}/references/{first['id']}").content
    assert Image.open(io.BytesIO(image)).format == "PNG"
    assert get_json(client.delete(f"{signer_url}/references/{first['id']}"))["removed"] == 1
    assert get_error(client.delete(f"{signer_url}/references/{first['id']}")) == (404, "not_found")
    assert get_error(client.delete(f"{signer_url}/references/")) == (404, "unknown_signer")
    assert get_json(client.get(f"{signer_url}/references")) == [second]
    result = get_json(client.post(f"{signer_url}/verify", files=DOCUMENT_FIELD))
    assert get_json(client.delete(signer_url)) == {"signer": name, "removed": 1}
    response = client.post(f"{signer_url}/verify", files=DOCUMENT_FIELD)
    assert get_error(response) == (404, "unknown_signer")

    entries = get_json(client.get("/v1/audit", params={"signer": name}))
    actions = [entry["action"] for entry in entries]
    assert actions == ["enroll", "enroll", "remove", "verify", "remove"]
    assert {entry["model"] for entry in entries} == {get_json(client.get("/v1/model"))["model"]}
    assert entries[0]["details"] == {"added": [first, second]}
    assert entries[3]["details"].items() <= result.items() and "verdict" in entries[3]["details"]
    assert entries[4]["details"] == {"reference_ids": [second["id"]]}
    query = {"after": entries[2]["position"], "limit": 1}
    assert get_json(client.get("/v1/audit", params=query)) == [entries[3]]


def test_replicas_on_postgresql_share_signers_and_metrics(postgres_server, tmp_path):
    config = create_config(tmp_path, store=postgres_server.create_database())
    with start_replica(config) as first, start_replica(config) as second:
        get_json(first.post("/v1/signers/ada/references", files=make_reference_fields(1, 1)))
        results = [
            get_json(client.post("/v1/signers/ada/verify", files=DOCUMENT_FIELD))
            for client in (second, first)
        ]
        assert results[0] == results[1]
        get_json(second.delete("/v1/signers/ada"))
        assert get_error(first.post("/v1/signers/ada/verify", files=DOCUMENT_FIELD))[0] == 404
        assert len(get_json(first.get("/v1/audit"))) == 4
        samples = {
            (sample.name, *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(first.get("/metrics").text)
            for sample in family.samples
        }
        assert samples["sigray_verdicts_total", "verify", results[0]["verdict"]] == 2
        assert samples["sigray_request_seconds_bucket", "verify", "+Inf"] == 2
        assert samples["sigray_request_seconds_sum", "verify"] > 0

        postgres_server.stop()
        try:
            assert get_error(first.get("/v1/signers")) == (503, "bad_store")
            assert first.get("/healthz").json()["message"] == "The store is unreachable."
        finally:
            postgres_server.start()
        assert get_json(first.get("/healthz")) == {"status": "ok"}


def test_list_signers_filters_by_prefix(client):
    for name in ("A_1", "a_2", "ab"):
        get_json(client.post(f"/v1/signers/{name}/references", files=make_reference_fields(2, 1)))

    def list_names(**query):
        return [summary["signer"] for summary in get_json(client.get("/v1/signers", params=query))]

    assert (list_names(prefix="a_"), list_names(prefix="A", limit=1)) == (["A_1", "a_2"], ["A_1"])


def test_change_is_rolled_back_if_the_audit_write_fails(client, monkeypatch):
    monkeypatch.setattr(client.app.state.replica.audit_log, "_insert_events", None)
    original_signers = get_json(client.get("/v1/signers"))
    response = client.post("/v1/signers/new/references", files=make_reference_fields(2, 1))
    assert response.status_code == 500
    assert client.delete("/v1/signers/one").status_code == 500
    assert get_json(client.get("/v1/signers")) == original_signers


def test_uploads_are_not_decoded_in_the_replica_process(client, monkeypatch):
    monkeypatch.setattr("sigray.io.document._open_file_document", None)
    files = [("questioned", make_signature_file(1, 10)), *make_reference_fields(1, 2)]
    get_json(client.post("/v1/compare", files=files))
    response = client.post("/v1/signers/one/references", files=make_reference_fields(1))
    assert get_json(response)["added"] == []
