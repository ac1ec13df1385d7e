"""The self-check: do steps with streams and a graph change the weights as eager steps do?"""

import signal
from contextlib import ExitStack, suppress
from dataclasses import replace

import torch
from filelock import FileLock
from pydantic import BaseModel
from torch import Tensor

from mnnstudy.errors import ChildDiedError
from mnnstudy.isolation import in_child
from mnnstudy.runtime.gpus import driver_release
from mnnstudy.runtime.loading import new_task
from mnnstudy.runtime.probe import noise_context
from mnnstudy.spec.code import package_version
from mnnstudy.spec.datasets import NAMED_DATASETS
from mnnstudy.spec.digest import digest
from mnnstudy.spec.method import Settings
from mnnstudy.spec.trial import resolve
from mnnstudy.store.store import cache_folder
from mnnstudy.training.cuda import WARM_UP_STEPS, CudaEngine, EagerCudaEngine
from mnnstudy.training.engine import Engine
from mnnstudy.training.loop import train

_BATCH = 32
_STEPS = WARM_UP_STEPS + 4
_SETTINGS: Settings = {"backbone": "small", "K": 3, "joint.epochs": 1, "lr": 0.01}
# A GPU adds in no fixed order, so two eager runs differ too. A graph may differ a few times that.
_LEAST_TOLERANCE, _MOST_TOLERANCE, _NOISE_MULTIPLE = 0.02, 0.2, 4
_PATIENCE = 300  # seconds


class Verdict(BaseModel):
    passed: bool
    finding: str
    is_lasting: bool = True  # and so worth remembering


def self_check(precision: str, afresh: bool = False) -> Verdict:
    """Of the first GPU. It runs once for each GPU, driver, torch and version of the code."""
    versions = (driver_release(), torch.__version__, package_version())
    name = digest(torch.cuda.get_device_name(0), precision, versions)
    file = cache_folder() / "self-checks" / f"{name}.json"
    with ExitStack() as stack:
        with suppress(OSError):  # a home that cannot be written costs only the cache
            stack.enter_context(FileLock(file.with_suffix(".lock")))  # of workers, one checks
            if not afresh:
                return Verdict.model_validate_json(file.read_bytes())
        try:
            verdict = _compare_engines(precision)
        except ChildDiedError:
            verdict = Verdict(passed=False, finding="its process crashed or hung")
        if verdict.is_lasting:
            with suppress(OSError):
                file.save(verdict.model_dump_json())
    return verdict


@in_child  # a failed capture spoils its process
def _compare_engines(precision: str) -> Verdict:
    signal.alarm(_PATIENCE)
    has_run_eagerly = False
    try:
        eager, again = (_updates(EagerCudaEngine(precision)) for _ in range(2))
        has_run_eagerly = True
        graphed = _updates(CudaEngine(precision))
    except Exception as error:
        # Too little memory, or a GPU that runs nothing, may be over by the next time.
        is_lasting = has_run_eagerly and not isinstance(error, torch.OutOfMemoryError)
        cause = str(error.__cause__ or error).partition("\n")[0].rstrip(".")
        steps = "the graph" if has_run_eagerly else "even eager steps"
        finding = f"{steps} failed: {cause or type(error).__name__}"
        return Verdict(passed=False, finding=finding, is_lasting=is_lasting)
    noise, gap = _largest_gap(again, eager), _largest_gap(graphed, eager)
    tolerance = min(max(_LEAST_TOLERANCE, _NOISE_MULTIPLE * noise), _MOST_TOLERANCE)
    finding = f"the graph's updates are {gap:.2%} from eager steps', and {tolerance:.0%} is allowed"
    return Verdict(passed=gap <= tolerance, finding=finding)


def _updates(engine: Engine) -> dict[str, Tensor]:
    """What a few joint steps on noise add to each part of the network."""
    data = replace(NAMED_DATASETS["cifar10"], shape=(16, 16, 3), train_size=_STEPS * _BATCH)
    settings: Settings = _SETTINGS | {"dataset": "cifar10", "batch_size": _BATCH}
    spec = resolve(settings, lambda _: data).stages[-1]
    task = new_task(spec, noise_context(spec, data, engine))

    def parts() -> dict[str, Tensor]:
        found: dict[str, list[Tensor]] = {}
        for name, weights in task.network.named_parameters():
            part = ".".join(name.split(".")[: 1 + name.startswith("branches")])
            found.setdefault(part, []).append(weights.detach().flatten().cpu())
        return {part: torch.cat(each) for part, each in found.items()}

    before = parts()
    list(train(task, seed=0))
    return {part: after - before[part] for part, after in parts().items()}


def _largest_gap(updates: dict[str, Tensor], wanted: dict[str, Tensor]) -> float:
    gaps = [(updates[part] - wanted[part]).norm() / wanted[part].norm() for part in wanted]
    return torch.stack(gaps).max().item()
