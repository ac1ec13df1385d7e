"""The kernels of `norm`.

Along its three axes, a program takes every so many blocks of pixels, some channels, and one group.
"""

import triton
import triton.language as tl

MOST_PARTS = tl.constexpr(512)  # partial sums for each channel of a group
_SIZES = ("samples", "height", "width", "parts")  # one compiled kernel serves all of their values


@triton.jit
def _columns(COLUMNS: tl.constexpr) -> tl.tensor:
    return tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)


@triton.jit
def _of_group(
    maps: tl.tensor, pixels: tl.tensor, channels: tl.tensor, COLUMNS: tl.constexpr
) -> tl.tensor:
    """This program's channels of its group's first pixel."""
    return maps + tl.program_id(2).to(tl.int64) * pixels * channels + _columns(COLUMNS)[None, :]


@triton.jit
def _per_channel(values: tl.tensor, channels: tl.tensor, COLUMNS: tl.constexpr) -> tl.tensor:
    return tl.load(values + tl.program_id(2) * channels + _columns(COLUMNS))[None, :]


@triton.jit
def _affine(
    mean: tl.tensor,
    variance: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    eps: tl.tensor,
    channels: tl.tensor,
    COLUMNS: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """The mean, one over the standard deviation, the whole slope and the bias."""
    inverse = tl.rsqrt(_per_channel(variance, channels, COLUMNS) + eps)
    slope = inverse * _per_channel(weight, channels, COLUMNS)
    centre = _per_channel(mean, channels, COLUMNS)
    return centre, inverse, slope, _per_channel(bias, channels, COLUMNS)


@triton.jit
def _area(height: tl.tensor, width: tl.tensor, POOL: tl.constexpr) -> tl.tensor:
    """Of the output. As in the plain layer, a pool rounds an odd side up."""
    return tl.cdiv(height, 1 + POOL) * tl.cdiv(width, 1 + POOL)


@triton.jit
def _corner(
    rows: tl.tensor,
    live: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    CORNER: tl.constexpr,
    POOL: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """For each output pixel, the input pixel at a corner of its window, and whether it exists."""
    if POOL:
        down, across = tl.cdiv(height, 2), tl.cdiv(width, 2)
        line = rows // across
        y, x = line % down * 2 + CORNER // 2, rows % across * 2 + CORNER % 2
        rows, live = (line // down * height + y) * width + x, live & (y < height) & (x < width)
    return rows, live


@triton.jit
def _winner(
    maps: tl.tensor,
    rows: tl.tensor,
    live: tl.tensor,
    mean: tl.tensor,
    slope: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.tensor,
    POOL: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The centred input that gives each window its greatest output, and its corner."""
    pixels, _ = _corner(rows, live, height, width, 0, POOL)
    best = tl.load(maps + pixels * channels, live, other=0.0).to(tl.float32) - mean
    corner = tl.zeros(best.shape, tl.int32)
    for other in tl.static_range(1, 1 + 3 * POOL):
        pixels, exists = _corner(rows, live, height, width, other, POOL)
        value = tl.load(maps + pixels * channels, exists, other=0.0).to(tl.float32) - mean
        wins = exists & (value * slope > best * slope)
        best, corner = tl.where(wins, value, best), tl.where(wins, other, corner)
    return best, corner


@triton.jit
def _store_sums(
    sums: tl.tensor, first: tl.tensor, second: tl.tensor, channels: tl.tensor, COLUMNS: tl.constexpr
) -> None:
    part = tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)
    sums += part * 2 * channels + _columns(COLUMNS)
    tl.store(sums, tl.sum(first, 0))
    tl.store(sums + channels, tl.sum(second, 0))


@triton.jit
def _totals(
    sums: tl.tensor, parts: tl.tensor, channels: tl.tensor, COLUMNS: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """What `_store_sums` stored, added up, and where it belongs in a G x C tensor."""
    columns, group = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS), tl.program_id(1)
    part = tl.arange(0, MOST_PARTS)[:, None]
    sums += (group * parts + part) * 2 * channels + columns[None, :]
    first = tl.sum(tl.load(sums, part < parts, other=0.0), 0)
    second = tl.sum(tl.load(sums + channels, part < parts, other=0.0), 0)
    return first, second, group * channels + columns


@triton.jit(do_not_specialize=_SIZES)
def sum_values(
    maps: tl.tensor,
    sums: tl.tensor,
    counts: tl.tensor,
    samples: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Less the first pixel's, so that the variance is no small difference of large sums."""
    maps = _of_group(maps, samples * height * width, channels, COLUMNS)
    end, origin = tl.load(counts + tl.program_id(2)) * height * width, tl.load(maps).to(tl.float32)
    total = tl.zeros((2 * ROWS, COLUMNS), tl.float32)
    squares = tl.zeros((2 * ROWS, COLUMNS), tl.float32)
    for start in range(tl.program_id(0) * 2 * ROWS, end, tl.num_programs(0) * 2 * ROWS):
        rows = start + tl.arange(0, 2 * ROWS)[:, None]
        values = tl.load(maps + rows * channels, rows < end, other=0.0).to(tl.float32)
        values = tl.where(rows < end, values - origin, 0.0)
        total += values
        squares += values * values
    _store_sums(sums, total, squares, channels, COLUMNS)


@triton.jit(do_not_specialize=_SIZES)
def total_moments(
    maps: tl.tensor,
    sums: tl.tensor,
    means: tl.tensor,
    variances: tl.tensor,
    running_means: tl.tensor,
    running_variances: tl.tensor,
    batches: tl.tensor,
    momentum: tl.tensor,
    parts: tl.tensor,
    counts: tl.tensor,
    samples: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.tensor,
    COLUMNS: tl.constexpr,
) -> None:
    total, squares, at = _totals(sums, parts, channels, COLUMNS)
    group = tl.program_id(1)
    size = (tl.load(counts + group) * height * width).to(tl.float32)
    variance = tl.maximum(squares - total * total / size, 0.0) / size
    origins = maps + group.to(tl.int64) * samples * height * width * channels + at % channels
    mean = tl.load(origins).to(tl.float32) + total / size
    tl.store(means + at, mean)
    tl.store(variances + at, variance)
    tl.store(running_means + at, (1 - momentum) * tl.load(running_means + at) + momentum * mean)
    kept = (1 - momentum) * tl.load(running_variances + at)
    tl.store(running_variances + at, kept + momentum * variance * size / (size - 1))
    if tl.program_id(0) == 0:
        tl.store(batches + group, tl.load(batches + group) + 1)


@triton.jit(do_not_specialize=_SIZES)
def forward(
    maps: tl.tensor,
    outputs: tl.tensor,
    means: tl.tensor,
    variances: tl.tensor,
    weights: tl.tensor,
    biases: tl.tensor,
    eps: tl.tensor,
    counts: tl.tensor,
    samples: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.tensor,
    POOL: tl.constexpr,
    RELU: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    mean, _, slope, bias = _affine(means, variances, weights, biases, eps, channels, COLUMNS)
    area = _area(height, width, POOL)
    maps = _of_group(maps, samples * height * width, channels, COLUMNS)
    outputs = _of_group(outputs, samples * area, channels, COLUMNS)
    end = tl.load(counts + tl.program_id(2)) * area
    for start in range(tl.program_id(0) * ROWS, end, tl.num_programs(0) * ROWS):
        rows = start + tl.arange(0, ROWS)[:, None]
        best, _winning = _winner(maps, rows, rows < end, mean, slope, height, width, channels, POOL)
        output = best * slope + bias
        if RELU:
            output = tl.where(output < 0, 0.0, output)  # keeps a NaN, so that divergence shows
        tl.store(outputs + rows * channels, output, rows < end)


@triton.jit
def _arriving(
    gradients: tl.tensor, live: tl.tensor, output: tl.tensor, RELU: tl.constexpr
) -> tl.tensor:
    gradient = tl.load(gradients, live, other=0.0).to(tl.float32)
    if RELU:
        gradient = tl.where(output > 0, gradient, 0.0)
    return gradient


@triton.jit(do_not_specialize=_SIZES)
def sum_gradients(
    maps: tl.tensor,
    gradients: tl.tensor,
    sums: tl.tensor,
    means: tl.tensor,
    variances: tl.tensor,
    weights: tl.tensor,
    biases: tl.tensor,
    eps: tl.tensor,
    counts: tl.tensor,
    samples: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.tensor,
    POOL: tl.constexpr,
    RELU: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    mean, inverse, slope, bias = _affine(means, variances, weights, biases, eps, channels, COLUMNS)
    area = _area(height, width, POOL)
    maps = _of_group(maps, samples * height * width, channels, COLUMNS)
    gradients = _of_group(gradients, samples * area, channels, COLUMNS)
    end = tl.load(counts + tl.program_id(2)) * area
    of_bias, of_weight = (
        tl.zeros((ROWS, COLUMNS), tl.float32),
        tl.zeros((ROWS, COLUMNS), tl.float32),
    )
    for start in range(tl.program_id(0) * ROWS, end, tl.num_programs(0) * ROWS):
        rows = start + tl.arange(0, ROWS)[:, None]
        best, _ = _winner(maps, rows, rows < end, mean, slope, height, width, channels, POOL)
        gradient = _arriving(gradients + rows * channels, rows < end, best * slope + bias, RELU)
        of_bias += gradient
        of_weight += gradient * best
    _store_sums(sums, of_bias, of_weight * inverse, channels, COLUMNS)


@triton.jit(do_not_specialize=_SIZES)
def total_gradients(
    sums: tl.tensor,
    of_biases: tl.tensor,
    of_weights: tl.tensor,
    parts: tl.tensor,
    channels: tl.tensor,
    COLUMNS: tl.constexpr,
) -> None:
    of_bias, of_weight, at = _totals(sums, parts, channels, COLUMNS)
    tl.store(of_biases + at, of_bias)
    tl.store(of_weights + at, of_weight)


@triton.jit(do_not_specialize=_SIZES)
def backward(
    maps: tl.tensor,
    gradients: tl.tensor,
    of_maps: tl.tensor,
    of_biases: tl.tensor,
    of_weights: tl.tensor,
    means: tl.tensor,
    variances: tl.tensor,
    weights: tl.tensor,
    biases: tl.tensor,
    eps: tl.tensor,
    counts: tl.tensor,
    samples: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.tensor,
    POOL: tl.constexpr,
    RELU: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    mean, inverse, slope, bias = _affine(means, variances, weights, biases, eps, channels, COLUMNS)
    area, count = _area(height, width, POOL), tl.load(counts + tl.program_id(2))
    maps = _of_group(maps, samples * height * width, channels, COLUMNS)
    of_maps = _of_group(of_maps, samples * height * width, channels, COLUMNS)
    gradients = _of_group(gradients, samples * area, channels, COLUMNS)
    end, size = count * area, (count * height * width).to(tl.float32)
    through_mean = _per_channel(of_biases, channels, COLUMNS) / size
    through_variance = _per_channel(of_weights, channels, COLUMNS) * inverse / size
    for start in range(tl.program_id(0) * ROWS, end, tl.num_programs(0) * ROWS):
        rows = start + tl.arange(0, ROWS)[:, None]
        best, winner = _winner(maps, rows, rows < end, mean, slope, height, width, channels, POOL)
        gradient = _arriving(gradients + rows * channels, rows < end, best * slope + bias, RELU)
        for corner in tl.static_range(1 + 3 * POOL):
            pixels, exists = _corner(rows, rows < end, height, width, corner, POOL)
            value = best
            if POOL:
                value = tl.load(maps + pixels * channels, exists, other=0.0).to(tl.float32) - mean
            direct = tl.where(winner == corner, gradient, 0.0)
            whole = slope * (direct - through_mean - value * through_variance)
            tl.store(of_maps + pixels * channels, whole, exists)
