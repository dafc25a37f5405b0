from contextlib import suppress

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

from sigray.service import jobs
from tests.service.helpers import API_KEY, get_json

# Generated clients depend on these names.
OPERATION_IDS = """
    cancel_batch compare delete_batch detect enroll fetch_report fetch_results health
    list_batches list_references list_signers metrics read_audit remove_reference remove_signer
    show_batch show_model show_reference show_signer submit_batch verify
"""
SCHEMA_NAMES = """
    AuditEntry BatchStatus Body_compare Body_detect Body_enroll Body_submit_batch Body_verify
    Box Enrolment Error Exclusion ModelSummary Reference Removal Result Signature Signer
    SignerSummary
    Verdict
"""


def test_operation_ids_and_schema_names_are_stable(client):
    openapi = get_json(client.get("/openapi.json"))
    operations = [operation for path in openapi["paths"].values() for operation in path.values()]
    assert sorted(operation["operationId"] for operation in operations) == OPERATION_IDS.split()
    assert sorted(openapi["components"]["schemas"]) == SCHEMA_NAMES.split()


def test_all_non_public_routes_require_the_api_key(client):
    public_paths = {"/", "/page.css", "/page.js", "/openapi.json", "/healthz"}
    openapi_paths = get_json(client.get("/openapi.json"))["paths"]
    routes = [(method, path) for path, methods in openapi_paths.items() for method in methods]
    assert len(routes) > 20
    for method, path in [*routes, *(("get", path) for path in public_paths), ("get", "/docs")]:
        url = path.format(signer="one", id="0" * 16)
        for header in ("", "Bearer", f"Bearer {API_KEY}x", f"Basic {API_KEY}", b"Bearer \xe9"):
            response = client.request(method, url, headers={"Authorization": header})
            assert response.status_code == (200 if path in public_paths else 401), (method, path)
    for method, path in routes:
        assert bool(openapi_paths[path][method]["security"]) == (path not in public_paths)


def test_schemathesis_finds_no_server_error(client, monkeypatch):
    monkeypatch.setattr(jobs, "list_jobs", lambda *_, **__: [])  # Keeps batches from starting.
    schema = schemathesis.openapi.from_dict(get_json(client.get("/openapi.json")))
    statuses = set()

    @settings(
        max_examples=6,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(data=st.data())
    def fuzz_operation(strategy, data):
        case = data.draw(strategy)
        response = case.call(
            app=call_app_without_lifespan, headers={"Authorization": f"Bearer {API_KEY}"}
        )
        case.validate_response(response, checks=checks)
        statuses.add(response.status_code)

    async def call_app_without_lifespan(scope, receive, send):
        if scope["type"] == "http":
            await client.app(scope, receive, send)

    schema.app = call_app_without_lifespan
    schemathesis.checks.load_all_checks()
    names = "not_a_server_error", "status_code_conformance", "response_schema_conformance"
    checks = [getattr(schemathesis.checks, name) for name in names]
    for operation in schema.get_all_operations():
        for mode in schemathesis.GenerationMode:
            with suppress(Unsatisfiable):  # A route without parameters has no negative cases.
                fuzz_operation(operation.ok().as_strategy(generation_mode=mode))
    assert {200, 400, 404, 422} <= statuses
    # Random requests seldom form a valid batch, so its response is validated separately.
    response = client.post("/v1/batches", files={"documents": ("page.png", b"not an image")})
    assert response.status_code == 202
    schema["/v1/batches"]["POST"].validate_response(response)
