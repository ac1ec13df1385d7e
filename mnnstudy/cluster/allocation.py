"""What each run gets of this machine, and how many run at once."""

import math
from dataclasses import dataclass

import psutil

from mnnstudy.cluster.gpus import find_gpus
from mnnstudy.errors import UserError
from mnnstudy.spec.study import Resources
from mnnstudy.store.records import cpu_name

_WORKER_BYTES = 3 * 2**30  # about what a worker needs for VGG16 with ten branches on the CPU


@dataclass(frozen=True)
class Allocation:
    cores: int  # of the machine
    cpus: float  # of each run, as is the next
    gpus: float
    slots: int

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    @property
    def precision(self) -> str:
        return find_gpus().precision if self.gpus else "fp32"

    @property
    def hardware(self) -> str:
        return find_gpus().name if self.gpus else cpu_name(self.threads)


def allocate(request: Resources, runs: int) -> Allocation:
    """By default, one run on each GPU, or else the cores shared out between the runs.

    `runs` counts the whole study and not what is left of it. The number of threads changes the last
    bits of a result, and a study that is resumed must give the same ones.
    """
    from joblib import cpu_count  # unlike os.cpu_count, it heeds affinity and container limits

    cores, devices = cpu_count(), find_gpus().count
    gpus = min(devices, 1) if request.gpus is None else request.gpus
    if gpus and not devices:
        raise UserError("resources.gpus: PyTorch finds no GPU here. Leave it out, or set it to 0.")
    if request.cpus and request.cpus > cores:
        raise UserError(f"resources.cpus: this machine has {cores} cores. Ask for no more.")

    if gpus:
        slots = min(runs, devices * _fitting(gpus, 1))
    elif request.cpus:
        slots = runs
    else:
        slots = min(runs, cores, max(1, psutil.virtual_memory().total // _WORKER_BYTES))
    cpus = request.cpus or cores // slots or math.floor(100 * cores / slots) / 100
    return Allocation(cores, cpus, gpus, min(slots, _fitting(cpus, cores)))


def _fitting(share: float, whole: float) -> int:
    return math.floor(whole / share + 1e-9)
