"""Starting a local, loopback-only Ray instance, and joining an existing cluster.

Importing this module imports Ray. Use it through `cluster.open_ray_session`.
"""

import ipaddress
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import urlsplit

import ray

from sigray.errors import ClusterError
from sigray.runtime import ray_compat
from sigray.runtime.environment import MALLOC_ENVIRONMENT
from sigray.runtime.overrides import defer_interrupt, override_environment, set_environment_defaults

CONNECT_TIMEOUT_SECONDS = 5

# Ray's default is 30% of memory. Workers read documents directly, so few objects are stored.
OBJECT_STORE_BYTES = 512 * 2**20

# macOS limits a socket path to 103 bytes, of which 82 follow the temporary directory's path.
MAX_TEMP_DIRECTORY_LENGTH = 21

LOCAL_RAY_ENVIRONMENT = MALLOC_ENVIRONMENT | {
    # At the default niceness of 15, other programs starve the workers, whose startup times out.
    "RAY_worker_niceness": "0",
    # Only the dashboard, which is disabled, uses these metrics.
    "RAY_enable_metrics_collection": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    "REPORTER_UPDATE_INTERVAL_MS": "3600000",
}

_CONNECTION_HINT = (
    "Send the command to the cluster with `ray job submit`, or run it on one of the cluster's "
    "machines with RAY_ADDRESS=auto, or unset RAY_ADDRESS to run on this machine alone."
)


@contextmanager
def start_local_ray(cpu_count: int) -> Iterator[None]:
    """Start a Ray instance that listens on loopback only and makes no outbound connections.

    On exit, the instance is stopped and its logs, token and spilled objects are deleted.

    Raises:
        ClusterError: If Ray does not start, or would listen on another address.
    """
    with (
        _create_temp_directory() as directory,
        _create_auth_token(directory),
        _restrict_to_loopback(),
    ):
        try:
            # `ray.shutdown` cannot stop the new processes until `ray.init` has returned.
            with defer_interrupt():
                _initialize_ray(directory, cpu_count)
            yield
        finally:
            with defer_interrupt():
                _shut_down_ray()


@contextmanager
def _create_temp_directory() -> Iterator[Path]:
    # Ray's default directory is readable by every user and is never cleaned up.
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    if os.name == "posix" and len(os.fsencode(parent)) > MAX_TEMP_DIRECTORY_LENGTH:
        parent = "/tmp"
    with tempfile.TemporaryDirectory("", "sigray-", parent, ignore_cleanup_errors=True) as name:
        yield Path(name).absolute()


@contextmanager
def _create_auth_token(directory: Path) -> Iterator[None]:
    # The path is explicit because the head and the workers have different home directories.
    token_path = directory / "auth_token"
    token_path.touch(mode=0o600)
    token_path.write_text(secrets.token_hex(32))
    with override_environment({"RAY_AUTH_TOKEN": None, "RAY_AUTH_TOKEN_PATH": str(token_path)}):
        ray_compat.reset_auth_token_cache()
        try:
            yield
        finally:
            ray_compat.reset_auth_token_cache()


@contextmanager
def _restrict_to_loopback() -> Iterator[None]:
    # New processes read the variable. This process read it on importing Ray, so it needs the patch.
    with (
        override_environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}),
        ray_compat.use_loopback_node_address(),
    ):
        address = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
        if not ipaddress.ip_address(address).is_loopback:
            raise ClusterError(
                f"Ray {ray.__version__} would listen on {address}, where other machines can reach "
                "it, so sigray did not start it. Start Ray yourself and set RAY_ADDRESS."
            )
        yield


def _initialize_ray(directory: Path, cpu_count: int) -> None:
    with (
        ray_compat.override_head_home(directory),
        set_environment_defaults(LOCAL_RAY_ENVIRONMENT),
        ray_compat.disable_unused_features(),
    ):
        try:
            ray.init(
                address="local",
                num_cpus=cpu_count,
                # If Ray detects a TPU-like device, it queries Google's metadata address.
                resources={"TPU": 0},
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=False,
                log_to_driver=False,
                # Ray makes this directory world-accessible, so it is nested in a private one.
                _temp_dir=str(directory / "r"),
            )
        except Exception as error:
            raise ClusterError(f"Ray did not start on this machine: {error}") from error
    ray_compat.register_null_dashboard_address()


def _shut_down_ray() -> None:
    # Ray bundles psutil.
    import psutil  # type: ignore[import-not-found, import-untyped, unused-ignore]

    # Ray waits for its direct children, but not for their agents, workers and decoders.
    descendants = []
    for pid in ray_compat.list_node_process_ids():
        with suppress(psutil.Error):
            descendants += psutil.Process(pid).children(recursive=True)
    ray.shutdown(wait_for_processes=True)
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(descendants, timeout=3)


@contextmanager
def join_ray_cluster(address: str) -> Iterator[None]:
    """Connect to the cluster at `address`, the head's host:port or "auto". Disconnect on exit.

    Raises:
        ClusterError: If `address` has another form, or the connection fails.
    """
    if "://" in address:
        # The Jobs API does not accept drivers, and Ray Data does not support Ray Client (ray://).
        raise ClusterError(
            f"RAY_ADDRESS is a URL ({address.partition('://')[0]}://...), but a cluster is joined "
            f"at its head's host:port, usually port 6379. {_CONNECTION_HINT}"
        )
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            _connect_to_head(
                ray_compat.find_running_cluster_address() if address == "auto" else address
            )
        except Exception as error:
            raise ClusterError(
                f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {error}\n{_CONNECTION_HINT}"
            ) from error
        yield


def _connect_to_head(address: str) -> None:
    url = urlsplit(f"//{address}")
    if not url.hostname or not url.port:
        raise ValueError("the address is neither host:port nor auto")
    # Probe the port first, because Ray retries an unreachable address for minutes.
    with socket.create_connection((url.hostname, url.port), CONNECT_TIMEOUT_SECONDS) as probe:
        is_loopback = ipaddress.ip_address(probe.getpeername()[0]).is_loopback
    with (
        # Despite its name, this variable is the number of connection attempts.
        override_environment({"RAY_gcs_server_port_wait_time_s": "1"}),
        # Ray would substitute the LAN address, on which a loopback-only head does not listen.
        ray_compat.use_loopback_node_address() if is_loopback else nullcontext(),
    ):
        ray.init(address=address, log_to_driver=False)
