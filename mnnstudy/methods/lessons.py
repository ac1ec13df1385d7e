"""A stage in which several networks each learn their own classes, one after another in each epoch.

Axes: B sample, N class.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mnnstudy.methods.evaluation import batch_accuracy
from mnnstudy.methods.task import StageTask
from mnnstudy.models.routing import only
from mnnstudy.spec.digest import digest
from mnnstudy.training.optimizers import SGD


@dataclass(frozen=True)
class Lesson:
    pupil: nn.Module
    classes: Sequence[int]  # whose images it learns from
    outputs: Sequence[int]  # among which it answers
    targets: Sequence[int] = ()  # for each of `classes`, the right output; by default its own
    own_share: float = 1.0  # of each epoch's images; the rest are of the other classes


class LessonsTask(StageTask):
    left_out: Tensor | None = None  # marks the training images that no network learns from

    def teach(self, lessons: Sequence[Lesson], trunk: nn.Module | None = None) -> None:
        """Call it once, as the task is built. `trunk` is frozen, and comes before every pupil."""
        self._lessons = [lesson for lesson in lessons if len(lesson.outputs) > 1]
        self._trunk = trunk or nn.Identity()
        self._optimizers = [
            SGD(self.engine.place(each.pupil).parameters(), self.fit) for each in self._lessons
        ]
        classes, device = len(self.data.classes), self.engine.device
        self._outputs_N = torch.zeros(classes, device=device)
        self._targets_N = torch.zeros(classes, dtype=torch.long, device=device)

    def state(self) -> dict[str, Tensor]:
        # The lessons follow from what the parent predicts, which another device may see otherwise.
        # A checkpoint of other lessons then has other names, and is not taken up.
        plan = digest([(each.classes, each.outputs, each.targets) for each in self._lessons])
        return {
            f"{plan}.{place}.{name}": tensor
            for place, (lesson, optimizer) in enumerate(
                zip(self._lessons, self._optimizers, strict=True)
            )
            for name, tensor in (lesson.pupil.state_dict() | optimizer.state()).items()
        }

    def passes(self, random: torch.Generator) -> list[Tensor]:
        return [self.batched(self._images(lesson, random), random) for lesson in self._lessons]

    def begin_epoch(self, epoch: int) -> None:
        self._trunk.eval()

    def begin_pass(self, place: int) -> None:
        lesson, self.optimizer = self._lessons[place], self._optimizers[place]
        self._pupil = lesson.pupil.train()
        targets = list(range(len(self.data.classes)))
        for label, target in zip(lesson.classes, lesson.targets, strict=False):
            targets[label] = target
        self._targets_N.copy_(torch.tensor(targets))
        self._outputs_N.zero_()[list(lesson.outputs)] = 1

    def step(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        with self.engine.autocast():
            with torch.no_grad():
                maps = self._trunk(images)
            logits_BN = only(self._pupil(maps).float(), self._outputs_N)
        targets_B = self._targets_N[labels]
        loss = cross_entropy(
            logits_BN.log_softmax(dim=1), targets_B, self._outputs_N, self.fit.label_smoothing
        )
        self.engine.backward(loss)
        self.optimizer.step()
        return loss, batch_accuracy(logits_BN, targets_B)

    def _images(self, lesson: Lesson, random: torch.Generator) -> Tensor:
        is_own = torch.isin(self.train.labels.cpu(), torch.tensor(lesson.classes))
        is_used = True if self.left_out is None else ~self.left_out
        own, others = (is_own & is_used).nonzero()[:, 0], (~is_own & is_used).nonzero()[:, 0]
        count = round(len(own) * (1 - lesson.own_share) / lesson.own_share)
        if not count:
            return own
        return torch.cat([own, others[torch.randperm(len(others), generator=random)[:count]]])


def cross_entropy(log_BN: Tensor, targets_B: Tensor, outputs_N: Tensor, smoothing: float) -> Tensor:
    """Of log-probabilities, with the smoothing spread over the outputs in use alone."""
    right = log_BN.gather(1, targets_B[:, None]).mean()
    spread = (log_BN * outputs_N).sum(dim=1).mean() / outputs_N.sum()
    return -((1 - smoothing) * right + smoothing * spread)


def members_of(affiliation_NK: Tensor) -> list[list[int]]:
    return [column.nonzero()[:, 0].tolist() for column in affiliation_NK.T]
