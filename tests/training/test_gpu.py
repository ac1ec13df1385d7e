import os

import psutil
import pytest
import torch
from torch.testing import assert_close

import mnnstudy
from mnnstudy.methods.execute import execute
from mnnstudy.spec.methods import METHODS
from mnnstudy.training.engine import CudaEngine, Engine
from mnnstudy.training.gpus import find_gpus
from mnnstudy.training.loop import train
from tests.stages import last_stage, new_task, trained
from tests.support import TINY_BASE, write_study

pytestmark = pytest.mark.gpu

STAGES = ["method=flat", "branches.epochs=2 joint.epochs=0", "overlap=2", "dispatch=dense"]


class EagerCuda(Engine):
    """The GPU's shapes, with no graph and one stream."""

    static_shapes = True

    def __init__(self):
        super().__init__("fp32", "cuda")


@pytest.mark.parametrize("settings", STAGES)
def test_the_graph_and_its_streams_compute_what_eager_steps_do(store, settings):
    settings += " root.lr=0.02 joint.lr=0.002 branches.lr=0.002"
    ends = []
    for engine in (EagerCuda(), CudaEngine("fp32")):
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            task = new_task(store, settings, engine)
            list(train(task, seed=0))
        ends.append(task.network.state_dict())
    assert_close(ends[1], ends[0], rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns(store, method):
    lengths = (
        "root.epochs=4 branches.epochs=3 grow.epochs=4 increments=4 joint.lr=0.01 batch_size=64"
    )
    record = trained(store, f"method={method} {lengths}", CudaEngine(find_gpus().precision))
    assert record.metrics["val_accuracy"] > 0.85


@pytest.mark.parametrize("settings", STAGES)
def test_bf16_learns(store, settings):
    if torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("needs bf16")
    record = trained(
        store, f"root.epochs=6 joint.lr=0.03 branches.lr=0.01 {settings}", CudaEngine("bf16")
    )
    assert record.metrics["val_accuracy"] > 0.9


def test_data_too_big_for_the_gpu_trains_the_same(store, monkeypatch):
    ends = []
    for free in (2**40, 0):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device, free=free: (free, 2**40))
        with torch.backends.cudnn.flags(enabled=True, deterministic=True):
            task = new_task(store, "method=flat", CudaEngine(find_gpus().precision))
            ends.append(list(train(task, seed=0)))
        assert task.train._images.is_cuda == bool(free)
    assert ends[0] == ends[1]


def test_a_workers_memory_is_flat_over_fifty_runs(store):
    used = []
    for seed in range(50):
        engine = CudaEngine(find_gpus().precision)
        list(execute(last_stage(store, "joint.epochs=1", engine, seed), store, engine))
        used.append((torch.cuda.memory_reserved(), psutil.Process().memory_info().rss))
    print("GPU and host bytes after runs 10 and 50:", used[9], used[49])
    assert used[49][0] <= 1.1 * used[9][0]
    assert used[49][1] <= 1.1 * used[9][1]


def test_a_study_uses_the_gpu_it_finds(store, tmp_path):
    file = write_study(tmp_path, TINY_BASE + "seeds: 2\nresources: {gpus: 0.5}")
    report = mnnstudy.run(file, store=store.root)
    assert report.stages_trained == 4
    assert {stage.hardware for stage in store.recent_stages(4)} == {torch.cuda.get_device_name()}


@pytest.mark.exhaustive
def test_the_fast_recipe_on_cifar100(store):
    """MNNSTUDY_TEST_CIFAR100 is `cifar100` to allow the download, or the path of a copy."""
    if not (dataset := os.environ.get("MNNSTUDY_TEST_CIFAR100")):
        pytest.skip("needs MNNSTUDY_TEST_CIFAR100")
    ending = mnnstudy.train(f"dataset={dataset}", "recipe=fast", store=store.root)
    print(ending)
    assert ending["test_accuracy"] >= 0.766
    assert ending["empty_branches"] == 0
