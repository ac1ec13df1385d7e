"""A 3x3 convolution with weights for each group, which skips most products with the padding.

The weights' gradient never reaches memory: the kernel that computes it takes the step of SGD too.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_SIZES = ("samples", "height", "width")  # one compiled kernel serves all of their values


@dataclass(frozen=True)
class Tiling:
    rows: int
    columns: int
    depth: int
    warps: int
    stages: int
    strip: int = 64


def convolving(rows: int, columns: int) -> Tiling:
    return Tiling(128, 256, 64, 8, 3) if rows > 512 else Tiling(128, 128, 64, 4, 3)


def descending(rows: int) -> Tiling:
    return Tiling(128, 128, 32, 4, 4)


class Convolution:
    """`weights` is G x output channel x 3 x 3 x input channel, in fp32.

    `passed` holds what `mark` gave as the last backward pass ended.
    """

    def __init__(self, weights: Tensor, dtype: torch.dtype, mark: Callable[[], object]) -> None:
        self.weights, self.mark = weights, mark
        self.passed: object = None
        self.momentum = torch.zeros_like(weights)
        self.rounded = weights.detach().to(dtype, copy=True)  # what the matrix units read
        self.pending: tuple[Tensor, Tensor, Tensor] | None = None  # from the last backward pass

    def __call__(self, maps: Tensor, counts_G: Tensor) -> Tensor:
        return _Convolve.apply(maps, self.weights, counts_G, self)

    def round(self) -> None:
        """Call it after the weights have been changed from outside."""
        self.rounded.copy_(self.weights.detach())

    def descend(self, lr: Tensor, momentum: float, weight_decay: float) -> None:
        """One step of SGD, down the gradient of the last backward pass."""
        assert self.pending, "every parameter takes part in every step"
        maps, gradient, counts_G = self.pending
        groups, samples, height, width, inputs = maps.shape
        outputs, tiling = gradient.shape[-1], descending(samples * height * width)
        rows, columns = math.gcd(outputs, tiling.rows), math.gcd(inputs, tiling.columns)
        _descend[inputs // columns * 9, outputs // rows, groups](
            *(maps, gradient, self.weights, self.momentum, self.rounded),
            *(lr, float(momentum), float(weight_decay)),
            *(counts_G, samples, height, width, inputs, outputs),
            *(rows, columns, tiling.depth, min(rows, tiling.strip)),
            num_warps=tiling.warps,
            num_stages=tiling.stages,
        )


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weights: Tensor, counts_G: Tensor, layer: Convolution
    ) -> Tensor:
        ctx.layer = layer
        ctx.save_for_backward(maps, counts_G)
        return _convolved(maps, layer.rounded, counts_G, transposed=False)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (maps, counts_G), gradient = ctx.saved_tensors, gradient.contiguous()
        layer, of_maps = ctx.layer, None
        if ctx.needs_input_grad[0]:
            of_maps = _convolved(gradient, layer.rounded, counts_G, transposed=True)
        layer.pending, layer.passed = (maps.detach(), gradient, counts_G), layer.mark()
        return of_maps, None, None, None


def _convolved(maps: Tensor, weights: Tensor, counts_G: Tensor, transposed: bool) -> Tensor:
    groups, samples, height, width, inputs = maps.shape
    outputs = weights.shape[-1 if transposed else 1]
    result = maps.new_empty(groups, samples, height, width, outputs)
    tiling = convolving(samples * height * width, outputs)
    columns = math.gcd(outputs, tiling.columns)
    _convolve[triton.cdiv(samples * height * width, tiling.rows) * (outputs // columns), groups](
        *(maps, weights, result, counts_G, samples, height, width, inputs, outputs),
        *(transposed, tiling.rows, columns, math.gcd(inputs, tiling.depth)),
        num_warps=tiling.warps,
        num_stages=tiling.stages,
    )
    return result


@triton.jit
def _next(
    outer: tl.tensor,
    middle: tl.tensor,
    inner: tl.tensor,
    middle_start: tl.tensor,
    middle_end: tl.tensor,
    inner_end: tl.tensor,
    STEP: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """The counters of three nested loops. Only as one loop are its loads issued ahead of time."""
    inner_ends = inner + STEP >= inner_end
    middle += inner_ends.to(tl.int32)
    middle_ends = middle == middle_end
    inner = tl.multiple_of(tl.where(inner_ends, 0, inner + STEP), STEP)
    return outer + middle_ends.to(tl.int32), tl.where(middle_ends, middle_start, middle), inner


@triton.jit(do_not_specialize=_SIZES)
def _convolve(
    maps: tl.tensor,
    weights: tl.tensor,
    result: tl.tensor,
    counts: tl.tensor,
    samples: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    inputs: tl.tensor,
    outputs: tl.tensor,
    TRANSPOSED: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """A matrix product for each tap, of the pixels shifted by it.

    A tile's rows run through all samples at one place before the next place. So they lie close
    together on the map, and a tap that falls outside for all of them is left out.
    """
    group, across = tl.program_id(1).to(tl.int64), outputs // COLUMNS
    count, area = tl.load(counts + group), height * width
    start = tl.program_id(0) // across * ROWS
    if start >= count * area:
        return
    rows = start + tl.arange(0, ROWS)
    columns = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)
    place, live = rows // count, rows < count * area
    pixels, y, x = rows % count * area + place, place // width, place % width
    # Bit 3 * i + j says whether the tap in row i and column j falls on the map.
    inside = tl.where(y > 0, 0o777, 0o770) & tl.where(y < height - 1, 0o777, 0o077)
    inside &= tl.where(x > 0, 0o777, 0o666) & tl.where(x < width - 1, 0o777, 0o333)
    inside = tl.where(live, inside, 0)

    first, last = start // count, (tl.minimum(start + ROWS, count * area) - 1) // count
    top, bottom = tl.where(last < width, 1, 0), tl.where(first >= area - width, 1, 2)
    one_line = first // width == last // width
    left = tl.where(one_line & (last % width == 0), 1, 0)
    right = tl.where(one_line & (first % width == width - 1), 1, 2)

    depth = tl.arange(0, DEPTH)
    maps += group * samples * area * inputs + (pixels[:, None] * inputs + depth[None, :])
    weights += group * outputs * 9 * inputs
    if TRANSPOSED:
        weights += depth[:, None] * 9 * outputs + columns[None, :]
    else:
        weights += depth[:, None] + columns[None, :] * 9 * inputs
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    i, j, channel = top, left, 0
    for _ in range((bottom - top + 1) * (right - left + 1) * (inputs // DEPTH)):
        tap, shift = 3 * i + j, (i - 1) * width + j - 1
        is_inside = (inside >> tap & 1)[:, None] != 0
        shifted = tl.load(maps + (shift * inputs + channel), is_inside, other=0.0)
        offset = (channel * 9 + 8 - tap) * outputs if TRANSPOSED else tap * inputs + channel
        total = tl.dot(shifted, tl.load(weights + offset), total)
        i, j, channel = _next(i, j, channel, left, right + 1, inputs, DEPTH)
    result += group * samples * area * outputs + (pixels[:, None] * outputs + columns[None, :])
    tl.store(result, total, live[:, None])


@triton.jit(do_not_specialize=_SIZES)
def _descend(
    maps: tl.tensor,
    gradients: tl.tensor,
    weights: tl.tensor,
    momenta: tl.tensor,
    rounded: tl.tensor,
    lr: tl.tensor,
    momentum: tl.tensor,
    weight_decay: tl.tensor,
    counts: tl.tensor,
    samples: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    inputs: tl.tensor,
    outputs: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    STRIP: tl.constexpr,
) -> None:
    """A tile of one tap's weights, summed over the places where that tap falls on the map."""
    group, across = tl.program_id(2).to(tl.int64), inputs // COLUMNS
    count, area, tap = tl.load(counts + group), height * width, tl.program_id(0) // across
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)
    dy, dx = tap // 3 - 1, tap % 3 - 1
    left, right = tl.maximum(-dx, 0), width - tl.maximum(dx, 0)

    depth = tl.arange(0, DEPTH)
    gradients += group * samples * area * outputs + (
        depth[:, None] * area * outputs + rows[None, :]
    )
    maps += group * samples * area * inputs + (depth[:, None] * area * inputs + columns[None, :])
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    y, x, sample = tl.maximum(-dy, 0), left, 0
    for _ in range((height - tl.abs(dy)) * (right - left) * tl.cdiv(count, DEPTH)):
        pixel = sample * area + y * width + x
        live = depth[:, None] < count - sample
        gradient = tl.load(gradients + pixel * outputs, live, other=0.0)
        shifted = tl.load(maps + (pixel + dy * width + dx) * inputs, live, other=0.0)
        total = tl.dot(tl.trans(gradient), shifted, total)
        y, x, sample = _next(y, x, sample, left, right, count, DEPTH)

    # The tile is too large to sit in registers beside its weights and momenta. So it waits in the
    # cache, in the place of the rounded weights that are about to be renewed.
    start = (group * outputs + tl.program_id(1) * ROWS) * 9 * inputs + tap * inputs
    weights, momenta, rounded = weights + start, momenta + start, rounded + start
    tl.store(rounded + (tl.arange(0, ROWS)[:, None] * 9 * inputs + columns[None, :]), total)
    tl.debug_barrier()
    rate = tl.load(lr)
    for row in range(0, ROWS, STRIP):
        at = (row + tl.arange(0, STRIP))[:, None] * 9 * inputs + columns[None, :]
        at = tl.max_contiguous(at, (1, 4))  # so that bf16 and fp32 are spread over threads alike
        weight = tl.load(weights + at)
        velocity = momentum * tl.load(momenta + at) + tl.load(rounded + at) + weight_decay * weight
        weight -= rate * velocity
        tl.store(momenta + at, velocity)
        tl.store(weights + at, weight)
        tl.store(rounded + at, weight)
