"""Small stages for testing trainers."""

import numpy as np
import torch

from sigray.corpora.triplets import Triplets, WriterIndices
from sigray.training.stage import BatchSource, OptimizerConfig, Stage
from sigray.training.xception.networks import Embedder, TripletLoss

SGD = OptimizerConfig(lambda parameters: torch.optim.SGD(parameters.values()))


class MeanEstimator(torch.nn.Module):
    """Learns the mean of its inputs."""

    def __init__(self, size=1):
        super().__init__()
        self.estimate = torch.nn.Parameter(torch.zeros(size))

    def forward(self, values):
        return {"loss": (values - self.estimate).square().mean()}


def build_single_step_stage(batch_size=4):
    """Return one SGD step at learning rate 1, which changes the weights by exactly the gradient."""
    torch.manual_seed(0)
    features = torch.rand(8, 6, 4, 4)
    tail = torch.nn.Sequential(torch.nn.Conv2d(6, 6, 3, padding=1), torch.nn.BatchNorm2d(6))
    network = TripletLoss(Embedder(tail, features), online_mining=False)

    def iter_batches(batch_indices):
        triplets = Triplets([WriterIndices(np.arange(4), np.arange(4, 8))])
        for rows in triplets.iter_batches(batch_indices, batch_size):
            yield features.numpy(), np.zeros(8, int), rows

    return Stage("step", network, lambda: BatchSource(iter_batches), 1, 1.0, SGD)
