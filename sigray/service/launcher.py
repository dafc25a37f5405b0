"""Runs the service on a private single-node Ray instance, for `sigray serve`."""

import logging
import os
import queue
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack

from sigray.errors import SigrayError, UsageError
from sigray.runtime import overrides
from sigray.runtime.cluster import get_cpu_count, open_ray_session
from sigray.runtime.overrides import override_signal_handler
from sigray.service import limits
from sigray.service.config import (
    API_KEY_FILE_NAME,
    API_KEY_VARIABLE,
    ServiceOptions,
    resolve_config,
)

# Ray's defaults are tuned for large clusters, and add latency to every request on a few CPUs.
SINGLE_NODE_RAY_ENVIRONMENT = {
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",  # No route blocks the event loop.
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.5",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "5000",
    "RAY_max_direct_call_object_size": str(2 * limits.CHUNK_BYTES),  # Bypasses the object store.
}


class ListenError(UsageError):
    """The host is empty, or the address cannot be bound."""


def run_service(
    options: ServiceOptions,
    host: str,
    port: int,
    max_replicas: int | None,
    log_status: Callable[[str], None],
) -> None:
    """Serve until SIGINT or SIGTERM. SIGUSR1 reloads the model without dropping requests.

    Args:
        options: The model, store, service directory and target error rates.
        host: The address to listen on.
        port: The port to listen on.
        max_replicas: The autoscaling limit. None means one replica per CPU.
        log_status: Called with a message after startup, after each reload, and before shutdown.

    Raises:
        ListenError: The address is unavailable.
        UsageError: `max_replicas` exceeds the CPU count.
        ClusterError: Ray Serve or the first replica failed to start.
    """
    if (max_replicas := max_replicas or get_cpu_count()) > get_cpu_count():
        raise UsageError(f"{max_replicas} replicas exceed the CPU count of {get_cpu_count()}.")
    _require_free_address(host, port)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    config = resolve_config(options)
    key_path = config.directory / API_KEY_FILE_NAME
    key_source = API_KEY_VARIABLE if os.environ.get(API_KEY_VARIABLE) else key_path
    with ExitStack() as stack:
        stack.enter_context(overrides.override_environment({"RAY_ADDRESS": None}))
        stack.enter_context(overrides.set_environment_defaults(SINGLE_NODE_RAY_ENVIRONMENT))
        stack.enter_context(open_ray_session())
        from sigray.service import deployment  # Serve reads its environment variables on import.

        serve_logger = logging.getLogger("ray.serve")
        stack.enter_context(overrides.patch_attribute(serve_logger, "disabled", True))
        deployment.start_serve(host, port)
        reloads: queue.SimpleQueue[bool] = queue.SimpleQueue()
        stack.enter_context(override_signal_handler(signal.SIGUSR1, lambda *_: reloads.put(True)))
        stack.enter_context(override_signal_handler(signal.SIGTERM, signal.default_int_handler))
        try:
            model_id = deployment.deploy_application(config, max_replicas)
            log_status(f"Serving model {model_id} at {url}. The key is in {key_source}.")
            while reloads.get():
                try:
                    model_id = deployment.deploy_application(resolve_config(options), max_replicas)
                    log_status(f"Now serving model {model_id}.")
                except (SigrayError, OSError) as error:
                    log_status(f"The model was not changed. {error}")
        except KeyboardInterrupt:
            log_status("Stopping after the requests in progress have completed.")
            deployment.delete_application()


def _require_free_address(host: str, port: int) -> None:
    # Serve sets SO_REUSEPORT, so it would silently share the port with another Serve instance.
    if not host:
        raise ListenError("The host is empty. To listen on all addresses, use 0.0.0.0.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise ListenError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
