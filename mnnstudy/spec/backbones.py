"""The backbones as plain numbers, so that their cost is known without building them."""

from dataclasses import dataclass

# The widths of a block's 3x3 convolutions. Each block ends in a 2x2 max-pool.
Block = tuple[int, ...]


@dataclass(frozen=True)
class Backbone:
    trunk: tuple[Block, ...]  # shared by the root and every branch
    head: tuple[Block, ...]  # the root and each branch have their own


BACKBONES = {
    "vgg16": Backbone(trunk=((64,) * 2, (128,) * 2), head=((256,) * 3, (512,) * 3, (512,) * 3)),
    "small": Backbone(trunk=((16,), (32,)), head=((64,), (128,))),
}
