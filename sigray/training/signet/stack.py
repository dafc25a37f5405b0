"""Boosted trees on each network's feature differences, combined by logistic regression."""

from dataclasses import dataclass

import numpy as np
import xgboost
from sklearn.linear_model import LogisticRegression

TREE_COUNT = 100
BOOSTER_PARAMS = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.1, "base_score": 0.5}
"""With `base_score` 0.5 the logit is the sum of the leaf weights, which the ONNX export assumes."""


@dataclass(frozen=True)
class Stack:
    """A fitted stacking ensemble.

    Attributes:
        boosters: One tree ensemble for each network.
        combiner: Maps the boosters' probabilities to the probability of forgery.
        out_of_fold_probabilities: [pair_count, network_count], each predicted by a booster that
            was fitted without the pair's fold.
    """

    boosters: list[xgboost.Booster]
    combiner: LogisticRegression
    out_of_fold_probabilities: np.ndarray


def fit_stack(features: np.ndarray, pairs: np.ndarray) -> Stack:
    """Fit a booster for each network, and the combiner on their out-of-fold predictions.

    The paper fits the combiner on in-sample predictions. Those are overconfident, so its combiner
    favors the booster that overfits more.

    Args:
        features: [image_count, network_count, feature_size].
        pairs: The result of `build_pair_folds`.
    """
    references, questioned, is_forged, folds = pairs.T
    boosters, probabilities = [], np.zeros((len(pairs), features.shape[1]))
    for index, network_features in enumerate(features.swapaxes(0, 1)):
        differences = np.abs(network_features[references] - network_features[questioned])
        for in_fold in (folds == fold for fold in np.unique(folds)):
            booster = _fit_booster(differences[~in_fold], is_forged[~in_fold])
            probabilities[in_fold, index] = booster.inplace_predict(differences[in_fold])
        boosters.append(_fit_booster(differences, is_forged))
    return Stack(boosters, LogisticRegression().fit(probabilities, is_forged), probabilities)


def _fit_booster(differences: np.ndarray, labels: np.ndarray) -> xgboost.Booster:
    return xgboost.train(BOOSTER_PARAMS, xgboost.QuantileDMatrix(differences, labels), TREE_COUNT)
