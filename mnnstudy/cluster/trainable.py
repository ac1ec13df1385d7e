"""The worker: a Tune trainable that trains one stage after another."""

import os
import time
import traceback
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from ray import tune

from mnnstudy.cluster.allocation import Allocation
from mnnstudy.cluster.board import Failure
from mnnstudy.store.files import DISK_FULL
from mnnstudy.store.records import Epoch
from mnnstudy.store.stage import Stage
from mnnstudy.store.store import Store

_REPORT_SECONDS = 0.5  # quicker epochs are reported together


@dataclass(frozen=True, repr=False)
class Job:
    stage: Stage
    store: Store
    allocation: Allocation
    report_every_epoch: bool  # so that a pruner can stop the stage without delay


class StageError(Exception):
    """Carries a failure to the driver, which need not import torch to read it."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure


class StageTrainable(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory | None:
        if "job" not in config:  # Tune also asks before there is any
            return None
        allocation = config["job"].allocation
        return tune.PlacementGroupFactory([{"CPU": allocation.cpus, "GPU": allocation.gpus}])

    def setup(self, config: dict[str, Any]) -> None:
        self._job: Job = config["job"]
        self._epochs = _train(self._job)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        started = time.monotonic()
        epochs = []
        try:
            for epoch in self._epochs:
                epochs.append(epoch.model_dump())
                if self._job.report_every_epoch or time.monotonic() - started > _REPORT_SECONDS:
                    return {"epochs": epochs, "published": False}
        except Exception as error:
            # Raising makes Tune replace this worker, whose CUDA context may be broken.
            raise StageError(failure_of(error)) from None
        return {"epochs": epochs, "published": True}

    def cleanup(self) -> None:
        self._epochs.close()


def _train(job: Job) -> Generator[Epoch]:
    # Imported in the first step, so that the driver needs no torch and a worker starts at once.
    import torch

    from mnnstudy.methods.execute import execute
    from mnnstudy.training.engine import engine_for

    torch.set_num_threads(job.allocation.threads)
    try:
        yield from execute(
            job.stage, job.store, engine_for(job.allocation.gpus > 0, job.stage.precision)
        )
    finally:
        torch.cuda.empty_cache()  # other workers may share the GPU


def failure_of(error: Exception) -> Failure:
    text = str(error)
    details = "".join(traceback.format_exception(error))
    # torch and safetensors report these in their own exception types, so the text decides.
    if any(os.strerror(code) in text for code in DISK_FULL):
        return Failure("disk", "the disk is full", details)
    if isinstance(error, MemoryError) or "out of memory" in text or "allocate memory" in text:
        return Failure("memory", "out of memory", details)
    return Failure("error", f"{type(error).__name__}: {text}".splitlines()[0], details)
