"""The MLflow web UI, served on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sigray.errors import TrackingError, UsageError
from sigray.runtime import tracking
from sigray.runtime.overrides import override_signal_handler

HOST = "127.0.0.1"
_DISABLED_FEATURES = ("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY")


@contextmanager
def serve_tracking_ui(port: int) -> Iterator[tuple[str, Callable[[], object]]]:
    """Run an MLflow server on `port`, unless the tracking URI already names an HTTP server.

    Yields:
        The URL of the training runs, and a function that blocks until the local server exits.

    Raises:
        UsageError: If `port` is in use.
        TrackingError: If the server exits during startup.
    """
    experiment_id = tracking.get_or_create_experiment(tracking.TRAINING_EXPERIMENT)
    # Without `workflowType`, the UI opens its view for language models.
    url_path = f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    if (uri := tracking.get_tracking_uri()).startswith("http"):
        yield uri.rstrip("/") + url_path, lambda: None
        return
    if _is_port_open(port):
        raise UsageError(f"Port {port} is in use.")
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--no-serve-artifacts"]
    # The URI may contain a password, and every user can read a command line.
    variables = {"MLFLOW_BACKEND_STORE_URI": uri, **dict.fromkeys(_DISABLED_FEATURES, "false")}
    with (
        tempfile.TemporaryFile("w+") as log,
        # The default SIGTERM action would skip the cleanup and leave the server running.
        override_signal_handler(signal.SIGTERM, signal.default_int_handler),
    ):
        server = subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
        try:
            while not _is_port_open(port):
                if server.poll() is not None:
                    log.seek(0)
                    raise TrackingError(f"MLflow's server did not start: {log.read()[-300:]}")
                time.sleep(0.2)
            yield f"http://{HOST}:{port}{url_path}", server.wait
        finally:
            server.terminate()
            server.wait()


def _is_port_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
