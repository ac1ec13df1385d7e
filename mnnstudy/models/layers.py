"""A backbone's layers as modules. Signals are images one pixel wide, and get kernels to match."""

from torch import Tensor, nn

from mnnstudy.models import small_maps
from mnnstudy.spec.backbones import Layer


class Convolution(nn.Conv2d):
    skips_padding = False  # where that pays

    def forward(self, maps: Tensor) -> Tensor:
        if self.skips_padding and small_maps.suit(maps, self):
            return small_maps.convolve(maps, self.weight)
        return super().forward(maps)


def _normalised(
    channels: int, filters: int, kernel: tuple[int, int], stride: int = 1
) -> list[nn.Module]:
    padding = (kernel[0] // 2, kernel[1] // 2)
    return [
        Convolution(channels, filters, kernel, stride, padding, bias=False),
        nn.BatchNorm2d(filters),
    ]


class Residual(nn.Module):
    def __init__(self, channels: int, layer: Layer, kernel: tuple[int, int]) -> None:
        super().__init__()
        filters, stride = layer.filters, 1 + layer.halves
        self.path = nn.Sequential(
            *_normalised(channels, filters, kernel, stride),
            nn.ReLU(inplace=True),
            *_normalised(filters, filters, kernel),
        )
        is_changed = layer.halves or channels != filters
        self.shortcut = nn.Sequential(
            *_normalised(channels, filters, (1, 1), stride) if is_changed else ()
        )

    def forward(self, maps: Tensor) -> Tensor:
        return (self.shortcut(maps) + self.path(maps)).relu_()


def convolutions(
    channels: int, layers: tuple[Layer, ...], kernel: tuple[int, int]
) -> nn.Sequential:
    modules: list[nn.Module] = []
    for layer in layers:
        if layer.is_residual:
            modules.append(Residual(channels, layer, kernel))
        else:
            # Pooling commutes with ReLU, and ahead of it leaves ReLU a quarter of the work.
            # Rounding up keeps a map of 1x1, so that small images pass through every layer.
            pool = [nn.MaxPool2d(2, ceil_mode=True)] * layer.halves
            modules += [*_normalised(channels, layer.filters, kernel), *pool, nn.ReLU(inplace=True)]
        channels = layer.filters
    return nn.Sequential(*modules)
