"""A finished stage's network, rebuilt from its weights so that it can answer for new images."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import TypeAdapter
from torch import nn

from mnnstudy.data.batches import Batches
from mnnstudy.methods.evaluation import Predictions, predict_flat, predict_modular
from mnnstudy.methods.task import Weights
from mnnstudy.models.cost import Cost, network_cost
from mnnstudy.models.hierarchy import Hierarchy
from mnnstudy.models.network import FlatNetwork, ModularNetwork
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import HierarchySpec
from mnnstudy.training.engine import Engine


@dataclass(frozen=True)
class Trained:
    network: nn.Module
    predict: Callable[[Batches], Predictions]
    cost: Callable[[float], Cost]  # when so many branches answer
    # Each of these takes images and gives a logit for every class, with gradients.
    root: nn.Module | None
    branches: list[nn.Module]  # in the order of `Predictions.active_BK`


def restore(
    stage: str, spec: dict[str, Any], data: DataInfo, weights: Weights, engine: Engine
) -> Trained:
    """`stage` is the stage's name, and `spec` its spec as its record holds it."""
    flat = FlatNetwork(spec["backbone"], data.shape[2], len(data.classes))
    root = nn.Sequential(flat.trunk, flat.root)
    cost = partial(network_cost, spec["backbone"], data)
    if stage == "root":
        flat.load_state_dict(weights)
        return Trained(flat, partial(predict_flat, engine, engine.place(flat)), cost, root, [])
    threshold = TypeAdapter(HierarchySpec).validate_python(spec["hierarchy"]).threshold
    hierarchy = Hierarchy(flat.centers, weights["hierarchy.prototypes"], threshold)
    network = ModularNetwork(flat, hierarchy)
    network.load_state_dict(weights)
    branches: list[nn.Module] = [nn.Sequential(flat.trunk, each) for each in network.branches]
    predict = partial(predict_modular, engine, engine.place(network))
    return Trained(network, predict, cost, root, branches)
