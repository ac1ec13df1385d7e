"""The hierarchy that a trained root gives: lines 2 and 3 of Algorithm 1, and the two controls."""

import torch
from torch import Tensor

from mnnstudy.errors import SettingError
from mnnstudy.models.hierarchy import Hierarchy
from mnnstudy.spec.stages import HierarchySpec
from mnnstudy.training.grouping import kmeans
from mnnstudy.training.loop import derive_seed, generator


def first_hierarchy(centers: Tensor, spec: HierarchySpec, seed: int) -> Hierarchy:
    if spec.groups:
        return _from_groups(centers, spec)
    means = kmeans(centers, spec.K, derive_seed(seed, "kmeans")).cluster_centers_
    hierarchy = Hierarchy(
        centers, torch.from_numpy(means).float(), spec.threshold, spec.temperature
    )
    if spec.overlap:
        hierarchy.fit_temperature(centers, spec.overlap)
        hierarchy.redraw(centers)
        reached = hierarchy.affiliation.sum(dim=1).mean().item()
        if reached < spec.overlap - 0.5:
            problem = f"gamma={spec.gamma:g} gives at most {reached:.1f} on this root."
            raise SettingError("overlap", f"{problem} Lower it, or raise gamma above 1.")
    if spec.shuffled:
        shuffle = torch.randperm(len(centers), generator=generator(seed, "shuffled hierarchy"))
        hierarchy.redraw(centers[shuffle])
    return hierarchy


def _from_groups(centers: Tensor, spec: HierarchySpec) -> Hierarchy:
    affiliation = torch.zeros(len(centers), spec.K)
    for superclass, group in enumerate(spec.groups):
        affiliation[list(group.classes), superclass] = 1
    means = affiliation.T @ centers / affiliation.sum(dim=0)[:, None]
    hierarchy = Hierarchy(centers, means, spec.threshold)
    hierarchy.affiliation.copy_(affiliation)
    hierarchy.similarity.copy_(affiliation / affiliation.sum(dim=1, keepdim=True))
    return hierarchy
