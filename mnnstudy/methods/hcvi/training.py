"""HCVI's groups, from the classes' mean features, and its branches."""

import math

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from mnnstudy.methods.hcvi import ClustersSpec
from mnnstudy.models.network import FlatNetwork
from mnnstudy.training import grouping
from mnnstudy.training.evaluation import outputs
from mnnstudy.training.grouping import kmeans, numbered
from mnnstudy.training.loop import derive_seed
from mnnstudy.training.specialists import SpecialiseTask, SpecialistNetwork
from mnnstudy.training.task import Context


class ClustersTask(SpecialiseTask):
    def __init__(self, spec: ClustersSpec, context: Context) -> None:
        super().__init__(spec, context)
        flat = self.engine.place(context.parent_flat(spec.backbone))
        features = F.normalize(outputs(self.engine, _Features(flat), self.train))
        means = grouping.class_means(features, self.train.labels, len(self.data.classes))
        nearest_N = by_validity(means, spec.max_groups, derive_seed(context.seed, "groups"))
        network = SpecialistNetwork(flat.cpu(), F.one_hot(nearest_N), nearest_N, spec.threshold)
        self.specialise(network)


class _Features(nn.Module):
    def __init__(self, flat: FlatNetwork) -> None:
        super().__init__()
        self.flat = flat

    def forward(self, images: Tensor) -> Tensor:
        return self.flat.root.features(self.flat.trunk(images))


def by_validity(means_ND: Tensor, max_groups: int, seed: int) -> Tensor:
    """The k-means clustering with the best silhouette times balance. Ties go towards sqrt(N)."""
    from sklearn.metrics import silhouette_score

    def validity(labels: list[int]) -> float:
        shares = np.bincount(labels) / len(labels)
        if len(shares) < 2:
            return -1.0
        balance = -(shares * np.log(shares)).sum() / math.log(len(shares))
        return round(float(silhouette_score(means_ND.numpy(), labels) * balance), 6)

    counts = sorted(range(2, max_groups + 1), key=lambda count: abs(count - len(means_ND) ** 0.5))
    found = [numbered(kmeans(means_ND, count, seed).labels_.tolist()) for count in counts]
    return max(found, key=lambda labels: validity(labels.tolist()))
