"""BatchNorm, a 2x2 max-pool and ReLU as one layer.

Each way takes three kernels: partial sums over the pixels, their totals, and the result. Nothing
is added atomically, so the outcome does not depend on timing.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
import triton
from torch import Tensor

from mnnstudy.kernels import norm_programs as programs

_PROGRAMS = 1024  # enough to fill a large GPU
_ROWS = 32  # pixels at a time
_TOTAL_CHANNELS = 8


@dataclass(frozen=True)
class Norm:
    """BatchNorm's tensors, G x C, and what follows it."""

    weight: Tensor
    bias: Tensor
    running: tuple[Tensor, ...]  # the mean, the variance, and each group's count of batches
    momentum: float
    eps: float
    pools: bool
    rectifies: bool

    def __call__(self, maps: Tensor, counts_G: Tensor, training: bool) -> Tensor:
        """Unless it is training, it uses the running statistics and gives no gradient."""
        if training:
            return _Normalise.apply(maps, self.weight, self.bias, counts_G, self)
        return _Launch(self, maps, counts_G).forward(*self.running[:2])


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, counts_G: Tensor, norm: Norm
    ) -> Tensor:
        launch = _Launch(norm, maps, counts_G)
        mean, variance = launch.moments()
        ctx.norm = norm
        ctx.save_for_backward(maps, counts_G, mean, variance)
        return launch.forward(mean, variance)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, counts_G, mean, variance = ctx.saved_tensors
        launch = _Launch(ctx.norm, maps, counts_G)
        return *launch.backward(gradient.contiguous(), mean, variance), None, None


class _Launch:
    def __init__(self, norm: Norm, maps: Tensor, counts_G: Tensor) -> None:
        self.norm, self.maps = norm, maps
        groups, samples, height, width, channels = maps.shape
        assert maps.numel() < groups * 2**31, "a group's values are numbered in 32 bits"
        block = math.gcd(channels, 64)
        columns = channels // block
        pieces = triton.cdiv(samples * height * width, _ROWS * 4)
        self.parts = min(
            pieces, programs.MOST_PARTS.value, triton.cdiv(_PROGRAMS, groups * columns)
        )
        self.grid = (self.parts, columns, groups)
        self.total_grid = (channels // _TOTAL_CHANNELS, groups)
        self.shape = (counts_G, samples, height, width, channels)
        self.blocks = {"ROWS": _ROWS, "COLUMNS": block}
        self.layer = {"POOL": norm.pools, "RELU": norm.rectifies} | self.blocks

    def moments(self) -> tuple[Tensor, Tensor]:
        """The batch's mean and variance, which the running ones then follow."""
        norm, sums = self.norm, self._new_sums()
        mean, variance = torch.empty_like(norm.weight), torch.empty_like(norm.weight)
        running = (*norm.running, norm.momentum)
        programs.sum_values[self.grid](self.maps, sums, *self.shape, **self.blocks)
        programs.total_moments[self.total_grid](
            *(self.maps, sums, mean, variance, *running, self.parts, *self.shape, _TOTAL_CHANNELS)
        )
        return mean, variance

    def forward(self, mean: Tensor, variance: Tensor) -> Tensor:
        groups, samples, *sides, channels = self.maps.shape
        sides = [triton.cdiv(side, 1 + self.norm.pools) for side in sides]
        outputs = self.maps.new_empty(groups, samples, *sides, channels)
        affine = (mean, variance, self.norm.weight, self.norm.bias, self.norm.eps)
        programs.forward[self.grid](self.maps, outputs, *affine, *self.shape, **self.layer)
        return outputs

    def backward(self, gradient: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, ...]:
        """The gradients of the maps, the weight and the bias."""
        sums, of_maps = self._new_sums(), torch.empty_like(self.maps)
        of_bias, of_weight = torch.empty_like(mean), torch.empty_like(mean)
        shared = (mean, variance, self.norm.weight, self.norm.bias, self.norm.eps, *self.shape)
        programs.sum_gradients[self.grid](self.maps, gradient, sums, *shared, **self.layer)
        programs.total_gradients[self.total_grid](
            sums, of_bias, of_weight, self.parts, self.maps.shape[-1], COLUMNS=_TOTAL_CHANNELS
        )
        programs.backward[self.grid](
            self.maps, gradient, of_maps, of_bias, of_weight, *shared, **self.layer
        )
        return of_maps, of_weight, of_bias

    def _new_sums(self) -> Tensor:
        groups, *_, channels = self.maps.shape
        return self.norm.weight.new_empty(groups, self.parts, 2, channels)
