"""Three convolutions, of the size of the SMNN poster's student."""

from torch import nn

from mnnstudy.models.layers import Head, Shape, pooled_blocks, positions


def build(shape: Shape, classes: int) -> tuple[nn.Module, Head]:
    trunk = pooled_blocks(shape, shape[2], [64])
    body = pooled_blocks(shape, 64, [128], [256])
    return trunk, Head(body, 256 * positions(shape, 3), classes=classes, flattens=True)
