"""What a CUDA graph needs of a step, checked on the CPU."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from mnnstudy.training.loop import train
from tests.stages import StaticEngine, new_task, trained

STAGES = [
    "method=flat center_loss=true",
    "branches.epochs=2 joint.epochs=0",
    "joint.epochs=11 overlap=2 label_smoothing=0.1 batch_size=512",
    "branch_loss=averaged dispatch=dense",
    "method=hd-cnn branches.epochs=1",
    "method=sef",
    "method=vt-cnn root.epochs=4",
    "method=distilled teacher=cnn3",
]


class NoReadingBack(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        forbidden = (
            "item",
            "tolist",
            "nonzero",
            "tensor",
            "cpu",
            "numpy",
            "__bool__",
            "__float__",
            "__int__",
        )
        assert function.__name__ not in forbidden
        return function(*args, **kwargs or {})


class Kernels(TorchDispatchMode):
    """Every operation, with its shapes and with the Python values that a graph would bake in."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        shapes = tree_map(
            lambda each: each.shape if torch.is_tensor(each) else each, (args, kwargs)
        )
        self.calls.append((str(function), shapes))
        return function(*args, **kwargs or {})


class ReplayChecker(StaticEngine):
    captures = 0

    def repeatable(self, step):
        self.captures += 1
        captured = []

        def checked():
            with NoReadingBack(), Kernels() as kernels:
                step()
            captured.append(kernels.calls)
            assert kernels.calls == captured[0]
            assert not any("_local_scalar_dense" in name for name, _ in kernels.calls)

        return checked


@pytest.mark.parametrize("settings", STAGES)
def test_a_step_reads_nothing_back_and_launches_the_same_kernels_each_time(store, settings):
    task = new_task(store, f"batch_size=256 {settings}", StaticEngine())
    task.engine = engine = ReplayChecker()
    addresses = {name: tensor.data_ptr() for name, tensor in task.state().items()}
    epochs = list(train(task, seed=0))
    assert 1 <= engine.captures <= max(2, len(epochs) // 2)
    assert {name: tensor.data_ptr() for name, tensor in task.state().items()} == addresses


@pytest.mark.parametrize("method", ["hcvi", "smnn own_share=0.5", "error-driven", "tree-cnn"])
def test_each_network_that_takes_a_turn_has_a_step_of_that_kind(store, method):
    settings = f"method={method} branches.epochs=1 grow.epochs=1 increments=2 batch_size=64"
    task = new_task(store, settings, StaticEngine("bf16"))
    task.engine = engine = ReplayChecker("bf16")
    list(train(task, seed=0))
    assert engine.captures == len(task.passes(torch.Generator())) >= 1


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_capacity_dispatch_learns_and_drops_little(store, precision):
    record = trained(store, "root.epochs=4 joint.epochs=3 joint.lr=0.03", StaticEngine(precision))
    assert record.metrics["val_accuracy"] > 0.9
    assert 0 <= record.epochs[-1].metrics["dropped_share"] < 0.03
