"""Rendering of `evaluation.html`, a single file with embedded plots and no external resources."""

import base64
import io
import warnings

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from sigray.evaluation import plots
from sigray.evaluation.reporting import tables
from sigray.evaluation.reporting.messages import (
    collect_notes,
    collect_warnings,
    summarize_evaluation,
)
from sigray.evaluation.reporting.output import HTML_FILE_NAME
from sigray.evaluation.runner import Evaluation
from sigray.evaluation.trials import TRIAL_KINDS


def render_html(evaluation: Evaluation) -> bytes:
    """Return the report, encoded as UTF-8."""
    keys = {(metrics.corpus, metrics.condition) for metrics in evaluation.models[0].verification}
    plot_groups = {
        f"{corpus}, {condition}": [*map(_encode_plot, _create_plots(evaluation, corpus, condition))]
        for corpus, condition in sorted(keys)
    }
    loader = jinja2.PackageLoader("sigray.evaluation.reporting", ".")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template(HTML_FILE_NAME)
    summary_tables = tables.build_summary_tables(evaluation)
    full_tables = tables.build_full_tables(evaluation)
    return template.render(
        evaluation=evaluation,
        warnings=collect_warnings(evaluation),
        notes=collect_notes(evaluation),
        summary=summarize_evaluation(evaluation),
        summary_tables=summary_tables + tables.build_tradeoff_tables(evaluation.operating_points),
        detail_tables=[table for table in full_tables if table not in summary_tables],
        plot_groups=_create_tradeoff_plots(evaluation) | plot_groups,
    ).encode(errors="backslashreplace")


def _create_tradeoff_plots(evaluation: Evaluation) -> dict[str, list[tuple[str, str]]]:
    """Return an encoded plot of review share against risk for each condition, by section title."""
    groups: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for name, points in evaluation.operating_points.items():
        for point in points:
            if point.skilled:
                label = (
                    f"{name}, " * (len(evaluation.models) > 1)
                    + f"{point.references} ref"
                    + "s" * (point.references > 1)
                )
                curves = groups.setdefault(f"Mean over corpora, {point.condition}", {})
                curves.setdefault(label, []).append((point.skilled.accepted, point.genuine.review))
    return {
        title: [
            _encode_plot(
                plots.plot_review_share(
                    {label: np.array(curve).T for label, curve in curves.items()}
                )
            )
        ]
        for title, curves in groups.items()
    }


def _create_plots(evaluation: Evaluation, corpus: str, condition: str) -> list[Figure]:
    """Return the DET, precision-recall and reliability plots, then each model's histogram."""
    has_multiple_models = len(evaluation.models) > 1
    counts = evaluation.protocol.references
    if has_multiple_models:
        counts = tables.select_summary_reference_counts(evaluation)
    curves, random_curves, probabilities, histograms = {}, {}, {}, []
    for model in evaluation.models:
        trial_sets = [
            trial_set
            for trial_set in evaluation.trial_sets[model.name]
            if (trial_set.corpus, trial_set.condition) == (corpus, condition)
        ]
        for trial_set in trial_sets:
            scores = {kind: np.concatenate(trial_set.get_scores(kind)) for kind in TRIAL_KINDS}
            count, calibration = trial_set.reference_count, trial_set.calibration
            label = f"{model.name}, " * has_multiple_models + f"{count} ref" + "s" * (count > 1)
            kind = "skilled" if scores["skilled"].size else "random"
            if count in counts:
                classes = curves[f"{label}, {kind}"] = scores["genuine"], scores[kind]
                finite_scores = (array[np.isfinite(array)] for array in classes)
                genuine, forged = map(calibration.compute_forgery_probability, finite_scores)
                probabilities[f"{label}, {kind}"] = genuine, forged
            if trial_set is trial_sets[0]:
                random_curves[f"{label}, random"] = scores["genuine"], scores["random"]
                accept = calibration.get_accept_threshold(model.rates)
                reject = calibration.get_reject_threshold(model.rates)
                title = f"Scores: {label}"
                histograms.append(plots.plot_score_distributions(title, scores, accept, reject))
    curves |= random_curves  # Added last, so that a label has the same color in every plot.
    figures = [plots.plot_det(curves), plots.plot_precision_recall(curves)]
    return [*figures, plots.plot_reliability(probabilities), *histograms]


def _encode_plot(figure: Figure) -> tuple[str, str]:
    """Return the plot's title, and the plot as an SVG data URI."""
    buffer = io.BytesIO()
    # The browser renders the text, because Matplotlib's fonts lack many scripts.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    encoded = base64.b64encode(buffer.getvalue()).decode()
    return figure.axes[0].get_title(), f"data:image/svg+xml;base64,{encoded}"
