"""AlexNet's widths, with 3x3 kernels for small images."""

from torch import nn

from mnnstudy.models.layers import Head, Shape, pooled_blocks, positions


def build(shape: Shape, classes: int) -> tuple[nn.Module, Head]:
    trunk = pooled_blocks(shape, shape[2], [96], [256])
    body = pooled_blocks(shape, 256, [384, 384, 256])
    return trunk, Head(body, 256 * positions(shape, 3), 4096, 4096, classes=classes, flattens=True)
