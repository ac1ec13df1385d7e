"""The networks of section 3.1: a trunk, a root, and for MNN-CH a branch for each superclass."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from mnnstudy.models.hierarchy import Hierarchy
from mnnstudy.spec.backbones import BACKBONES, Block


def _convolutions(channels: int, blocks: tuple[Block, ...]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for block in blocks:
        for filters in block:
            convolution = nn.Conv2d(channels, filters, kernel_size=3, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]
            channels = filters
        # Pooling commutes with ReLU, and ahead of it leaves ReLU a quarter of the work.
        # Rounding up keeps a map of 1x1, so that small images pass through every block.
        layers.insert(-1, nn.MaxPool2d(2, ceil_mode=True))
    return nn.Sequential(*layers)


class Head(nn.Module):
    """The root or one branch."""

    def __init__(self, channels: int, blocks: tuple[Block, ...], classes: int) -> None:
        super().__init__()
        self.body = _convolutions(channels, blocks)
        self.classifier = nn.Linear(blocks[-1][-1], classes)

    def features(self, maps: Tensor) -> Tensor:
        return self.body(maps).mean(dim=(2, 3))

    def forward(self, maps: Tensor) -> Tensor:
        return self.classifier(self.features(maps))


class FlatNetwork(nn.Module):
    """A plain classifier, with the class prototypes C in the space of its last features."""

    centers: Tensor

    def __init__(self, backbone: str, channels: int, classes: int) -> None:
        super().__init__()
        layout = BACKBONES[backbone]
        self.trunk = _convolutions(channels, layout.trunk)
        self.root = Head(layout.trunk[-1][-1], layout.head, classes)
        self.register_buffer("centers", torch.randn(classes, self.root.classifier.in_features))


class ModularNetwork(nn.Module):
    """MNN-CH, grown from a flat network: each branch starts as a copy of the root."""

    centers: Tensor

    def __init__(self, flat: FlatNetwork, hierarchy: Hierarchy) -> None:
        super().__init__()
        self.trunk = flat.trunk
        self.root = flat.root
        self.register_buffer("centers", flat.centers)
        self.hierarchy = hierarchy
        self.branches = nn.ModuleList(deepcopy(flat.root) for _ in hierarchy.prototypes)
