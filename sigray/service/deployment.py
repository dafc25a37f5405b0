"""The Ray Serve deployment. Serve configs refer to `build` and `Sigray`, so the names are fixed."""

import time

import cv2
import ray
from fastapi import FastAPI
from ray import serve

from sigray.errors import ClusterError
from sigray.runtime import ray_compat
from sigray.runtime.cluster import get_cpu_count, get_error_summary
from sigray.service import limits
from sigray.service.app import create_app
from sigray.service.config import ServiceConfig, ServiceOptions, resolve_config
from sigray.service.errors import RETRY_AFTER_SECONDS

APPLICATION_NAME = "sigray"
PROXY_ENVIRONMENT = {
    "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH": "sigray.service.guards.proxy_middleware"
}
START_TIMEOUT_SECONDS = 300  # Serve's default of 60 is too short on a loaded machine.
AUTOSCALING_CONFIG = {
    "min_replicas": 1,
    "target_ongoing_requests": 1,
    "look_back_period_s": 15,
    "upscale_delay_s": 2,
}
"""An `autoscaling_config` in a Serve config replaces all of these, so config.yaml repeats them."""


@serve.ingress()
class Sigray:
    """One replica of the service."""

    def __init__(self, config: ServiceConfig) -> None:
        config.validate_cluster(_count_live_nodes())  # Nodes may have joined since deployment.
        cv2.setNumThreads(1)
        self._config = config

    def __serve_build_asgi_app__(self) -> FastAPI:
        return create_app(self._config)


def build(options: ServiceOptions) -> serve.Application:
    """Return the application for the `args` of a Serve config, with at most a replica per CPU."""
    # Serve calls this on any node, but only the head may have the API key and access to MLflow.
    on_head_node = {ray_compat.HEAD_NODE_RESOURCE: 0.001}
    task = ray.remote(resolve_config).options(num_cpus=0, resources=on_head_node)
    return create_application(ray.get(task.remote(options)), get_cpu_count())


def create_application(config: ServiceConfig, max_replicas: int) -> serve.Application:
    """Return an application that autoscales from one replica to `max_replicas`.

    Raises:
        ClusterError: The nodes of the cluster would not share the store and the batches.
    """
    config.validate_cluster(_count_live_nodes())
    deployment = serve.deployment(
        Sigray,
        # A replica uses a full CPU. Reserving half lets its replacement start before it stops.
        ray_actor_options={"num_cpus": 0.5},
        max_surge_percent=100,
        autoscaling_config=AUTOSCALING_CONFIG | {"max_replicas": max_replicas},
        max_ongoing_requests=limits.MAX_ONGOING_REQUESTS,
        max_queued_requests=limits.MAX_QUEUED_REQUESTS,
        backpressure_config={"status_code": 429, "retry_after_s": RETRY_AFTER_SECONDS},
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.5,
        graceful_shutdown_timeout_s=limits.BATCH_UPLOAD_LIMITS.timeout_seconds,
        # An access log would contain signer names.
        logging_config={"enable_access_log": False, "logs_dir": str(config.directory / "logs")},
    )
    return deployment.bind(config)


def start_serve(host: str, port: int) -> None:
    """Start Serve's controller and proxy on the running Ray instance, or raise `ClusterError`."""
    try:
        with ray_compat.override_serve_start_timeout(START_TIMEOUT_SECONDS):
            serve.start(
                http_options={"host": host, "port": port},
                logging_config={"enable_access_log": False},
                controller_options={"runtime_env": {"env_vars": PROXY_ENVIRONMENT}},
            )
    except TimeoutError as error:
        raise ClusterError(f"Ray Serve did not start: {error}") from error


def deploy_application(config: ServiceConfig, max_replicas: int) -> str:
    """Start or replace the replicas and return their model id, or raise `ClusterError`."""
    try:
        serve.run(create_application(config, max_replicas), name=APPLICATION_NAME)
    except RuntimeError as error:
        raise ClusterError(f"A replica did not start: {get_error_summary(error)}") from error
    return config.create_verifier().model_id


def delete_application() -> None:
    """Stop the replicas, and block until their requests in progress have completed."""
    # `serve.delete` times out after a minute, and a batch upload can take longer.
    ray_compat.begin_serve_deletion(APPLICATION_NAME)
    while APPLICATION_NAME in serve.status().applications:
        time.sleep(0.2)


def _count_live_nodes() -> int:
    return sum(node["Alive"] for node in ray.nodes())  # type: ignore[no-untyped-call]
