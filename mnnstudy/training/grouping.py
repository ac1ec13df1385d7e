"""Ways to group classes by what a trained network does on held-out images, and the record of it.

Axes: B sample, N class, K group, D feature.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mnnstudy.store.records import HierarchyRecord, Snapshot, unnamed_superclasses


def kmeans(points: Tensor, clusters: int, seed: int) -> Any:
    from sklearn.cluster import KMeans  # a second that prediction and flat networks need not spend

    with warnings.catch_warnings(action="ignore"):  # of points that coincide
        return KMeans(clusters, n_init=10, random_state=seed).fit(points.double().cpu().numpy())


def class_means(values: Tensor, labels_B: Tensor, classes: int) -> Tensor:
    """A row for each class, on the CPU; zeros for one without images."""
    member_NB = F.one_hot(labels_B.cpu(), classes).T.float()
    return member_NB @ values.float().cpu() / member_NB.sum(dim=1, keepdim=True).clamp_min(1)


def confusion(logits_BN: Tensor, labels_B: Tensor) -> Tensor:
    """The share of each class's images that is taken for each class."""
    classes = logits_BN.shape[1]
    return class_means(F.one_hot(logits_BN.argmax(dim=1), classes), labels_B, classes)


def spectral(confusion_NN: Tensor, groups: int, seed: int) -> Tensor:
    """Each class's group, by Ng, Jordan and Weiss's clustering of the confusions."""
    affinity_NN = ((confusion_NN + confusion_NN.T).double() / 2 + 1e-6).fill_diagonal_(0)
    scale_N = affinity_NN.sum(dim=1).rsqrt()
    _, vectors = torch.linalg.eigh(scale_N[:, None] * affinity_NN * scale_N)  # the largest last
    return numbered(kmeans(F.normalize(vectors[:, -groups:]), groups, seed).labels_.tolist())


def numbered(groups: Sequence[int]) -> Tensor:
    """The same groups, counted from 0 in the order of their first classes. None is empty."""
    places = {group: place for place, group in enumerate(dict.fromkeys(groups))}
    return torch.tensor([places[group] for group in groups])


def size_metrics(affiliation_NK: Tensor) -> dict[str, float]:
    sizes = affiliation_NK.sum(dim=0).tolist()
    return {
        "superclasses_per_class": sum(sizes) / len(affiliation_NK),
        "classes_per_superclass": sum(sizes) / len(sizes),
        "empty_branches": sizes.count(0),
    }


def snapshot(epoch: int, affiliation_NK: Tensor, nearest_N: Tensor) -> Snapshot:
    members = ["".join(map(str, row)) for row in affiliation_NK.int().T.tolist()]
    return Snapshot(epoch=epoch, nearest=nearest_N.tolist(), members=members)


def fixed_record(
    classes: Sequence[str], affiliation_NK: Tensor, nearest_N: Tensor, threshold: float = 0
) -> HierarchyRecord:
    """Of a hierarchy that does not change as it trains, and has no similarity of its own."""
    return HierarchyRecord(
        classes=list(classes),
        superclasses=unnamed_superclasses(affiliation_NK.shape[1]),
        affiliation=affiliation_NK.int().tolist(),
        similarity=F.normalize(affiliation_NK.double(), p=1).round(decimals=6).tolist(),
        threshold=threshold,
        temperature=1,
        history=[snapshot(0, affiliation_NK, nearest_N)],
    )
