"""Serialization of an evaluation to JSON, and logging to MLflow."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sigray.evaluation.reporting.messages import collect_warnings
from sigray.evaluation.runner import Evaluation, ModelEvaluation
from sigray.evaluation.trials import TRIAL_KINDS
from sigray.io.storage import StoragePath, translate_storage_errors, write_atomically
from sigray.runtime.tracking import start_run

JSON_FORMAT_VERSION = 1
JSON_FILE_NAME, HTML_FILE_NAME = "evaluation.json", "evaluation.html"
EXPERIMENT_NAME = "sigray evaluate"


def to_dict(evaluation: Evaluation) -> dict[str, Any]:
    """Return the content of `evaluation.json`: the metrics and warnings, without the scores."""
    fields = asdict(replace(evaluation, trial_sets={}))
    del fields["trial_sets"]
    # JSON format 1 stores `label_conflicts` under the key "disputed".
    fields["duplicates"]["disputed"] = fields["duplicates"].pop("label_conflicts")
    return {"format": JSON_FORMAT_VERSION, "warnings": collect_warnings(evaluation), **fields}


def write_json(evaluation: Evaluation, directory: StoragePath) -> None:
    """Write `evaluation.json`, and delete any `evaluation.html`, which would be out of date."""
    content = json.dumps(to_dict(evaluation), indent=1) + "\n"
    write_atomically(directory / JSON_FILE_NAME, content.encode())
    with translate_storage_errors(directory):
        (directory / HTML_FILE_NAME).unlink(missing_ok=True)


def log_to_mlflow(evaluation: Evaluation, corpora: Sequence[str], html: bytes) -> None:
    """Log one run per model, with its metrics and with the JSON and HTML files as artifacts."""
    with tempfile.TemporaryDirectory(prefix="sigray-") as directory:
        write_json(evaluation, Path(directory))
        Path(directory, HTML_FILE_NAME).write_bytes(html)
        warning_count = len(collect_warnings(evaluation))
        for model in evaluation.models:
            with start_run(EXPERIMENT_NAME, model.name) as run:
                run.log_params(
                    {"model": model.id, **vars(model.rates), **vars(evaluation.protocol)}
                )
                run.set_tags({"corpora": ", ".join(corpora)[:1000]})
                run.log_metrics({"warnings": warning_count, **dict(_flatten_metrics(model))})
                run.log_artifacts(Path(directory))


def _flatten_metrics(model: ModelEvaluation) -> Iterator[tuple[str, float]]:
    for metrics in model.verification:
        prefix = f"{metrics.corpus}/{metrics.condition}/{metrics.references}"
        for kind in TRIAL_KINDS:
            if estimates := getattr(metrics, kind):
                for name, estimate in vars(estimates).items():
                    yield f"{prefix}/{kind} {name}", estimate[0]
    for name, results in model.papers.items():
        for result in results:
            yield f"{result.corpus}/{name}/{result.case} {result.figure}", result.value[0]
    for detection in model.detection:
        for name in ("ap50", "precision", "recall"):
            yield f"{detection.corpus}/{name}", getattr(detection, name)[0]
        yield f"{detection.corpus}/false alarms", len(detection.false_alarms)
