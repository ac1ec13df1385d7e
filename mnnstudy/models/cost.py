"""Multiply-adds and parameters, counted as in section 4.7 of the paper, without torch."""

from dataclasses import dataclass
from math import ceil

from mnnstudy.spec.backbones import BACKBONES, Block
from mnnstudy.spec.datasets import DataInfo


@dataclass(frozen=True)
class Cost:
    multiply_adds: float  # for one image, in convolutions and linear layers
    parameters: float


def network_cost(backbone: str, data: DataInfo, branches: float = 0) -> Cost:
    """The cost of the trunk, the root and so many branches."""
    layout = BACKBONES[backbone]
    trunk, shape = _blocks(layout.trunk, data.shape)
    head, (_, _, features) = _blocks(layout.head, shape)
    classes, heads = len(data.classes), 1 + branches
    return Cost(
        trunk.multiply_adds + heads * (head.multiply_adds + features * classes),
        trunk.parameters + heads * (head.parameters + (features + 1) * classes),
    )


def cost_metrics(routed: Cost, dense: Cost) -> dict[str, float]:
    return {
        "gflops": routed.multiply_adds / 1e9,
        "dense_gflops": dense.multiply_adds / 1e9,
        "active_parameters": routed.parameters,
        "parameters": dense.parameters,
    }


def _blocks(
    blocks: tuple[Block, ...], shape: tuple[int, int, int]
) -> tuple[Cost, tuple[int, int, int]]:
    height, width, channels = shape
    multiply_adds = parameters = 0
    for block in blocks:
        for filters in block:
            weights = 9 * channels * filters
            multiply_adds += height * width * weights
            parameters += weights + 2 * filters  # BatchNorm's scale and shift
            channels = filters
        height, width = ceil(height / 2), ceil(width / 2)
    return Cost(multiply_adds, parameters), (height, width, channels)
