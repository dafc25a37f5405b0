"""MLflow runs and registered models. MLflow is optional and is imported lazily.

A call that uses MLflow raises UsageError if it is not installed, and TrackingError if it fails.
"""

import importlib.util
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sigray.errors import TrackingError, UsageError
from sigray.runtime.config import create_private_directory
from sigray.runtime.environment import disable_telemetry, format_install_hint
from sigray.runtime.overrides import override_environment

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from mlflow import MlflowClient

TRAINING_EXPERIMENT = "sigray"

_ENVIRONMENT_DEFAULTS = {
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # With the default retry count, a request to a mistyped server fails after four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
}


def is_mlflow_installed() -> bool:
    """Return whether MLflow can be imported, without importing it."""
    return importlib.util.find_spec("mlflow") is not None


def get_tracking_uri() -> str:
    """Return MLFLOW_TRACKING_URI, or the URI of a SQLite database in the data directory."""
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    return uri or f"sqlite:///{create_private_directory('runs')}/mlflow.db"


@contextmanager
def _open_client() -> Iterator[MlflowClient]:
    if not is_mlflow_installed():
        raise UsageError(f"This needs MLflow. {format_install_hint('train')}")
    disable_telemetry()
    os.environ.update(_ENVIRONMENT_DEFAULTS | dict(os.environ))
    from mlflow import MlflowClient, MlflowException

    try:
        yield MlflowClient(uri := get_tracking_uri(), os.environ.get("MLFLOW_REGISTRY_URI") or uri)
    except MlflowException as error:
        raise TrackingError(f"MLflow: {error.message}") from error


@dataclass(frozen=True)
class Run:
    """A handle to an MLflow run: its id and the name of its experiment."""

    id: str
    experiment: str

    def log_params(self, params: Mapping[str, object]) -> None:
        """Log each value as a string."""
        with _open_client() as client:
            from mlflow.entities import Param

            client.log_batch(self.id, params=[Param(name, str(params[name])) for name in params])

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        """Log metrics at `step`, with "_" for each character that MLflow rejects in a name."""
        with _open_client() as client:
            from mlflow.entities import Metric

            timestamp_ms = round(time.time() * 1000)
            entities = [
                Metric(re.sub(r"[^\w\- /]", "_", name), value, timestamp_ms, step)
                for name, value in metrics.items()
            ]
            client.log_batch(self.id, metrics=entities)

    def set_tags(self, tags: Mapping[str, str]) -> None:
        """Add or replace tags."""
        with _open_client() as client:
            for name, value in tags.items():
                client.set_tag(self.id, name, value)

    def set_description(self, markdown: str) -> None:
        """Set the description that the MLflow UI shows, truncated to 5,000 characters."""
        self.set_tags({"mlflow.note.content": markdown[:5000]})

    def log_figure(self, name: str, figure: Figure) -> None:
        """Save a Matplotlib figure as the artifact file `name`."""
        with _open_client() as client:
            client.log_figure(self.id, figure, name)

    def log_artifacts(self, directory: Path, name: str | None = None) -> None:
        """Upload the files in `directory` to the artifact directory `name`, or to the root."""
        with _open_client() as client:
            client.log_artifacts(self.id, str(directory), name)

    def register_model(self, directory: Path, name: str, alias: str) -> str:
        """Register `directory` as a new version of `name` with `alias`, and return the version."""
        self.log_artifacts(directory, "model")
        with _open_client() as client:
            if not client.search_registered_models(f"name = '{name}'"):
                client.create_registered_model(name)
            source_uri = f"{client.get_run(self.id).info.artifact_uri}/model"
            version = str(client.create_model_version(name, source_uri, self.id).version)
            client.set_registered_model_alias(name, alias, version)
        return version


@contextmanager
def start_run(
    experiment: str, name: str, key: str = "", parent: Run | None = None
) -> Iterator[Run]:
    """Create or resume a run. On exit its status becomes FINISHED, FAILED or KILLED (Ctrl-C).

    Args:
        experiment: The name of the experiment, which is created if necessary.
        name: The display name of a new run.
        key: If not empty, the latest run with this key is resumed, provided that it is unfinished
            or is a child of the same `parent`.
        parent: The run under which to nest this one.
    """
    tags = {"sigray.key": key} if key else {}
    if parent:
        tags["mlflow.parentRunId"] = parent.id
    experiment_id = get_or_create_experiment(experiment)
    with _open_client() as client:
        tag_filter = " and ".join(f"tags.`{tag}` = '{value}'" for tag, value in tags.items())
        previous_runs = (
            client.search_runs([experiment_id], tag_filter, max_results=1) if key else []
        )
        if previous_runs and (parent or previous_runs[0].info.status != "FINISHED"):
            client.update_run(run_id := previous_runs[0].info.run_id, "RUNNING")
        else:
            run_id = client.create_run(experiment_id, tags=tags, run_name=name).info.run_id
    status = "FAILED"
    try:
        yield Run(run_id, experiment)
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        with _open_client() as client:
            client.set_terminated(run_id, status)


def get_or_create_experiment(name: str) -> str:
    """Return the id of the experiment `name`, creating the experiment if it does not exist."""
    with _open_client() as client:
        if experiment := client.get_experiment_by_name(name):
            return str(experiment.experiment_id)
        # A server chooses the artifact location. A database defaults to the working directory.
        is_server = get_tracking_uri().startswith(("http", "databricks"))
        location = None if is_server else (create_private_directory("runs") / "artifacts").as_uri()
        tags = {"mlflow.experimentKind": "custom_model_development"}
        return client.create_experiment(name, location, tags)


def download_model(uri: str, directory: Path) -> Path:
    """Download a model into `directory` and return the path of its files.

    `uri` has the form `models:/NAME@ALIAS`, `models:/NAME/VERSION` or `runs:/ID/model`.
    """
    # Parts of `download_artifacts` ignore its `tracking_uri` argument and read the variable.
    with _open_client(), override_environment({"MLFLOW_TRACKING_URI": get_tracking_uri()}):
        from mlflow.artifacts import download_artifacts

        return Path(download_artifacts(artifact_uri=uri, dst_path=str(directory)))
