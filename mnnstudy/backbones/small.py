"""Four convolutions, which are quick on a CPU."""

from torch import nn

from mnnstudy.models.layers import Head, Shape, pooled_blocks


def build(shape: Shape, classes: int) -> tuple[nn.Module, Head]:
    trunk = pooled_blocks(shape, shape[2], [16], [32])
    body = pooled_blocks(shape, 32, [64], [128])
    return trunk, Head(body, 128, classes=classes)
