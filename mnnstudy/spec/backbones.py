"""The backbones as plain numbers, so that their cost is known without building them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layer:
    """A 3x3 convolution with BatchNorm and ReLU, or if residual, a basic block of two."""

    filters: int
    halves: bool = False  # the map's sides: by a 2x2 max-pool, or if residual by its stride
    is_residual: bool = False


@dataclass(frozen=True)
class Backbone:
    trunk: tuple[Layer, ...]  # shared by the root and every branch
    head: tuple[Layer, ...]  # the root and each branch have their own
    flattens: bool = False  # the last map, where otherwise it is averaged
    hidden: tuple[int, ...] = ()  # linear layers with dropout, ahead of the last one


def _blocks(*blocks: tuple[int, ...]) -> tuple[Layer, ...]:
    """Each block's convolutions, the last of which is pooled."""
    return tuple(
        Layer(filters, halves=place == len(block) - 1)
        for block in blocks
        for place, filters in enumerate(block)
    )


def _stage(filters: int, halves: bool = True) -> tuple[Layer, ...]:
    return Layer(filters, halves, is_residual=True), Layer(filters, is_residual=True)


BACKBONES = {
    "vgg16": Backbone(_blocks((64,) * 2, (128,) * 2), _blocks((256,) * 3, (512,) * 3, (512,) * 3)),
    "small": Backbone(_blocks((16,), (32,)), _blocks((64,), (128,))),
    "resnet18": Backbone(
        (Layer(64), *_stage(64, halves=False), *_stage(128)), (*_stage(256), *_stage(512))
    ),
    "alexnet": Backbone(
        _blocks((96,), (256,)), _blocks((384, 384, 256)), flattens=True, hidden=(4096, 4096)
    ),
    "cnn3": Backbone(_blocks((32,)), _blocks((48,), (56,)), flattens=True),
    "cnn3-wide": Backbone(_blocks((64,)), _blocks((128,), (256,)), flattens=True),
}
