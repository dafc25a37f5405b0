"""Matplotlib plots of scores. They need no display and do not use pyplot's global state."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

from sigray.evaluation.metrics import compute_error_curves

type Curves = Mapping[str, tuple[np.ndarray, np.ndarray]]
"""The scores of genuine signatures and of forgeries, by legend label. Scores may be infinite."""

_DET_TICKS = np.array([0.1, 0.5, 2, 5, 10, 20, 40, 60, 80])
_LINE_STYLES = ("-", "--", ":", "-.")


def plot_det(curves: Curves) -> Figure:
    """Plot detection error tradeoff (DET) curves on normal deviate axes."""
    figure, axes = _create_axes("DET", "Forgeries accepted, %", "Genuine signatures rejected, %")
    scale = lambda rate: ndtri(np.clip(rate / 100, 1e-6, 1 - 1e-6)), lambda z: 100 * ndtr(z)
    axes.set_xscale("function", functions=scale)
    axes.set_yscale("function", functions=scale)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_DET_TICKS, [f"{tick:g}" for tick in _DET_TICKS])
    axes.set(xlim=(0.05, 90), ylim=(0.05, 90))
    lines = {
        label: 100 * np.concatenate(compute_error_curves([genuine], [forged])[:2])
        for label, genuine, forged in _iter_curves(curves)
    }
    _draw_lines(axes, lines)
    axes.plot([0, 100], [0, 100], color="0.6", linewidth=0.6)
    return figure


def plot_precision_recall(curves: Curves) -> Figure:
    """Plot precision against recall, with forged as the positive class."""
    figure, axes = _create_axes("Precision and recall", "Forgeries rejected, %", "Precision, %")
    axes.set(xlim=(0, 101), ylim=(0, 101))
    lines = {}
    for label, genuine, forged in _iter_curves(curves):
        far, _, precision = compute_error_curves([genuine], [forged])
        lines[label] = 100 * np.array([1 - far, precision])[:, ~np.isnan(precision)]
    _draw_lines(axes, lines)
    return figure


def plot_review_share(curves: Mapping[str, np.ndarray]) -> Figure:
    """Plot each curve, [2, point_count], of false accept rates and review shares as fractions."""
    labels = "Skilled forgeries accepted, %", "Genuine signatures sent to review, %"
    figure, axes = _create_axes("Review share against risk", *labels)
    _draw_lines(axes, {label: 100 * points for label, points in curves.items()}, marker="o")
    axes.set_xlim(left=0)
    axes.set_ylim(bottom=0)
    return figure


def plot_score_distributions(
    title: str, scores: Mapping[str, np.ndarray], accept_threshold: float, reject_threshold: float
) -> Figure:
    """Plot a histogram of each array's finite scores, and shade the range that goes to review."""
    figure, axes = _create_axes(title, "Score (shaded: review)", "Signatures, %")
    finite = {label: array[np.isfinite(array)] for label, array in scores.items()}
    edges = np.histogram_bin_edges(np.concatenate([[], *finite.values()]), 50)
    lines = {}
    for label, array in finite.items():
        if array.size:
            percentages = 100 * np.histogram(array, edges)[0] / scores[label].size
            lines[label] = np.array([edges.repeat(2), np.pad(percentages.repeat(2), 1)])
    _draw_lines(axes, lines)
    review_range = np.clip([accept_threshold, reject_threshold], edges[0], edges[-1])
    axes.axvspan(*review_range, color="0.5", alpha=0.15)
    axes.set_ylim(0)
    return figure


def plot_reliability(curves: Curves) -> Figure:
    """Plot a class-balanced reliability diagram. `curves` holds probabilities, not scores."""
    figure, axes = _create_axes("Calibration", "Forgery probability, %", "Observed forgeries, %")
    axes.set(xlim=(0, 100), ylim=(-1, 101))
    lines = {}
    for label, *classes in _iter_curves(curves):
        genuine, forged = (np.histogram(array, 10, (0, 1))[0] / len(array) for array in classes)
        predicted = sum(
            np.histogram(array, 10, (0, 1), weights=array)[0] / len(array) for array in classes
        )
        is_occupied = (mass := genuine + forged) > 0
        lines[label] = 100 * np.array([predicted, forged])[:, is_occupied] / mass[is_occupied]
    _draw_lines(axes, lines, marker=".")
    axes.plot([0, 100], [0, 100], color="0.6", linewidth=0.6)
    return figure


def _iter_curves(curves: Curves) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield the label and flattened arrays of each curve that has both classes."""
    for label, (genuine, forged) in curves.items():
        if genuine.size and forged.size:
            yield label, genuine.ravel(), forged.ravel()


def _create_axes(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.2, 4.4), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.set_title(title, parse_math=False)
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _draw_lines(axes: Axes, lines: Mapping[str, np.ndarray], marker: str = "") -> None:
    # Colors repeat after 10 lines, so the line style changes then.
    handles = [
        axes.plot(*points, marker=marker, linestyle=_LINE_STYLES[index // 10 % 4])[0]
        for index, points in enumerate(lines.values())
    ]
    if handles:
        # Labels contain user text, in which "$" must not start a formula.
        for text in axes.legend(handles, list(lines), fontsize="small").get_texts():
            text.set_parse_math(False)
