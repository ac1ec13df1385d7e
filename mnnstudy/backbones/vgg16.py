"""VGG16 with BatchNorm, cut after its second block as in the paper."""

from torch import nn

from mnnstudy.models.layers import Head, Shape, pooled_blocks


def build(shape: Shape, classes: int) -> tuple[nn.Module, Head]:
    trunk = pooled_blocks(shape, shape[2], [64] * 2, [128] * 2)
    body = pooled_blocks(shape, 128, [256] * 3, [512] * 3, [512] * 3)
    return trunk, Head(body, 512, classes=classes)
