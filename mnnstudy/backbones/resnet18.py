"""ResNet-18 with a 3x3 stem, cut after its second stage."""

from itertools import pairwise

from torch import Tensor, nn

from mnnstudy.models.layers import Head, Shape, normalised


class BasicBlock(nn.Module):
    def __init__(self, shape: Shape, channels: int, filters: int) -> None:
        super().__init__()
        stride = 1 + (channels != filters)
        self.path = nn.Sequential(
            *normalised(shape, channels, filters, stride=stride),
            nn.ReLU(inplace=True),
            *normalised(shape, filters, filters),
        )
        self.shortcut = nn.Sequential(
            *normalised(shape, channels, filters, 1, stride) if stride > 1 else ()
        )

    def forward(self, maps: Tensor) -> Tensor:
        return (self.shortcut(maps) + self.path(maps)).relu_()


def build(shape: Shape, classes: int) -> tuple[nn.Module, Head]:
    stem = [*normalised(shape, shape[2], 64), nn.ReLU(inplace=True)]
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    blocks = [BasicBlock(shape, *pair) for pair in pairwise(widths)]
    return nn.Sequential(*stem, *blocks[:4]), Head(nn.Sequential(*blocks[4:]), 512, classes=classes)
