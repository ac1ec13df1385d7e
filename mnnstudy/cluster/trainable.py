"""The worker: a Tune trainable that trains one stage after another."""

import os
import time
import traceback
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from ray import tune

from mnnstudy.cluster.allocation import Allocation
from mnnstudy.cluster.node_check import Needs, faults
from mnnstudy.cluster.queue import Failure
from mnnstudy.errors import UnreachableError
from mnnstudy.isolation import own_process
from mnnstudy.process import rare_collections
from mnnstudy.store.folder import DISK_FULL
from mnnstudy.store.records import Epoch
from mnnstudy.store.stage import Stage
from mnnstudy.store.store import Store
from mnnstudy.text import without_secrets

_REPORT_SECONDS = 0.5  # quicker epochs are reported together

Note = Callable[[str], None]


def train_stage(stage: Stage, store: Store, allocation: Allocation, note: Note) -> Generator[Epoch]:
    # Imported in the first step, so that the driver needs no torch and a worker starts at once.
    with rare_collections():
        import torch

        from mnnstudy.runtime.engines import training_engine
        from mnnstudy.runtime.execute import execute

    own_process()
    torch.set_num_threads(allocation.threads)
    engine = training_engine(allocation.gpus > 0, stage.precision, note, allocation.gpu_mode)
    try:
        yield from execute(stage, store, engine)
    finally:
        torch.cuda.empty_cache()  # other workers may share the GPU


@dataclass(frozen=True, repr=False)
class Setup:
    """What is the same for all of a study's stages."""

    store: Store
    allocation: Allocation
    report_every_epoch: bool = False  # so that a pruner can stop the stage without delay
    needs: Needs | None = None  # on a cluster, whose nodes may have joined since it was checked
    train: Callable[[Stage, Store, Allocation, Note], Generator[Epoch]] = train_stage


@dataclass(frozen=True, repr=False)
class Job:
    stage: Stage
    setup: Setup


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
        allocation = config["job"].setup.allocation
        return tune.PlacementGroupFactory([{"CPU": allocation.cpus, "GPU": allocation.gpus}])

    def setup(self, config: dict[str, Any]) -> None:
        self._faults: list[str] | None = None
        self._begin(config["job"])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self._begin(new_config["job"])
        return True

    def _begin(self, job: Job) -> None:
        self._setup = setup = job.setup
        self._notes: list[str] = []
        self._epochs = setup.train(job.stage, setup.store, setup.allocation, self._notes.append)

    def step(self) -> dict[str, Any]:
        if self._faults is None:
            self._faults = faults(self._setup.needs) if self._setup.needs else []
        if self._faults:
            time.sleep(_REPORT_SECONDS)
            return {"faults": " ".join(self._faults)}
        started = time.monotonic()
        epochs = []
        try:
            for epoch in self._epochs:
                epochs.append(epoch.model_dump())
                if self._setup.report_every_epoch or time.monotonic() - started > _REPORT_SECONDS:
                    return {"epochs": epochs, "notes": self._notes, "published": False}
        except Exception as error:
            # Raising makes Tune replace this worker, whose CUDA context may be broken.
            raise StageError(failure_of(error)) from None
        return {"epochs": epochs, "notes": self._notes, "published": True}

    def cleanup(self) -> None:
        self._epochs.close()


def failure_of(error: Exception) -> Failure:
    text = without_secrets(str(error))
    details = without_secrets("".join(traceback.format_exception(error)))
    if isinstance(error, UnreachableError):  # the next try may find the store again
        return Failure("lost", text, details)
    # torch and safetensors report these in their own exception types, so the text decides.
    if any(os.strerror(code) in text for code in DISK_FULL):
        return Failure("disk", "the disk is full", details)
    if isinstance(error, MemoryError) or "out of memory" in text or "allocate memory" in text:
        return Failure("memory", "out of memory", details)
    return Failure("error", f"{type(error).__name__}: {text}".splitlines()[0], details)
