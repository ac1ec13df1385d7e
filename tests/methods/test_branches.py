from copy import deepcopy

import torch
from torch.testing import assert_close

from mnnstudy.training.loop import train
from tests.stages import new_task

STAGE = "branches.epochs=1 joint.epochs=0 gamma=1 batch_size=32"


def test_branches_start_as_the_root_and_alone_train(store):
    task = new_task(store, STAGE)
    before = deepcopy(task.network.state_dict())
    assert_close(task.network.branches[2].state_dict(), task.network.root.state_dict())
    list(train(task, seed=0))
    changed = {
        name
        for name, value in task.network.state_dict().items()
        if not torch.equal(value, before[name])
    }
    assert changed == {name for name in before if name.startswith("branches")}


def test_each_branch_draws_from_its_own_classes(store):
    task = new_task(store, STAGE)
    affiliation = task.network.hierarchy.affiliation
    order = task.order(torch.Generator().manual_seed(0))
    assert len(order) == int(affiliation[task.train.labels].sum(0).mean()) // 32
    for branch, numbers in enumerate(order.split(32, dim=1)):
        assert (
            task.train.labels[numbers].unique().tolist()
            == affiliation[:, branch].nonzero()[:, 0].tolist()
        )


def test_the_joint_stage_takes_over_the_trained_branches(store):
    branches = new_task(store, STAGE)
    list(train(branches, seed=0))
    joint = new_task(store, f"{STAGE} joint.epochs=1")
    assert_close(joint.network.state_dict(), branches.network.state_dict(), rtol=0, atol=0)
