"""What the CUDA engines do when things go wrong, and that the pretend GPU would notice."""

import pytest
import torch
from torch import nn

import mnnstudy
from mnnstudy.runtime.engines import inference_engine
from mnnstudy.training import cuda
from mnnstudy.training.cuda import WARM_UP_STEPS, CaptureError, CudaEngine
from mnnstudy.training.loop import train
from tests.pretend_gpu.graphs import Graph, Stream
from tests.stages import new_task, trained
from tests.support import TINY

SMNN = "method=smnn branches.epochs=2 batch_size=48"


def repeat(engine, step, times=WARM_UP_STEPS + 3):
    with engine.training(static_shapes=True):
        ready = engine.repeatable(step)
        for _ in range(times):
            ready()


def test_it_rejects_two_devices_and_reading_back(pretend):
    pretend()
    on_gpu = torch.ones(2, device="cuda")
    with pytest.raises(RuntimeError, match="on the same device"):
        on_gpu + torch.ones(2)
    assert (on_gpu.cpu() + torch.ones(2)).tolist() == [2, 2]
    with pytest.raises(CaptureError, match=r"stream is capturing\. MNNSTUDY_GPU=eager"):
        repeat(CudaEngine("fp32"), lambda: on_gpu.sum().item())


def test_every_call_trains_once_and_a_replay_runs_no_python(pretend):
    pretend()
    total, calls = torch.zeros(1, device="cuda"), []
    repeat(CudaEngine("fp32"), lambda: total.add_(len(calls.append(1) or calls)))
    assert total.item() == 1 + 2 + 3 + 4 + 4 + 4  # the fourth call's number is baked in


class Failing(nn.Module):
    def __init__(self, error, at_call):
        super().__init__()
        self.error, self.left = error, at_call

    def forward(self, maps):
        self.left -= 1
        if not self.left:
            raise self.error
        return maps + 1


@pytest.mark.parametrize("at_call", [1, WARM_UP_STEPS + 1], ids=["warming up", "capturing"])
@pytest.mark.parametrize("error", [torch.OutOfMemoryError("out of memory"), KeyboardInterrupt()])
def test_an_error_among_forked_streams_joins_them_and_stays_itself(pretend, error, at_call):
    pretend()
    engine, maps = CudaEngine("fp32"), torch.ones(2, device="cuda")
    branches = [nn.ReLU(), Failing(error, at_call), nn.ReLU()]
    with pytest.raises(type(error)):
        repeat(engine, lambda: engine.fan_out(branches, [maps] * 3))
    assert Stream.current is Stream.default
    assert cuda._stream(0).has_waited_for(cuda._stream(1))
    assert cuda._stream(0).has_waited_for(cuda._stream(2))
    assert at_call > 1 or Stream.default.has_waited_for(cuda._stream(2))


def test_a_capture_that_cannot_end_does_not_hide_the_first_error(pretend):
    pretend(fault="uncapturable")
    failing = Failing(torch.OutOfMemoryError("out of memory"), WARM_UP_STEPS + 1)
    with pytest.raises(torch.OutOfMemoryError):
        repeat(CudaEngine("fp32"), lambda: failing(1))
    assert Stream.current is Stream.default


def test_a_kept_traceback_holds_no_graph_that_could_spoil_the_next_stage(store, pretend):
    pretend()
    failing = new_task(store, SMNN, CudaEngine("fp32"))
    failing.end_epoch = Failing(ValueError("it broke"), at_call=1)
    with pytest.raises(ValueError, match="it broke") as kept:
        list(train(failing, seed=0))
    assert not Graph.alive

    epochs = train(new_task(store, SMNN, CudaEngine("fp32")), seed=0)
    next(epochs)
    assert len(Graph.alive) >= 2  # one for each expert
    del kept, failing
    assert len(list(epochs)) == 1
    assert not Graph.alive


def test_a_step_is_captured_again_only_when_its_shapes_change(store, pretend):
    pretend()
    task = new_task(store, "joint.epochs=11 overlap=2 batch_size=256", CudaEngine("fp32"))
    Graph.counts.clear()
    addresses = {name: tensor.data_ptr() for name, tensor in task.state().items()}
    list(train(task, seed=0))
    captures = Graph.counts["captures"]
    assert 2 <= captures <= 6  # the hierarchy begins to learn in the second epoch
    assert Graph.counts["replays"] == 11 * 4 - WARM_UP_STEPS * captures
    assert {name: tensor.data_ptr() for name, tensor in task.state().items()} == addresses


@pytest.mark.parametrize(("capability", "is_channels_last"), [((7, 5), False), ((8, 0), True)])
def test_channels_go_last_only_with_tensor_cores(store, pretend, capability, is_channels_last):
    pretend(capability=capability)
    task, seen = new_task(store, "", CudaEngine("fp32")), set()
    for layer in (each for each in task.network.modules() if isinstance(each, nn.Conv2d)):
        if layer.in_channels in (16, 32):  # the others' maps have one channel or one pixel
            layer.register_forward_pre_hook(
                lambda layer, maps: seen.update(
                    each.stride(1) == 1 for each in (layer.weight, *maps)
                )
            )
    list(train(task, seed=0))
    assert seen == {is_channels_last}


def test_cudnn_times_its_kernels_only_for_shapes_that_come_again(store, pretend):
    pretend()
    for capacity in (True, False):
        task = new_task(store, "", CudaEngine("fp32"), capacity=capacity)
        assert {torch.backends.cudnn.benchmark for _ in train(task, seed=0)} == {capacity}
    inference_engine("bf16")
    assert not torch.backends.cudnn.benchmark


def test_the_two_dispatches_have_two_keys_and_share_a_root(store, pretend):
    on_cpu = mnnstudy.train(*TINY.split(), store=store.root)["stage"]
    pretend(capability=(7, 5))  # a T4, which trains in fp32 as the CPU does
    on_t4 = mnnstudy.train(*TINY.split(), store=store.root)["stage"]
    first, second = (store.stage(key).inputs for key in (on_cpu, on_t4))
    assert {name for name in first if first[name] != second[name]} == {"capacity_dispatch"}


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_capacity_dispatch_learns_and_drops_little(store, pretend, precision):
    pretend()
    record = trained(store, "root.epochs=4 joint.epochs=3 joint.lr=0.03", CudaEngine(precision))
    assert record.metrics["val_accuracy"] > 0.9
    assert 0 <= record.epochs[-1].metrics["dropped_share"] < 0.03
