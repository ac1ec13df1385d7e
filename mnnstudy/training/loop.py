"""The training loop of every stage."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator

import torch
from torch import Tensor

from mnnstudy.data.batches import Batches
from mnnstudy.spec.stages import Fit
from mnnstudy.training.engine import Engine
from mnnstudy.training.optimizers import SGD
from mnnstudy.training.schedules import SCHEDULES
from mnnstudy.training.seeds import generator


class DivergedError(Exception):
    """A loss is no longer a finite number."""


class Task(ABC):
    """What is particular to one stage."""

    name: str
    fit: Fit
    engine: Engine
    train: Batches
    optimizer: SGD

    @property
    def batch_size(self) -> int:
        return min(self.fit.batch_size, len(self.train))

    def order(self, random: torch.Generator) -> Tensor:
        """A row of image numbers for each step of an epoch. The odd few images sit it out."""
        steps = len(self.train) // self.batch_size
        shuffled = torch.randperm(len(self.train), generator=random)
        return shuffled[: steps * self.batch_size].view(steps, self.batch_size)

    @abstractmethod
    def begin_epoch(self, epoch: int) -> Hashable:
        """Get ready, and return every Python value that `step` reads and that may have changed.

        A captured step has such values baked in, so it is captured again when they change.
        """

    @abstractmethod
    def step(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Train on one batch; return its loss and the share of it that was classified correctly."""

    @abstractmethod
    def end_epoch(self, epoch: int) -> dict[str, float]:
        """The epoch's validation metrics."""

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """The very tensors that carry over from one epoch to the next. Nothing else may."""


class Stepper:
    """Feeds a task's step through tensors that stay in place, and sums what it returns."""

    def __init__(self, task: Task, images: Tensor, labels: Tensor) -> None:
        inputs = self._inputs = (images.clone(), labels.clone())
        totals = self._totals = images.new_zeros(2)

        def step() -> None:  # holds no reference to self, so that dropping self frees the graph
            totals.add_(torch.stack(task.step(*inputs)).detach())

        self._step = task.engine.repeatable(step)

    def __call__(self, images: Tensor, labels: Tensor) -> None:
        self._inputs[0].copy_(images)
        self._inputs[1].copy_(labels)
        self._step()

    def take_totals(self) -> list[float]:
        totals = self._totals.tolist()
        self._totals.zero_()
        return totals


def train(task: Task, seed: int, epochs_done: int = 0) -> Iterator[dict[str, float]]:
    """Train the stage, yielding each epoch's metrics."""
    fit = task.fit
    stepper: Stepper | None = None
    captured: Hashable = None
    for epoch in range(epochs_done, fit.epochs):
        random = generator(seed, task.name, epoch)
        order = task.order(random)
        if (baked_in := task.begin_epoch(epoch)) != captured:
            stepper, captured = None, baked_in
        for step, batch in enumerate(task.train.augmented(order, fit.augment, fit.cutout, random)):
            lr = fit.lr * SCHEDULES[fit.schedule]((epoch + (step + 0.5) / len(order)) / fit.epochs)
            task.optimizer.lr.fill_(lr)
            stepper = stepper or Stepper(task, *batch)
            stepper(*batch)
        assert stepper is not None
        loss, accuracy = (total / len(order) for total in stepper.take_totals())
        require_finite({"loss": loss})
        yield require_finite(
            {"loss": loss, "train_accuracy": accuracy, "lr": lr} | task.end_epoch(epoch)
        )


def require_finite(metrics: dict[str, float]) -> dict[str, float]:
    if not all(map(math.isfinite, metrics.values())):
        raise DivergedError
    return metrics
