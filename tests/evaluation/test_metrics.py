import numpy as np
import pytest
from sklearn.metrics import average_precision_score, fbeta_score, log_loss, roc_auc_score, roc_curve

from sigray.evaluation import metrics


def wrap_single_writer(*classes):
    return [[np.array(values)] for values in classes]


@pytest.mark.parametrize(
    ("genuine", "forged", "expected"),
    [
        ([1, 2], [3, 4], 0),
        ([3, 4], [1, 2], 1),
        ([1, 2, 3, 5], [4, 6, 7, 8], 0.25),
        ([1, 1], [1, 1], 0.5),
        ([1, 2, 3, np.inf], [4, 5, 6, 7], 0.25),
    ],
)
def test_eer_matches_known_values(genuine, forged, expected):
    estimate = metrics.estimate_eer(*wrap_single_writer(genuine, forged))
    assert estimate == pytest.approx([expected] * 3)


def test_eer_matches_scikit_learn_and_lies_in_its_interval():
    rng = np.random.default_rng(0)
    genuine, forged = (rng.normal(mean, 1, (12, 40)).round(1) for mean in (0, 1.5))
    frr, recall, _ = roc_curve(np.repeat([0, 1], 480), np.append(genuine, forged))
    eer, low, high = metrics.estimate_eer(list(genuine), list(forged))
    assert eer == pytest.approx(np.interp(0, frr - (1 - recall), frr))
    assert low < eer < high


@pytest.mark.parametrize(
    ("genuine", "forged", "auc", "average_precision"),
    [
        ([1, 2], [3, 4], 1, 1),
        ([1, 1, 1], [1], 1 / 2, 1 / 4),
        ([1, 2, 3], [2, 4], 4.5 / 6, (1 + 2 / 4) / 2),
        ([1, np.inf], [2, np.inf], 2.5 / 4, (1 / 2 + 2 / 3) / 2),
        ([np.inf], [np.inf], 1 / 2, 1 / 2),
    ],
)
def test_auc_and_average_precision_match_known_values(genuine, forged, auc, average_precision):
    scores = wrap_single_writer(genuine, forged)
    assert metrics.estimate_roc_auc(*scores) == pytest.approx([auc] * 3)
    assert metrics.estimate_average_precision(*scores) == pytest.approx([average_precision] * 3)


@pytest.mark.parametrize(
    ("genuine", "forged", "expected"),
    [([1, 2], [3], 1), ([1, 1, 1], [1], 1 / 2), ([1, 2, 4, np.inf], [2, 3, 5], (1 / 4 + 1) / 2)],
)
def test_best_accuracy_matches_known_values(genuine, forged, expected):
    accuracy, _, _ = metrics.estimate_best_accuracy(*wrap_single_writer(genuine, forged))
    assert accuracy == pytest.approx(expected)


def test_f_beta_matches_known_values():
    rejected = wrap_single_writer([True, False], [True, True, True, False, False, False])
    # Precision is 3/4 and recall is 1/2.
    assert metrics.estimate_f_beta(*rejected, 1)[0] == pytest.approx(0.6)
    assert metrics.estimate_f_beta(*rejected, 2)[0] == pytest.approx(5 * 0.375 / 3.5)


def test_cllr_matches_known_values():
    assert metrics.estimate_cllr(*wrap_single_writer([0.5], [0.5, 0.5])) == (1, 1, 1)
    assert metrics.estimate_cllr(*wrap_single_writer([0.75], [1.0])) == (1, 1, 1)


@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_metrics_match_scikit_learn_with_and_without_ties(decimals):
    rng = np.random.default_rng(decimals)
    genuine, forged = (
        [rng.normal(mean, 1, size).round(decimals) for size in rng.integers(100, 300, 12)]
        for mean in (0, 1.5)
    )
    genuine[0][:5] = forged[1][:9] = np.inf
    forged[2] = forged[2][:0]
    labels = np.repeat([0, 1], [sum(map(len, genuine)), sum(map(len, forged))])
    scores = np.concatenate(genuine + forged).clip(max=99)

    def map_scores(function):
        return [list(map(function, writers)) for writers in (genuine, forged)]

    def compute_probability(score):
        return np.clip(score / 4 + 0.3, 0.01, 0.99)

    class_weights = 1 / np.bincount(labels)[labels]
    loss = log_loss(labels, compute_probability(scores), sample_weight=class_weights)
    rejected = map_scores(lambda array: array > 1)
    for (value, low, high), expected in (
        (metrics.estimate_roc_auc(genuine, forged), roc_auc_score(labels, scores)),
        (
            metrics.estimate_average_precision(genuine, forged),
            average_precision_score(labels, scores),
        ),
        (metrics.estimate_f_beta(*rejected, 0.5), fbeta_score(labels, scores > 1, beta=0.5)),
        (metrics.estimate_cllr(*map_scores(compute_probability)), loss / np.log(2)),
    ):
        assert value == pytest.approx(expected, abs=1e-9)
        assert low < value < high


def test_bootstrap_resamples_writers_instead_of_signatures():
    rate, low, high = metrics.estimate_mean([np.full(1000, index < 2) for index in range(10)])
    assert (rate, low) == (0.2, 0) and 0.4 <= high <= 0.5


def test_bootstrap_ignores_resamples_without_forgeries():
    genuine, forged = [np.array([1.0])] * 3, [np.array([2.0]), np.array([]), np.array([])]
    assert metrics.estimate_eer(genuine, forged) == (0, 0, 0)


def test_detection_ap_matches_known_value():
    confidences, is_correct = np.array([0.9, 0.8, 0.7, 0.6]), np.array([1, 0, 1, 1])
    assert metrics.compute_detection_ap(confidences, is_correct, 4) == pytest.approx(2.5 / 4)


@pytest.mark.parametrize("is_correct", [[1, 0], [0, 1]])
def test_detection_ap_is_independent_of_order_of_ties(is_correct):
    assert metrics.compute_detection_ap(np.array([0.5, 0.5]), np.array(is_correct), 1) == 0.5
