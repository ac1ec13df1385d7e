"""The networks of section 3.1: a trunk, a root, and for MNN-CH a branch for each superclass.

Axes: B sample, N class, K branch.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise

import torch
from torch import Tensor, nn

from mnnstudy.models.cost import Cost, kernel_for, part_costs, pooled_width
from mnnstudy.models.hierarchy import Hierarchy
from mnnstudy.models.layers import convolutions
from mnnstudy.models.routing import Routing, combine, route
from mnnstudy.spec.backbones import BACKBONES
from mnnstudy.spec.datasets import DataInfo


class Head(nn.Module):
    """The root or one branch."""

    def __init__(self, backbone: str, data: DataInfo) -> None:
        super().__init__()
        layout = BACKBONES[backbone]
        self.flattens = layout.flattens
        self.body = convolutions(layout.trunk[-1].filters, layout.head, kernel_for(data.shape))
        widths = (pooled_width(backbone, data.shape), *layout.hidden)
        self.hidden = nn.Sequential()
        for inputs, outputs in pairwise(widths):
            self.hidden += nn.Sequential(nn.Dropout(0.5), nn.Linear(inputs, outputs), nn.ReLU())
        self.classifier = nn.Linear(widths[-1], len(data.classes))

    def features(self, maps: Tensor) -> Tensor:
        return self.pooled(self.body(maps))

    def pooled(self, last_maps: Tensor) -> Tensor:
        return self.hidden(last_maps.flatten(1) if self.flattens else last_maps.mean(dim=(2, 3)))

    def forward(self, maps: Tensor) -> Tensor:
        return self.classifier(self.features(maps))


class Network(nn.Module, ABC):
    """What a stage leaves. Unless it is routed, calling it gives the logits of some images."""

    @abstractmethod
    def costs(self, load_K: Sequence[float]) -> tuple[Cost, Cost]:
        """For an image as routed, and of the whole, given each branch's share of the images."""

    @abstractmethod
    def pathways(self) -> tuple[nn.Module | None, Sequence[nn.Module | None]]:
        """The root and each branch, where it is a network from images to the logits of classes."""


class FlatNetwork(Network):
    """A plain classifier, with the class prototypes C in the space of its last features."""

    centers: Tensor

    def __init__(self, backbone: str, data: DataInfo) -> None:
        super().__init__()
        self.trunk = convolutions(data.shape[2], BACKBONES[backbone].trunk, kernel_for(data.shape))
        self.root = Head(backbone, data)
        classes = len(data.classes)
        self.register_buffer("centers", torch.randn(classes, self.root.classifier.in_features))
        self.trunk_cost, self.head_cost = part_costs(backbone, data.shape, classes)
        self.cost = self.trunk_cost + self.head_cost

    def forward(self, images: Tensor) -> Tensor:
        return self.root(self.trunk(images))

    def costs(self, load_K: Sequence[float]) -> tuple[Cost, Cost]:
        return self.cost, self.cost

    def pathways(self) -> tuple[nn.Module, Sequence[nn.Module]]:
        return self, []


class RoutedNetwork(Network):
    """The root reads the trunk's maps and chooses branches, which read them too.

    The trunk is empty where the root and the branches are whole networks.
    """

    trunk: nn.Module
    root: nn.Module
    branches: nn.ModuleList
    root_is_classifier = True  # whether the root's outputs are the logits of classes

    @abstractmethod
    def route(self, root_outputs: Tensor) -> Routing: ...

    @abstractmethod
    def combine(self, logits_KBN: Tensor, routing: Routing, root_outputs: Tensor) -> Tensor:
        """The prediction's logits. `logits_KBN` is 0 where a branch did not run."""

    def pathways(self) -> tuple[nn.Module | None, Sequence[nn.Module | None]]:
        root, *branches = (nn.Sequential(self.trunk, each) for each in (self.root, *self.branches))
        return root if self.root_is_classifier else None, branches


class BranchedNetwork(RoutedNetwork):
    """Grown from a flat network: each branch starts as a copy of its root, on the same trunk."""

    root: Head

    def __init__(self, flat: FlatNetwork, branches: int) -> None:
        super().__init__()
        self.trunk = flat.trunk
        self.root = flat.root
        self.branches = nn.ModuleList(deepcopy(flat.root) for _ in range(branches))
        self._cost, self._branch_cost = flat.cost, flat.head_cost

    def costs(self, load_K: Sequence[float]) -> tuple[Cost, Cost]:
        return self._cost + sum(load_K) * self._branch_cost, self._cost + len(
            load_K
        ) * self._branch_cost


class ModularNetwork(BranchedNetwork):
    """MNN-CH."""

    centers: Tensor

    def __init__(self, flat: FlatNetwork, hierarchy: Hierarchy) -> None:
        super().__init__(flat, len(hierarchy.prototypes))
        self.register_buffer("centers", flat.centers)
        self.hierarchy = hierarchy

    def route(self, root_outputs: Tensor) -> Routing:
        return route(root_outputs, self.hierarchy.affiliation, self.hierarchy.threshold)

    def combine(self, logits_KBN: Tensor, routing: Routing, root_outputs: Tensor) -> Tensor:
        return combine(logits_KBN, routing.active_KB)
