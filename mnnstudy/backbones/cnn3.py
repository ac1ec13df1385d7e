"""Three convolutions, of the size of the SMNN poster's router."""

from torch import nn

from mnnstudy.models.layers import Head, Shape, pooled_blocks, positions


def build(shape: Shape, classes: int) -> tuple[nn.Module, Head]:
    trunk = pooled_blocks(shape, shape[2], [32])
    body = pooled_blocks(shape, 32, [48], [56])
    return trunk, Head(body, 56 * positions(shape, 3), classes=classes, flattens=True)
