"""Multiply-adds and parameters, counted as in section 4.7 of the paper, without torch."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from math import ceil, prod

from mnnstudy.spec.backbones import BACKBONES, Layer
from mnnstudy.spec.datasets import DataInfo

Shape = tuple[int, int, int]  # height, width, channels

GPU_EVALUATION_VALUES = 2**22  # pixel values in a batch under evaluation


@dataclass(frozen=True)
class Cost:
    multiply_adds: float = 0  # for one image, in convolutions and linear layers
    parameters: float = 0
    activations: float = 0  # the values that convolutions put out for one image

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def __rmul__(self, times: float) -> "Cost":
        return Cost(*(times * value for value in vars(self).values()))


def kernel_for(shape: Shape) -> tuple[int, int]:
    return 3, 3 if shape[1] > 1 else 1


def network_cost(backbone: str, data: DataInfo, branches: float = 0) -> Cost:
    """The cost of the trunk, the root and so many branches."""
    trunk, head = part_costs(backbone, data.shape, len(data.classes))
    return trunk + (1 + branches) * head


@cache
def part_costs(backbone: str, shape: Shape, classes: int) -> tuple[Cost, Cost]:
    """Of the trunk, and of one head."""
    layout, area = BACKBONES[backbone], prod(kernel_for(shape))
    trunk, middle = _convolutions(layout.trunk, shape, area)
    head, _ = _convolutions(layout.head, middle, area)
    for inputs, outputs in pairwise((pooled_width(backbone, shape), *layout.hidden, classes)):
        head += Cost(inputs * outputs, (inputs + 1) * outputs)
    return trunk, head


def trunk_values(backbone: str, shape: Shape) -> int:
    """How many values the trunk puts out for one image."""
    return prod(_convolutions(BACKBONES[backbone].trunk, shape, 0)[1])


def pooled_width(backbone: str, shape: Shape) -> int:
    """How many values a head's first linear layer takes."""
    layout = BACKBONES[backbone]
    _, last = _convolutions(layout.trunk + layout.head, shape, 0)
    return prod(last) if layout.flattens else last[2]


def cost_metrics(routed: Cost, dense: Cost) -> dict[str, float]:
    return {
        "gflops": routed.multiply_adds / 1e9,
        "dense_gflops": dense.multiply_adds / 1e9,
        "active_parameters": routed.parameters,
        "parameters": dense.parameters,
    }


def _convolutions(layers: tuple[Layer, ...], shape: Shape, area: int) -> tuple[Cost, Shape]:
    height, width, channels = shape
    cost = Cost()
    for layer in layers:
        filters, positions = layer.filters, height * width
        if layer.halves:
            height, width = ceil(height / 2), ceil(width / 2)
        inputs = [area * channels]  # of each filter, in each of the layer's convolutions
        if layer.is_residual:
            inputs += [area * filters] + [channels] * (layer.halves or channels != filters)
            positions = height * width
        for count in inputs:  # BatchNorm adds a scale and a shift
            cost += filters * Cost(positions * count, count + 2, positions)
        channels = filters
    return cost, (height, width, channels)
