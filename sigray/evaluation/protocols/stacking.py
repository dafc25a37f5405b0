"""Table 2 of Das, Ladia, Kumar and Mishra: classification of single images without a reference."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from sigray.evaluation.metrics import estimate_best_accuracy
from sigray.evaluation.protocols.base import EncodedCorpus, ProtocolResult, PublishedProtocol

TEST_RATIO = 0.33
STACKED_CASE = "stacked"
_PUBLISHED_ACCURACY = {"cedar": 0.92, "hindi": 0.86, "bengali": 0.94}


def evaluate_stacking(corpus: EncodedCorpus) -> Iterator[ProtocolResult]:
    """Yield the accuracy of each ensemble member and of their combination.

    Yields nothing if the model is not an ensemble, or if either split lacks a class.
    """
    indices = np.concatenate(
        [class_indices for writer in corpus.writers for class_indices in writer]
    )
    indices = np.random.default_rng(0).permutation(indices)
    test, train = np.split(indices, [round(TEST_RATIO * len(indices))])
    is_forged = np.array([not sample.is_genuine for sample in corpus.samples])
    train, usable_test = (split[corpus.has_features(split)] for split in (train, test))
    members = corpus.model.ensemble_members
    if not members or any(len(set(is_forged[split])) < 2 for split in (train, usable_test)):
        return
    probabilities = _fit_and_predict(
        corpus.stack_features(train), is_forged[train], corpus.stack_features(usable_test)
    )
    cases = [*(f"{name} alone" for name in members), STACKED_CASE]
    for case, column in zip(cases, probabilities.T, strict=True):
        scores = np.full(len(is_forged), np.inf)
        scores[usable_test] = column
        genuine = [scores[np.intersect1d(writer.genuine, test)] for writer in corpus.writers]
        forged = [scores[np.intersect1d(writer.forged, test)] for writer in corpus.writers]
        published = _PUBLISHED_ACCURACY.get(corpus.name) if case == STACKED_CASE else None
        accuracy = estimate_best_accuracy(genuine, forged)
        yield ProtocolResult(corpus.name, case, "accuracy", accuracy, published)


def _fit_and_predict(train: np.ndarray, is_forged: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Fit boosted trees to each member's features, and a logistic regression to their outputs.

    As in the publication, both stages are fitted to the same data.

    Args:
        train: Features of shape [train_count, member_count, feature_size].
        is_forged: Labels of shape [train_count].
        test: Features of shape [test_count, member_count, feature_size].

    Returns:
        Forgery probabilities of shape [test_count, member_count + 1]. The last column is stacked.
    """
    train_outputs, test_outputs = [], []
    for member in range(train.shape[1]):
        # This matches the publication's XGBoost settings without requiring XGBoost.
        trees = HistGradientBoostingClassifier(
            learning_rate=0.1,
            max_iter=100,
            max_depth=3,
            min_samples_leaf=4,
            l2_regularization=1,
            early_stopping=False,
            random_state=0,
        ).fit(train[:, member], is_forged)
        train_outputs.append(trees.predict_proba(train[:, member])[:, 1])
        test_outputs.append(trees.predict_proba(test[:, member])[:, 1])
    combiner = LogisticRegression().fit(np.column_stack(train_outputs), is_forged)
    stacked = combiner.predict_proba(np.column_stack(test_outputs))[:, 1]
    return np.column_stack([*test_outputs, stacked])


PROTOCOL = PublishedProtocol(
    title="Protocol stacking, %: one image and no reference, on a 67/33 split of images",
    warning="The protocol stacking fits a temporary classifier to two thirds of these writers' "
    "images, including forgeries and duplicates, and picks the best threshold on the rest. Its "
    "accuracy does not predict the accuracy for a new signer.",
    evaluate=evaluate_stacking,
)
