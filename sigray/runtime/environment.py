"""Environment variables for third-party libraries and subprocesses, and installation hints."""

import os
import shlex
import sys

TELEMETRY_OPT_OUT_ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    # With usage statistics disabled, `ray start` still sends a report that they are disabled.
    "RAY_USAGE_STATS_REPORT_URL": "",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# By default glibc returns large buffers to the kernel, so every new image incurs page faults.
MALLOC_ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


def disable_telemetry() -> None:
    """Disable the telemetry of ONNX Runtime, Ray, MLflow and the Hugging Face Hub client.

    Call this before importing any of them, because some read their variables only on import.
    """
    os.environ.update(TELEMETRY_OPT_OUT_ENVIRONMENT)


def build_subprocess_environment() -> dict[str, str]:
    """Return the environment for a Python subprocess with this `sys.path` and one OpenMP thread."""
    overrides = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    return MALLOC_ENVIRONMENT | os.environ | overrides


def format_install_hint(extra: str) -> str:
    """Return a sentence with the command that installs the optional dependency group `extra`."""
    # This interpreter's pip finds sigray already installed, so it adds only the extra's packages.
    return f"Install it with: {shlex.quote(sys.executable)} -m pip install 'sigray[{extra}]'"
