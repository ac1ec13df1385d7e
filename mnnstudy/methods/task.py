"""What the stages of all methods have in common."""

from abc import abstractmethod
from dataclasses import dataclass

from torch import Tensor, nn

from mnnstudy.data.batches import Batches
from mnnstudy.methods.evaluation import Predictions
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import StageSpec
from mnnstudy.store.records import HierarchyRecord
from mnnstudy.training.engine import Engine
from mnnstudy.training.loop import Task

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Context:
    """All that a stage is given beside its spec."""

    engine: Engine
    seed: int
    data: DataInfo
    splits: dict[str, Batches]
    parents: tuple[Weights, ...]


class StageTask(Task):
    """A task whose network is scored and stored when it ends."""

    network: nn.Module

    def __init__(self, spec: StageSpec, context: Context) -> None:
        self.name = spec.name
        self.fit = spec.fit
        self.engine = context.engine
        self.data = context.data
        self.train = context.splits["train"]
        self.validation = context.splits["val"]

    def state(self) -> dict[str, Tensor]:
        return self.network.state_dict() | self.optimizer.state()

    @abstractmethod
    def predict(self, split: Batches) -> Predictions:
        """The network's answers as it stands."""

    def final_metrics(self) -> dict[str, float]:
        """What the stage reports at its end, beyond the scores of its predictions."""
        return {}

    def hierarchy(self) -> HierarchyRecord | None:
        return None
