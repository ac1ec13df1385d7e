import pytest

from mnnstudy.cluster.allocation import Machine, allocate, share_out
from mnnstudy.errors import UserError
from mnnstudy.runtime.gpus import Gpus
from mnnstudy.spec.study import Resources


@pytest.fixture
def machine(monkeypatch):
    def machine(cores, gpus=0, bf16=True):
        monkeypatch.setattr("joblib.cpu_count", lambda: cores)
        monkeypatch.setattr("mnnstudy.cluster.allocation._WORKER_BYTES", 1)
        monkeypatch.setattr("mnnstudy.cluster.allocation.find_gpus", lambda: Gpus(gpus, bf16))

    return machine


@pytest.mark.parametrize(
    ("cores", "gpus", "asked", "runs", "expected"),
    [
        (8, 0, {}, 30, (8, 1, 0, "fp32")),
        (8, 0, {}, 2, (2, 4, 0, "fp32")),
        (8, 0, {"cpus": 3}, 30, (2, 3, 0, "fp32")),
        (16, 2, {}, 30, (2, 8, 1, "bf16")),
        (16, 2, {"gpus": 0.4}, 30, (4, 4, 0.4, "bf16")),
        (2, 1, {"gpus": 0.25}, 30, (4, 0.5, 0.25, "bf16")),
        (4, 2, {"gpus": 0}, 30, (4, 1, 0, "fp32")),
    ],
)
def test_runs_are_fitted_to_the_machine(machine, cores, gpus, asked, runs, expected):
    machine(cores, gpus)
    found = allocate(Resources(**asked), runs)
    assert (found.slots, found.cpus, found.gpus, found.precision) == expected


def test_a_gpu_without_bf16_gets_fp32(machine):
    machine(4, gpus=1, bf16=False)
    found = allocate(Resources(), 1)
    assert (found.gpus, found.precision) == (1, "fp32")


@pytest.mark.parametrize("asked", [{"gpus": 1}, {"cpus": 5}])
def test_more_than_the_machine_has_is_refused(machine, asked):
    machine(4)
    with pytest.raises(UserError, match="resources"):
        allocate(Resources(**asked), 1)


HEAD, CPU, GPU = Machine(0, 0, 8e9), Machine(16, 0, 1e12), Machine(48, 4, 1e12)


@pytest.mark.parametrize(
    ("nodes", "asked", "runs", "expected"),
    [
        ([HEAD, CPU, Machine(6, 0, 1e12)], {}, 100, (1, 0, 22)),
        ([HEAD, CPU, CPU], {}, 3, (8, 0, 3)),  # not 10, of which a node would hold one
        ([HEAD, CPU, GPU, Machine(8, 2, 1e12)], {}, 100, (4, 1, 6)),
        ([HEAD, GPU], {"gpus": 0.3}, 100, (4, 0.3, 12)),
        ([HEAD, CPU, GPU], {"cpus": 20}, 100, (20, 1, 2)),
        ([HEAD, CPU, GPU], {"gpus": 0}, 100, (1, 0, 64)),
    ],
)
def test_runs_are_fitted_to_a_cluster(nodes, asked, runs, expected):
    assert share_out(Resources(**asked), runs, nodes) == expected


def test_a_request_that_no_one_node_can_meet_is_refused():
    with pytest.raises(UserError, match="1 with 0 cores and 0 GPUs, 2 with 16 cores and 0 GPUs"):
        share_out(Resources(cpus=20), 1, [HEAD, CPU, CPU])
