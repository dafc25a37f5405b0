"""All uses of the private APIs of Ray Core, Data and Serve. Review this module on a Ray upgrade.

A name that Ray has removed raises ImportError or AttributeError, so no patch is dropped silently.
Importing this module imports Ray, so call `environment.disable_telemetry` first.
"""

import logging
import os
import site
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ray._private import log, ray_constants, services, worker
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.experimental.internal_kv import _internal_kv_put

from sigray.runtime.overrides import override_environment, patch_attribute

HEAD_NODE_RESOURCE = "node:__internal_head__"
"""The custom resource that only the head node has."""


@contextmanager
def suppress_ray_output() -> Iterator[None]:
    """Disable Ray's console logs and progress bars."""
    import ray.data

    def reject_record(_: logging.LogRecord) -> bool:
        return False

    with (
        patch_attribute(ray.data.DataContext.get_current(), "enable_progress_bars", False),
        # Ray prints worker failures to stdout regardless of `log_to_driver`.
        patch_attribute(worker, "print_to_stdstream", lambda *_, **__: None),
        ExitStack() as stack,
    ):
        for handler in logging.getLogger("ray").handlers + logging.getLogger("ray.data").handlers:
            if isinstance(handler, log.PlainRayHandler):
                handler.addFilter(reject_record)
                stack.callback(handler.removeFilter, reject_record)
        yield


def use_loopback_node_address() -> AbstractContextManager[None]:
    """Make Ray use 127.0.0.1 instead of the LAN address as the node address in this process."""
    return patch_attribute(ray_constants, "ENABLE_RAY_CLUSTER", False)


def reset_auth_token_cache() -> None:
    """Make Ray read the authentication token from the environment again on its next use."""
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def override_head_home(directory: Path) -> Iterator[None]:
    """Start the head processes with `directory` as their home, and workers with the real home."""
    # The API server queries the cloud metadata addresses unless this file is in its home
    # directory. `disable_unused_features` also keeps it from starting, so this is defense in depth.
    (directory / "ray_bootstrap_config.yaml").write_text("{}\n")
    home_variables = ["HOME", "USERPROFILE"] if os.name == "nt" else ["HOME"]
    real_home_environment = {
        name: os.environ.get(name, str(Path.home())) for name in home_variables
    }
    start_raylet = Node.start_raylet

    # Workers inherit HOME from the raylet. Setting it in a runtime environment instead would make
    # each worker start twice.
    def start_raylet_with_real_home(*args: Any, **kwargs: Any) -> None:
        with override_environment(real_home_environment):
            start_raylet(*args, **kwargs)

    # PYTHONUSERBASE keeps packages from `pip install --user` importable under the new home.
    head_environment = dict.fromkeys(home_variables, str(directory))
    with (
        override_environment(head_environment | {"PYTHONUSERBASE": site.getuserbase()}),
        patch_attribute(Node, "start_raylet", start_raylet_with_real_home),
    ):
        yield


@contextmanager
def disable_unused_features() -> Iterator[None]:
    """Make `ray.init` skip the API server, the autoscaler, the log monitor and uv integration."""
    # Under `uv run`, Ray would upload the working directory and install packages in each worker.
    with (
        patch_attribute(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        ExitStack() as stack,
    ):
        for method_name in ("start_api_server", "start_monitor", "start_log_monitor"):
            stack.enter_context(patch_attribute(Node, method_name, lambda *_, **__: None))
        yield


def register_null_dashboard_address() -> None:
    """Register an unusable API server address, for which Ray Train would otherwise wait 40 s."""
    # A request to an address without a host fails at once and sends nothing. An empty address
    # would not work, because Ray turns it into a host named "http".
    namespace = ray_constants.KV_NAMESPACE_DASHBOARD
    _internal_kv_put(ray_constants.DASHBOARD_ADDRESS, b":0", namespace=namespace)


def find_running_cluster_address() -> str:
    """Return the host:port that RAY_ADDRESS=auto resolves to, or raise ConnectionError."""
    with override_environment({"RAY_ADDRESS": None}):
        return str(services.get_ray_address_from_environment("auto", None))


def list_node_process_ids() -> list[int]:
    """Return the ids of the running processes that `ray.init` started directly."""
    node: Any = worker._global_node
    return [process.pid for _, process in node.live_processes()] if node else []


def get_session_directory() -> str:
    """Return the directory of the current Ray session on this node."""
    return str(worker._global_node.get_session_dir_path())  # type: ignore[attr-defined]


def override_serve_start_timeout(timeout_seconds: float) -> AbstractContextManager[None]:
    """Set how long `serve.start` waits for the HTTP proxy."""
    from ray.serve._private import api

    return patch_attribute(api, "HTTP_PROXY_TIMEOUT", timeout_seconds)


def begin_serve_deletion(application_name: str) -> None:
    """Start deleting a Serve application, and return without waiting for its replicas to stop."""
    from ray import serve

    serve.delete(application_name, _blocking=False)
