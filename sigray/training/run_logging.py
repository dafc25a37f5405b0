"""The parameters, tags, metrics and plots that a training run logs to MLflow."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import sigray
from sigray.corpora.summary import summarize_dataset
from sigray.evaluation.plots import plot_det, plot_precision_recall
from sigray.evaluation.scoring import score_writers
from sigray.evaluation.trials import WriterDistances
from sigray.io.storage import StoragePath
from sigray.runtime.tracking import Run
from sigray.training.job import Job


def log_inputs(run: Run, recipe_name: str, corpora: Sequence[StoragePath], job: Job[Any]) -> None:
    """Log the settings, corpora, hardware and code version of a run."""
    run.log_params({"recipe": recipe_name, **job.settings.model_dump(exclude_none=True)})
    run.set_tags({"code": compute_code_version(), "corpora": ", ".join(map(str, corpora))[:1000]})
    run.set_tags({"ran on": str(job.trainer), "mlflow.source.name": f"sigray train {recipe_name}"})


def log_results(
    run: Run, job: Job[Any], metrics: Mapping[str, float], distances: list[WriterDistances]
) -> None:
    """Log the data summary, `metrics`, and the error curves of the validation `distances`."""
    run.set_tags({"data": job.compute_data_fingerprint()})
    run.log_metrics(metrics)
    lines = (line for dataset in job.datasets for line in summarize_dataset(dataset))
    markdown = "\n".join("- " + re.sub(r"([\\`*_\[\]<>!])", r"\\\1", line) for line in lines)
    run.set_description(f"Metrics are on validation data; EERs use one reference.\n\n{markdown}")
    writer_trials, curves = score_writers(distances, reference_count=1), {}
    for corpus in dict.fromkeys(writer.corpus for writer in writer_trials):
        writers = [writer for writer in writer_trials if writer.corpus == corpus]
        genuine = np.concatenate([writer.genuine.scores.ravel() for writer in writers])
        for forgery_type in ("skilled", "random"):
            forged = np.concatenate([getattr(w, forgery_type).scores.ravel() for w in writers])
            if len(forged):
                curves[f"{corpus}, {forgery_type}"] = genuine, forged
    if curves:
        run.log_figure("det.png", plot_det(curves))
        run.log_figure("precision-recall.png", plot_precision_recall(curves))


def compute_code_version() -> str:
    """Return the package version with a hash of its source, as a cluster has no Git history."""
    paths = sorted(Path(sigray.__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths))
    return f"{version('sigray')}+{digest.hexdigest()[:12]}"
