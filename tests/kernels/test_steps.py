"""Whole steps with the kernels, beside the same steps in plain fp32 on the CPU."""

import pytest
import torch

from mnnstudy.methods import tasks
from mnnstudy.methods.execute import context_of
from mnnstudy.training.engine import Engine
from mnnstudy.training.stacked import StackedTeam
from tests.stages import batches, last_stage

STAGES = [
    "gamma=1.2",
    "branches.epochs=1 joint.epochs=0",
    pytest.param("dispatch=dense", marks=pytest.mark.gpu),
    pytest.param("method=flat backbone=resnet18 root.epochs=1", marks=pytest.mark.gpu),
]


@pytest.mark.parametrize("settings", STAGES)
def test_a_fused_step_moves_every_tensor_as_the_plain_one_does(store, fused, settings):
    on_gpu = fused.device.type == "cuda"
    stage = last_stage(store, f"batch_size={128 if on_gpu else 6} root.epochs=1 {settings}")
    plain, ours = (
        tasks.new_task(stage.spec, context_of(stage, store, engine)) for engine in (Engine(), fused)
    )
    assert "flat" in settings or isinstance(ours.team, StackedTeam)
    before = {name: each.clone() for name, each in plain.network.state_dict().items()}
    answers = []
    for task in (plain, ours):
        task.begin_epoch(1)
        task.optimizer.lr.fill_(0.01)
        task.step(*next(batches(task)))
        task.validation._images = task.validation._images[: 200 if on_gpu else 5]
        answers.append(task.predict(task.validation).logits_BN.cpu())

    # bf16 tips some pools and ReLUs the other way, as it does in PyTorch's own layers.
    tolerance = 0.5 if on_gpu else 2e-3
    after = ours.network.state_dict()
    for name, tensor in plain.network.state_dict().items():
        moved, error = (tensor - before[name]).float(), (after[name].cpu() - tensor).float()
        assert error.norm() <= tolerance * moved.norm() + 1e-5 * tensor.float().norm(), name
    assert torch.dist(*answers) < tolerance / 5 * answers[0].norm()
