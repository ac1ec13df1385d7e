"""The task that trains a stage, and the network that it leaves."""

from importlib import import_module
from typing import Any

import torch

from mnnstudy.models.network import Network
from mnnstudy.spec.code import stage_modules, task_of
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import ScoreSpec, StageSpec
from mnnstudy.training.task import Context, StageTask, UntrainedTask, Weights


def task_class(spec: StageSpec) -> Any:
    stage_modules(spec)  # hash the source now, while it is the code that this process loads
    module, name = task_of(spec)
    return getattr(import_module(module), name)


# Layers draw their first weights as they are made, which must not move the caller's generator.
@torch.random.fork_rng(devices=[])
def new_task(spec: StageSpec, context: Context) -> StageTask:
    return task_class(spec)(spec, context)


@torch.random.fork_rng(devices=[])
def restore(spec: StageSpec, data: DataInfo, weights: Weights) -> Network:
    """The network that a finished stage left."""
    network: Network = task_class(spec).build_network(spec, data, weights)
    network.load_state_dict(weights)
    return network


class ScoreTask(UntrainedTask):
    build_network = staticmethod(restore)

    def __init__(self, spec: ScoreSpec, context: Context) -> None:
        super().__init__(spec, context)
        network = restore(context.parent_specs[0], self.data, context.parents[0])
        self.network = self.engine.place(network)
