"""Routes for health, the model, metrics, the audit log and the web page."""

from dataclasses import asdict
from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from sigray.errors import StoreError
from sigray.service.dependencies import ReplicaStateDependency
from sigray.service.schemas import AuditEntry, ModelSummary
from sigray.verification.references import normalize_signer_name

router = APIRouter(tags=["service"])

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data: blob:; form-action 'none'; frame-ancestors 'none'"
)


@router.get("/healthz", name="health")
def check_health(replica: ReplicaStateDependency) -> dict[str, str]:
    """Check that a replica is running and can reach the store."""
    try:
        replica.audit_log.check_connection()
    except StoreError as error:  # The message names the database server, and this route is public.
        raise StoreError("The store is unreachable.") from error
    return {"status": "ok"}


@router.get("/v1/model")
async def show_model(replica: ReplicaStateDependency) -> ModelSummary:
    """Return the model id, the target error rates and the validation metrics."""
    verifier = replica.verifier
    metrics = {name: record.figures for name, record in verifier.model.manifest.recipes.items()}
    return ModelSummary(model=verifier.model_id, figures=metrics, **asdict(verifier.rates))


@router.get("/metrics", name="metrics", response_class=PlainTextResponse)
def get_metrics(replica: ReplicaStateDependency) -> bytes:
    """Return the verdict counts and latencies of all replicas in the Prometheus text format."""
    return generate_latest(replica.audit_log)


@router.get("/v1/audit")
def read_audit(
    replica: ReplicaStateDependency,
    after: Annotated[int, Query(ge=0, le=2**53, description="The last `position` read.")] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    signer: str | None = None,
) -> list[AuditEntry]:
    """Return the logged enrollments, removals and verdicts, oldest first."""
    signer = None if signer is None else normalize_signer_name(signer)
    return [AuditEntry(**entry) for entry in replica.audit_log.list_entries(after, limit, signer)]


def _add_static_route(path: str, file_name: str, media_type: str) -> None:
    @router.get(path, include_in_schema=False)
    async def get_static_file() -> Response:
        content = (files("sigray.service") / "page" / file_name).read_bytes()
        headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
        return Response(content, headers=headers, media_type=media_type)


_add_static_route("/", "index.html", "text/html")
_add_static_route("/page.css", "page.css", "text/css")
_add_static_route("/page.js", "page.js", "text/javascript")
