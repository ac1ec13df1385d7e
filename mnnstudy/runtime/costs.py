"""A backbone's costs, measured once and kept, so that planning seldom needs torch."""

from contextlib import suppress
from functools import cache

from pydantic import TypeAdapter

from mnnstudy.spec.code import backbone_modules
from mnnstudy.spec.costs import BackboneCost, Cost
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.digest import digest
from mnnstudy.spec.registry import BACKBONES
from mnnstudy.spec.stages import NO_BACKBONE
from mnnstudy.store.store import cache_folder

_ADAPTER = TypeAdapter(BackboneCost)


def backbone_cost(data: DataInfo, backbone: str) -> BackboneCost:
    if backbone == NO_BACKBONE:
        return BackboneCost()
    return _kept(backbone, data.shape, len(data.classes))


@cache
def _kept(backbone: str, shape: tuple[int, int, int], classes: int) -> BackboneCost:
    name = digest(BACKBONES.entry(backbone).value, backbone_modules(backbone), shape, classes)
    file = cache_folder() / "costs" / f"{name}.json"
    with suppress(OSError, ValueError):
        return _ADAPTER.validate_json(file.read_bytes())
    cost = _measure(backbone, shape, classes)
    with suppress(OSError):  # a home that cannot be written costs only the cache
        file.save(_ADAPTER.dump_json(cost))
    return cost


def _measure(backbone: str, shape: tuple[int, int, int], classes: int) -> BackboneCost:
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    with torch.random.fork_rng(devices=[]):
        parts = BACKBONES[backbone](shape, classes)
    values, found, sizes = torch.zeros(1, shape[2], *shape[:2]), [], list[int]()
    for part in parts:
        maps, earlier = values.numel(), sum(sizes)
        for layer in part.eval().modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
                layer.register_forward_hook(lambda _, __, output: sizes.append(output.numel()))
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            values = part(values)
        parameters = sum(each.numel() for each in part.parameters())
        found.append(Cost(counter.get_total_flops() / 2, parameters, sum(sizes) - earlier))
    return BackboneCost(found[0], found[1], maps, max(sizes))
