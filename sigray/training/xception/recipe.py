"""The `xception-triplet` recipe: train the embedder on triplets, then the classifier on pairs."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveInt
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from torch import nn

from sigray.corpora.cache import PreprocessedDataset
from sigray.corpora.samples import Sample
from sigray.corpora.splits import Split
from sigray.corpora.triplets import Triplets, build_triplet_groups
from sigray.errors import UsageError
from sigray.io.storage import open_local_copy, parse_storage_path
from sigray.training.export import export_graph, export_weights
from sigray.training.job import Job, Recipe
from sigray.training.settings import Settings
from sigray.training.stage import ADAM, BatchSource, Stage
from sigray.training.xception import data, networks
from sigray.training.xception.backbone import XCEPTION_BACKBONE, Trunk, split_backbone
from sigray.training.xception.data import FeatureSet, PairSet
from sigray.training.xception.networks import Classifier, Embedder, PairLoss, TripletLoss
from sigray.verification.preprocessing import SQUARE_SIDE

TRIPLET_EPOCH_COUNT, TRIPLET_LEARNING_RATE = 5, 1e-5
PAIR_BATCH_SIZE, PAIR_LEARNING_RATE = 256, 1e-3
MAX_PAIR_COUNT = 50_000
"""Limits the pairs held in memory at once for the logistic regression and for metrics."""
BATCH_NORM_SAMPLE_COUNT = 512


class XceptionSettings(Settings, frozen=True):
    """The settings of `xception-triplet`.

    Attributes:
        backbone: The timm model name.
        weights: A file of the backbone's ImageNet weights, to use instead of downloading them.
        triplets: The number of triplets per batch.
        mining: "online" selects each triplet's negative within the batch.
        classifier_epochs: The length of the classifier stage.
        head: The classifier to export. Both are fitted and evaluated.
        as_scanned: Whether to train on whole scans, as the thesis does, instead of on the
            extracted ink that verification uses.
    """

    backbone: str = XCEPTION_BACKBONE
    weights: str | None = None
    triplets: PositiveInt = 1024
    mining: Literal["offline", "online"] = "offline"
    classifier_epochs: PositiveInt = 10
    head: Literal["dense", "logistic"] = "dense"
    as_scanned: bool = False


@dataclass(frozen=True)
class TrainedNetworks:
    """The result of both stages, with the embeddings of the training and validation splits."""

    trunk: Trunk
    embedder: Embedder
    heads: dict[str, Classifier]
    embeddings_by_split: dict[Split, FeatureSet]


def train_xception(job: Job[XceptionSettings]) -> dict[str, float]:
    """Train and export the encoder and scorer, and return their validation metrics."""
    trained, settings, directory = fit_stages(job), job.settings, job.output_directory
    encoder = nn.Sequential(trained.trunk, trained.embedder)
    images = torch.rand(2, 1, SQUARE_SIDE, SQUARE_SIDE)
    export_graph(encoder, directory / "encoder.onnx", [images], [[0]])
    embeddings = [torch.rand(count, networks.EMBEDDING_SIZE) for count in (2, 3)]
    export_graph(trained.heads[settings.head], directory / "scorer.onnx", embeddings, [[0], [0]])
    export_weights(trained.trunk, directory / "trunk.safetensors")
    export_weights(trained.embedder, directory / "embedder.safetensors")

    validation = trained.embeddings_by_split[Split.VALIDATION]
    if not validation.groups:
        return {}
    counts = count_triplets_by_difficulty(validation, Triplets(validation.groups))
    metrics: dict[str, float] = {f"{name} triplets": count for name, count in counts.items()}
    pairs = PairSet.from_groups(*validation, settings.seed)
    differences, is_forged = pairs.get_batch(slice(MAX_PAIR_COUNT))
    for name, head in trained.heads.items():
        logits = compute_pair_logits(head, differences)
        metrics[f"{name} head average precision"] = average_precision_score(is_forged, logits)
    return metrics


def fit_triplets(job: Job[XceptionSettings]) -> tuple[Trunk, Embedder, PreprocessedDataset[Sample]]:
    """Run the triplet stage. Return the trunk, the trained embedder and the trunk's features.

    Raises:
        UsageError: The training split forms no triplet, or the backbone cannot be loaded.
    """
    settings, worker_count = job.settings, job.trainer.worker_count
    trunk, tail = _load_backbone(job)
    dataset = job.prepare(job.samples, data.make_trunk_transform(trunk, settings.as_scanned))
    groups = build_triplet_groups(samples := dataset.get_items(Split.TRAIN), settings.seed)
    if not (triplets := data.build_training_triplets(groups, settings.triplets, settings.seed)):
        raise UsageError(
            "Training needs a writer with two genuine signatures and the role train, and a "
            "forgery or a second writer."
        )
    stride = max(len(samples) // BATCH_NORM_SAMPLE_COUNT, 1)
    examples = [array for _, array in islice(dataset.load_arrays(Split.TRAIN), 0, None, stride)]
    embedder = Embedder(tail, torch.from_numpy(np.stack(examples)).float())
    job.load_initial_weights(embedder, "embedder")
    batch_count = (settings.epochs or TRIPLET_EPOCH_COUNT) * (len(triplets) / settings.triplets)
    step_count = settings.steps or math.ceil(batch_count / worker_count)
    loss = TripletLoss(embedder, online_mining=settings.mining == "online")
    create_source = partial(data.create_triplet_source, dataset, settings.triplets, settings.seed)
    learning_rate = settings.rate or TRIPLET_LEARNING_RATE
    job.fit(Stage("triplets", loss, create_source, step_count, learning_rate, ADAM))
    return trunk, embedder, dataset


def fit_stages(job: Job[XceptionSettings]) -> TrainedNetworks:
    """Run the triplet stage, then fit both classifier heads on the embeddings."""
    settings, seed = job.settings, job.settings.seed
    trunk, embedder, dataset = fit_triplets(job)
    embeddings = {
        split: _compute_embeddings(FeatureSet.from_dataset(dataset, split, seed), embedder)
        for split in (Split.TRAIN, Split.VALIDATION)
    }
    pairs, _ = PairSet.from_groups(*embeddings[Split.TRAIN], seed).split_rows()
    validation = PairSet.from_groups(*embeddings[Split.VALIDATION], seed)
    create_source = partial(
        BatchSource.from_samplers,
        partial(pairs.sample_batch, PAIR_BATCH_SIZE),
        partial(validation.sample_batch, PAIR_BATCH_SIZE) if len(validation.rows) else None,
        seed,
    )
    batch_count = settings.classifier_epochs * len(pairs.rows) / PAIR_BATCH_SIZE
    step_count = settings.steps or math.ceil(batch_count / job.trainer.worker_count)
    job.reset_seed()
    loss = PairLoss(Classifier())
    job.fit(Stage("classifier", loss, create_source, step_count, PAIR_LEARNING_RATE, ADAM))
    heads = {"dense": loss.classifier, "logistic": _fit_logistic_head(pairs)}
    return TrainedNetworks(trunk, embedder, heads, embeddings)


def _load_backbone(job: Job[XceptionSettings]) -> tuple[Trunk, nn.Module]:
    settings = job.settings
    job.reset_seed()
    if job.initial_model:
        trunk, tail = split_backbone(settings.backbone, pretrained=False)
        job.load_initial_weights(trunk, "trunk")
        return trunk, tail
    if not settings.weights:
        return split_backbone(settings.backbone, settings.pretrained)
    with open_local_copy(parse_storage_path(settings.weights)) as weights_path:
        return split_backbone(settings.backbone, True, Path(weights_path))


@torch.no_grad()
def _compute_embeddings(feature_set: FeatureSet, embedder: Embedder) -> FeatureSet:
    batches = torch.from_numpy(feature_set.features).split(128)
    embeddings = torch.cat([embedder(batch.float()) for batch in batches])
    return FeatureSet(embeddings.numpy(), feature_set.groups)


def _fit_logistic_head(pairs: PairSet) -> Classifier:
    regression = LogisticRegression(max_iter=300).fit(*pairs.get_batch(slice(MAX_PAIR_COUNT)))
    head = Classifier(hidden_sizes=())
    weight, bias = map(torch.from_numpy, (regression.coef_, regression.intercept_))
    head.layers[0].load_state_dict({"weight": weight, "bias": bias})
    return head.eval()


@torch.no_grad()
def compute_pair_logits(head: Classifier, differences: np.ndarray) -> np.ndarray:
    """Return the forgery logits [n] of embedding differences [n, EMBEDDING_SIZE]."""
    return np.asarray(head.layers(torch.from_numpy(differences))[:, 0])


def count_triplets_by_difficulty(embeddings: FeatureSet, triplets: Triplets) -> dict[str, int]:
    """Return how many of `triplets` are "easy", "semi-hard" and "hard" under `embeddings`."""
    counts: Counter[str] = Counter()
    for rows in triplets.iter_epoch():
        batch, _, indices = map(torch.from_numpy, embeddings.build_batch(rows))
        # [triplet_count, 2]: the distances from each anchor to its positive and its negative.
        distances = networks.compute_distance_matrix(batch)[indices[:, :1], indices[:, 1:]]
        ratios = networks.compute_triplet_metrics(*distances.T)
        for difficulty in ("easy", "semi-hard", "hard"):
            counts[difficulty] += round(ratios[difficulty].item() * len(rows))
    return dict(counts)


XCEPTION_TRIPLET = Recipe(XceptionSettings, train_xception, "verifier", "square")
