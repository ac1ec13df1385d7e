"""The task that trains each kind of stage."""

from typing import Any

import torch

from mnnstudy.methods import (
    branches,
    distilled,
    ensemble,
    error_driven,
    forest,
    joint,
    root,
    sef,
    smnn,
    specialists,
    tree_cnn,
    vt_cnn,
)
from mnnstudy.models.network import Network
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import StageSpec
from mnnstudy.training.task import Context, StageTask, Weights

TASKS: dict[str, Any] = {
    "root": root.RootTask,
    "branches": branches.BranchesTask,
    "joint": joint.JointTask,
    "member": ensemble.MemberTask,
    "ensemble": ensemble.EnsembleTask,
    "fine": specialists.SpecialiseTask,
    "tune": specialists.FinetuneTask,
    "clusters": specialists.SpecialiseTask,
    "split": error_driven.SplitTask,
    "attach": tree_cnn.AttachTask,
    "sef": sef.SefTask,
    "levels": vt_cnn.LevelsTask,
    "experts": smnn.ExpertsTask,
    "student": distilled.StudentTask,
    "forest": forest.ForestTask,
}


# Layers draw their first weights as they are made, which must not move the caller's generator.
@torch.random.fork_rng(devices=[])
def new_task(spec: StageSpec, context: Context) -> StageTask:
    return TASKS[spec.kind](spec, context)


@torch.random.fork_rng(devices=[])
def restore(spec: StageSpec, data: DataInfo, weights: Weights) -> Network:
    """The network that a finished stage left."""
    network: Network = TASKS[spec.kind].build_network(spec, data, weights)
    network.load_state_dict(weights)
    return network
