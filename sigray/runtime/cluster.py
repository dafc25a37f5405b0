"""The CPU count and the lifetime of Ray. Ray takes seconds to import, so it is imported lazily."""

import math
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sigray.runtime.environment import disable_telemetry
from sigray.runtime.overrides import discard_stderr, override_environment, restore_signal_handler

CGROUP_ROOT = Path("/sys/fs/cgroup")
RAY_STARTUP_SECONDS = 14


def get_cpu_count() -> int:
    """Return the number of CPUs that the affinity mask and the cgroup quota allow, at least 1."""
    return max(1, int(min(os.process_cpu_count() or 1, _read_cpu_quota())))


def _read_cpu_quota() -> float:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, v1
        try:
            text = " ".join((CGROUP_ROOT / name).read_text() for name in names)
            quota, period = map(int, text.split())
        except OSError, ValueError:  # An unlimited quota is "max" in v2 and -1 in v1.
            continue
        if quota > 0:
            return quota / period
    return math.inf


def has_cluster() -> bool:
    """Return whether `open_ray_session` would use a Ray instance that is already running."""
    return get_cluster_address() is not None or is_ray_running()


def should_use_ray(serial_seconds: float) -> bool:
    """Return whether a cluster exists, or parallelism saves more time than Ray takes to start.

    Args:
        serial_seconds: The estimated duration of the work on one CPU.
    """
    return has_cluster() or serial_seconds * (1 - 1 / get_cpu_count()) > RAY_STARTUP_SECONDS


def get_cluster_address() -> str | None:
    """Return RAY_ADDRESS, or None if it is unset or "local", which requests a new instance."""
    address = os.environ.get("RAY_ADDRESS", "").strip()
    return None if address in ("", "local") else address


def is_ray_running() -> bool:
    """Return whether this process is connected to Ray, without importing Ray."""
    ray = sys.modules.get("ray")
    return ray is not None and bool(ray.is_initialized())


def get_error_summary(error: Exception) -> str:
    """Return the last line of a Ray error, whose text is a traceback from another process."""
    return str(error).strip().splitlines()[-1]


@contextmanager
def open_ray_session() -> Iterator[None]:
    """Use the caller's Ray, else the cluster at RAY_ADDRESS, else a new local instance.

    Only an instance that this function started is stopped on exit. Create datasets inside the
    block, because a dataset copies the Ray Data settings at construction.

    Raises:
        ClusterError: If Ray cannot be started or joined.
    """
    disable_telemetry()
    from sigray.runtime.ray_compat import suppress_ray_output
    from sigray.runtime.ray_startup import join_ray_cluster, start_local_ray

    with suppress_ray_output(), ExitStack() as stack:
        if not is_ray_running():
            # `ray.init` changes this variable and this handler; `ray.shutdown` restores neither.
            original_environment = {"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT")}
            stack.enter_context(override_environment(original_environment))
            stack.enter_context(restore_signal_handler(signal.SIGTERM))
            address = get_cluster_address()
            connection = join_ray_cluster(address) if address else start_local_ray(get_cpu_count())
            with _suppress_native_logs():
                stack.enter_context(connection)
        yield


@contextmanager
def _suppress_native_logs() -> Iterator[None]:
    """Silence the C++ logs of a Ray started in the block, unless RAY_BACKEND_LOG_LEVEL is set."""
    if os.environ.get("RAY_BACKEND_LOG_LEVEL"):
        yield
        return
    # Ray logs a hint at error level for every actor pool. Raising the level suppresses the hint,
    # but Ray then reports the new level on stderr.
    with override_environment({"RAY_BACKEND_LOG_LEVEL": "fatal"}), discard_stderr():
        yield
