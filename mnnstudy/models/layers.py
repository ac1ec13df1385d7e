"""A backbone's layers as modules. Signals are images one pixel wide, and get kernels to match."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from mnnstudy.kernels import small_maps
from mnnstudy.spec.backbones import Layer

if TYPE_CHECKING:
    from mnnstudy.kernels.norm import Norm

NORM_TENSORS = ("weight", "bias", "running_mean", "running_var", "num_batches_tracked")


class Convolution(nn.Conv2d):
    skips_padding = False  # where that pays

    def forward(self, maps: Tensor) -> Tensor:
        if self.skips_padding and small_maps.suit(maps, self):
            return small_maps.convolve(maps, self.weight)
        return super().forward(maps)


class Convolutions(nn.Sequential):
    """Once fused, each BatchNorm runs in one piece with the pool and the ReLU that follow it."""

    is_fused = False

    def forward(self, maps: Tensor) -> Tensor:
        # The fused layer has no gradient under the running statistics, which Grad-CAM needs.
        if not self.is_fused or (torch.is_grad_enabled() and not self.training):
            return super().forward(maps)  # type: ignore[no-untyped-call]
        counts = _everyone(len(maps), maps.device)
        for place, module in self.leaders():
            if not isinstance(module, nn.BatchNorm2d):
                maps = module(maps)
                continue
            norm = self.norm(place, *(getattr(module, name)[None] for name in NORM_TENSORS))
            group = maps.permute(0, 2, 3, 1).contiguous()[None]
            maps = norm(group, counts, self.training).squeeze(0).permute(0, 3, 1, 2)
        return maps

    def leaders(self) -> Iterator[tuple[int, nn.Module]]:
        """The modules and their places, without those that a fused BatchNorm takes over."""
        followers = (nn.MaxPool2d, nn.ReLU)
        return (each for each in enumerate(self) if not isinstance(each[1], followers))

    def norm(self, place: int, *tensors: Tensor) -> "Norm":
        """The BatchNorm at this place, fused, on the `NORM_TENSORS` of one network or several."""
        from mnnstudy.kernels.norm import Norm

        module, *rest = list(self)[place : place + 3]
        assert isinstance(module, nn.BatchNorm2d) and module.momentum
        kinds = [type(each) for each in rest]
        weight, bias, *running = tensors
        follows = (nn.MaxPool2d in kinds, nn.ReLU in kinds)
        return Norm(weight, bias, tuple(running), module.momentum, module.eps, *follows)


@cache
def _everyone(samples: int, device: torch.device) -> Tensor:
    """A copy from the host waits until it is done, so that any stream may read it."""
    return torch.tensor([samples], dtype=torch.int32, device=device)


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
        self.path = Convolutions(
            *_normalised(channels, filters, kernel, stride),
            nn.ReLU(inplace=True),
            *_normalised(filters, filters, kernel),
        )
        is_changed = layer.halves or channels != filters
        self.shortcut = Convolutions(
            *_normalised(channels, filters, (1, 1), stride) if is_changed else ()
        )

    def forward(self, maps: Tensor) -> Tensor:
        return (self.shortcut(maps) + self.path(maps)).relu_()


def convolutions(channels: int, layers: tuple[Layer, ...], kernel: tuple[int, int]) -> Convolutions:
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
    return Convolutions(*modules)
