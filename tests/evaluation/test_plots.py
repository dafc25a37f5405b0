import io

import numpy as np
import pytest

from sigray.evaluation import plots

CURVES = {
    r"_a $\b$": (np.array([1, 2, np.inf]), np.array([2, 3])),
    "no forgeries": (np.array([1.0]), np.array([])),
}


@pytest.mark.parametrize(
    ("plot", "expected_points"),
    [
        (plots.plot_det, [(0, 1), (0, 2 / 3), (1 / 2, 1 / 3), (1, 1 / 3), (1, 0)]),
        (plots.plot_precision_recall, [(1, 2 / 5), (1, 2 / 4), (1 / 2, 1 / 2), (0, 0)]),
    ],
)
def test_curve_has_expected_points_and_literal_label(plot, expected_points):
    figure = plot(CURVES)
    figure.savefig(io.BytesIO(), format="svg")
    (axes,) = figure.axes
    assert axes.lines[0].get_xydata() / 100 == pytest.approx(np.array(expected_points))
    assert [text.get_text() for text in axes.get_legend().get_texts()] == [r"_a $\b$"]


def test_reliability_plot_weights_classes_equally():
    genuine, forged = np.array([0.25, 0.25, 0.25, 0.75]), np.array([0.25, *[0.75] * 3] * 5)
    line = plots.plot_reliability({"a": (genuine, forged)}).axes[0].lines[0]
    assert line.get_xydata() == pytest.approx(np.array([[25, 25], [75, 75]]))


def test_score_distribution_omits_infinite_scores():
    scores = {"genuine": np.array([0, 1, 1, np.inf]), "skilled": np.array([np.inf])}
    (line,) = plots.plot_score_distributions("", scores, -np.inf, np.inf).axes[0].lines
    assert sorted(set(line.get_ydata())) == [0, 25, 50]
