import importlib.util
import json
import sys
from pathlib import Path

from sigray.runtime.environment import TELEMETRY_OPT_OUT_ENVIRONMENT
from tests.isolation import run_isolated

# Prints each library's own view of its settings, so a misspelled or renamed variable is detected.
QUERY_SCRIPT = """
import json
from sigray.runtime.environment import disable_telemetry

disable_telemetry()
from huggingface_hub import constants
from mlflow.environment_variables import MLFLOW_MODEL_CATALOG_URI
from mlflow.telemetry.utils import is_telemetry_disabled
from ray._common.usage import usage_lib

print(json.dumps({
    "hub_telemetry": not constants.HF_HUB_DISABLE_TELEMETRY,
    "mlflow_telemetry": not is_telemetry_disabled(),
    "mlflow_catalog_uri": MLFLOW_MODEL_CATALOG_URI.get(),
    "ray_usage_stats": usage_lib.usage_stats_enabled(),
    "ray_report_url": usage_lib._usage_stats_report_url(),
}))
"""


def test_libraries_report_telemetry_disabled_even_if_the_user_enabled_it():
    opt_in_environment = {
        "HF_HUB_DISABLE_TELEMETRY": "0",
        "MLFLOW_DISABLE_TELEMETRY": "false",
        "RAY_USAGE_STATS_ENABLED": "1",
    }
    result = run_isolated([sys.executable, "-c", QUERY_SCRIPT], opt_in_environment)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == {
        "hub_telemetry": False,
        "mlflow_telemetry": False,
        "mlflow_catalog_uri": "",
        "ray_usage_stats": False,
        "ray_report_url": "",
    }
    assert result.contacted_addresses == []


def test_onnx_runtime_documents_the_opt_out_variable():
    # ONNX Runtime has no API that reports its telemetry setting.
    (name,) = (name for name in TELEMETRY_OPT_OUT_ENVIRONMENT if name.startswith("ORT_"))
    privacy_notice = Path(importlib.util.find_spec("onnxruntime").origin).with_name("Privacy.md")
    assert f"{name}={TELEMETRY_OPT_OUT_ENVIRONMENT[name]}" in privacy_notice.read_text()
