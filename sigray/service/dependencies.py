"""FastAPI dependencies: the state of the replica, and parameters that several routes share."""

from typing import Annotated, Any

from fastapi import Depends, Query, Request

from sigray.imaging import Box
from sigray.io.page import parse_page_ranges
from sigray.results import Verdict
from sigray.service.config import ServiceConfig
from sigray.service.executor import RequestExecutor
from sigray.service.job_runner import JobRunner
from sigray.store.audit import AuditLog
from sigray.store.references import Store
from sigray.verification.references import normalize_signer_name


class ReplicaState:
    """The resources of one replica.

    No signer is cached in memory, so a change made through another replica applies immediately.
    """

    def __init__(self, config: ServiceConfig) -> None:
        self.directory = config.directory
        # The lambda defers the lookup of `self.audit_log`, which is created after the store
        # because it needs the verifier's model id.
        self.store = Store(config.store, lambda *args: self.audit_log.record_change(*args))
        self.verifier = config.create_verifier(self.store)
        self.audit_log: AuditLog = AuditLog(config.store, self.verifier.model_id)
        self.executor = RequestExecutor(config.directory)
        self._job_runner = JobRunner(config)

    def close(self) -> None:
        """Stop the background threads and subprocesses, and close the database connections."""
        for resource in (self._job_runner, self.executor, self.audit_log, self.store):
            resource.close()


# These functions are async only because FastAPI would otherwise run each in a worker thread.
async def _get_replica_state(request: Request) -> Any:
    return request.app.state.replica


async def _parse_region(
    pages: Annotated[str | None, Query(description="The pages to search, as in `1,3-5`.")] = None,
    box: Annotated[
        str | None,
        Query(
            description="The region to search, as `x,y,width,height` in pixels.",
            pattern="^[0-9]{1,6}(,[0-9]{1,6}){3}$",
        ),
    ] = None,
) -> dict[str, Any]:
    return {
        "pages": None if pages is None else parse_page_ranges(pages),
        "box": None if box is None else Box(*map(int, box.split(","))),
    }


RegionQuery = Annotated[dict[str, Any], Depends(_parse_region)]
"""The `pages` and `box` keyword arguments for a `Verifier` method."""


async def _select_picture_verdicts(
    pictures: Annotated[bool, Query(description="Include preview images in the result.")] = False,
) -> list[Verdict]:
    return list(Verdict) if pictures else []


async def _combine_result_options(
    region: RegionQuery, verdicts: Annotated[list[Verdict], Depends(_select_picture_verdicts)]
) -> dict[str, Any]:
    return region | {"pictures": verdicts}


async def _parse_signer_name(signer: str) -> str:
    return normalize_signer_name(signer)


ReplicaStateDependency = Annotated[ReplicaState, Depends(_get_replica_state)]
ResultQuery = Annotated[dict[str, Any], Depends(_combine_result_options)]
"""The keyword arguments of `RegionQuery`, and `pictures`."""
SignerName = Annotated[str, Depends(_parse_signer_name)]
