"""The embedding network with its triplet loss, and the classifier of embedding differences."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from sigray.training.stage import Metrics

EMBEDDING_SIZE = 1024
TRIPLET_MARGIN = 0.2


class Embedder(nn.Module):
    """The trainable part of the encoder. Maps the trunk's features to [n, EMBEDDING_SIZE].

    It always stays in evaluation mode. A batch contains few writers, so normalizing with batch
    statistics would remove the differences between them. The attribute names are the keys of
    `embedder.safetensors`.
    """

    def __init__(self, tail: nn.Module, example_features: Tensor) -> None:
        """Initialize the new batch norm layer with the statistics of `tail(example_features)`."""
        super().__init__()
        with torch.no_grad():
            features = tail.eval()(example_features)
            self.tail, self.norm = tail, nn.BatchNorm2d(features.shape[1], 1e-3, momentum=1)
            self.norm(features)
        self.dense = nn.Conv2d(features.shape[1], EMBEDDING_SIZE, 1)
        nn.init.xavier_uniform_(self.dense.weight)  # The default of Keras, which the thesis uses.
        self.eval()

    def train(self, mode: bool = True) -> Embedder:
        return super().train(False)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(self.dense(self.norm(self.tail(features))).amax((2, 3)))


def compute_triplet_metrics(positive_distances: Tensor, negative_distances: Tensor) -> Metrics:
    """Return the loss, the accuracy, and the fractions of easy, semi-hard and hard triplets.

    Both arguments have shape [triplet_count], and are distances from each triplet's anchor.
    """
    margins = negative_distances - positive_distances
    return {
        "loss": functional.relu(TRIPLET_MARGIN - margins).mean(),
        "accuracy": (margins > 0).float().mean(),
        "easy": (margins >= TRIPLET_MARGIN).float().mean(),
        "semi-hard": ((margins > 0) & (margins < TRIPLET_MARGIN)).float().mean(),
        "hard": (margins <= 0).float().mean(),
    }


def compute_distance_matrix(embeddings: Tensor) -> Tensor:
    """Return the float32 Euclidean distances [n, n] between embeddings [n, EMBEDDING_SIZE]."""
    with torch.autocast(embeddings.device.type, enabled=False):
        centered = embeddings.float() - embeddings.float().mean(0)
        return torch.cdist(centered, centered)


class TripletLoss(nn.Module):
    """The triplet margin loss. With `online_mining`, negatives are selected within the batch."""

    def __init__(self, embedder: Embedder, online_mining: bool) -> None:
        super().__init__()
        self.embedder, self.online_mining = embedder, online_mining

    def forward(self, features: Tensor, writer_labels: Tensor, triplets: Tensor) -> Metrics:
        """Return the metrics of a batch.

        Args:
            features: The trunk's features of each distinct image, [n, channels, height, width].
            writer_labels: The writer of each image, or -1 for a forgery, [n].
            triplets: The image indices of each anchor, positive and negative, [triplet_count, 3].
        """
        distances = compute_distance_matrix(self.embedder(features.float()))
        anchors, positives, negatives = triplets.T
        positive_distances = distances[anchors, positives]
        metrics = compute_triplet_metrics(positive_distances, distances[anchors, negatives])
        if self.online_mining and self.training:
            is_negative = writer_labels[anchors, None] != writer_labels
            mined = mine_negative_distances(distances[anchors], positive_distances, is_negative)
            metrics["loss"] = compute_triplet_metrics(positive_distances, mined)["loss"]
        return metrics


def mine_negative_distances(
    distances: Tensor, positive_distances: Tensor, is_negative: Tensor
) -> Tensor:
    """Select a semi-hard negative for each anchor, as FaceNet does.

    Args:
        distances: From each anchor to each image of the batch, [triplet_count, n].
        positive_distances: From each anchor to its positive, [triplet_count].
        is_negative: Which images are negatives of each anchor, [triplet_count, n].

    Returns:
        The distance of the nearest negative that is farther than the positive or, if there is none,
        of the farthest negative, [triplet_count].
    """
    is_candidate = is_negative & (distances > positive_distances[:, None])
    nearest = distances.where(is_candidate, torch.inf).amin(1)
    return nearest.where(nearest.isfinite(), distances.where(is_negative, -torch.inf).amax(1))


class Classifier(nn.Module):
    """Maps the embeddings of n questioned signatures and m references to forgery logits [n, m].

    With no `hidden_sizes` it is a logistic regression.
    """

    def __init__(self, hidden_sizes: tuple[int, ...] = (256, 64)) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for in_features, out_features in pairwise((EMBEDDING_SIZE, *hidden_sizes, 1)):
            self.layers.extend([nn.Linear(in_features, out_features), nn.ReLU()])
        del self.layers[-1]  # The logit has no activation.

    def forward(self, questioned: Tensor, references: Tensor) -> Tensor:
        logits: Tensor = self.layers(references[None] - questioned[:, None])[..., 0]
        return logits


class PairLoss(nn.Module):
    """Binary cross-entropy on embedding differences [n, EMBEDDING_SIZE] and their labels [n]."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, differences: Tensor, is_forged: Tensor) -> Metrics:
        logits = self.classifier.layers(differences)[:, 0].float()
        return {
            "loss": functional.binary_cross_entropy_with_logits(logits, is_forged.float()),
            "accuracy": ((logits > 0) == is_forged).float().mean(),
        }
