"""What each stage is told. It sees nothing else of the settings, and its key hashes this."""

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from pydantic import TypeAdapter

from mnnstudy.spec.groups import Group


@dataclass(frozen=True)
class Fit:
    """What the training loop needs."""

    epochs: int
    lr: float
    schedule: str
    label_smoothing: float
    cutout: int
    augment: str
    batch_size: int
    momentum: float
    weight_decay: float


NO_FIT = Fit(0, 0.0, "step", 0.0, 0, "none", 2, 0.0, 0.0)


@dataclass(frozen=True)
class StageSpec:
    kind: ClassVar[str]  # one lower-case word
    backbone: str
    fit: Fit

    @property
    def name(self) -> str:
        """The kind, with a number where a run has several stages of it."""
        return f"{self.kind}{getattr(self, 'number', '')}"

    @property
    def dispatches(self) -> bool:
        """Whether a step sends each branch only some of its batch."""
        return False


@dataclass(frozen=True)
class RootSpec(StageSpec):
    kind = "root"
    center_weight: float
    holds_out: bool = False  # a part of the training split, for a later stage to find confusions on


@dataclass(frozen=True)
class HierarchySpec:
    K: int
    gamma: float
    temperature: float = 1.0
    overlap: float | None = None  # if set, the temperature is fitted to it
    shuffled: bool = False
    groups: tuple[Group, ...] = ()  # if given, they replace k-means

    @property
    def threshold(self) -> float:
        """The paper's u."""
        return 1 / (self.gamma * self.K)


@dataclass(frozen=True)
class Finetuning:
    """The two forces on the superclass prototypes."""

    lr: float
    anchor: float


@dataclass(frozen=True)
class BranchesSpec(StageSpec):
    kind = "branches"
    hierarchy: HierarchySpec


@dataclass(frozen=True)
class JointSpec(StageSpec):
    kind = "joint"
    hierarchy: HierarchySpec
    center_weight: float
    finetuning: Finetuning | None
    branch_loss: str
    full_gradient: bool
    dense: bool

    @property
    def dispatches(self) -> bool:
        return not self.dense


@dataclass(frozen=True)
class MemberSpec(StageSpec):
    kind = "member"
    number: int
    bootstrap: bool


@dataclass(frozen=True)
class EnsembleSpec(StageSpec):
    kind = "ensemble"
    members: int


@dataclass(frozen=True)
class FineSpec(StageSpec):
    """HD-CNN's hierarchy and branches."""

    kind = "fine"
    K: int
    gamma: float
    beta: float | None


@dataclass(frozen=True)
class FinetuneSpec(FineSpec):
    """HD-CNN's fine-tuning of everything."""

    kind = "tune"
    consistency: float


@dataclass(frozen=True)
class ClustersSpec(StageSpec):
    """HCVI's hierarchy and branches."""

    kind = "clusters"
    max_groups: int


@dataclass(frozen=True)
class GrowthSpec(StageSpec):
    number: int  # from 1
    increments: int


@dataclass(frozen=True)
class SplitSpec(GrowthSpec):
    """One of Error-Driven's increments."""

    kind = "split"
    retrain_routers: bool


@dataclass(frozen=True)
class AttachSpec(GrowthSpec):
    """One of Tree-CNN's increments."""

    kind = "attach"
    threshold: float


@dataclass(frozen=True)
class SefSpec(StageSpec):
    kind = "sef"
    parts: int
    group_weight: float
    entropy_weight: float
    mimic_weight: float


@dataclass(frozen=True)
class LevelsSpec(StageSpec):
    """VT-CNN's network, with a head for each level of its tree."""

    kind = "levels"
    top_classes: int
    coarse_weight: float


@dataclass(frozen=True)
class ExpertsSpec(StageSpec):
    """SMNN's experts. With no epochs, it takes its parent's and changes only how they vote."""

    kind = "experts"
    classes: int  # of each expert
    own_share: float  # of an expert's training images, those of its own classes
    top_n: int = 2
    correction: str = "neighbours"

    @property
    def name(self) -> str:
        return self.kind if self.fit.epochs else "vote"


@dataclass(frozen=True)
class StudentSpec(StageSpec):
    kind = "student"
    teacher: str  # its backbone
    temperature: float
    weight: float


@dataclass(frozen=True)
class ForestSpec(StageSpec):
    kind = "forest"
    trees: int


_KINDS = (
    *(
        RootSpec,
        BranchesSpec,
        JointSpec,
        MemberSpec,
        EnsembleSpec,
        FineSpec,
        FinetuneSpec,
        ClustersSpec,
    ),
    *(SplitSpec, AttachSpec, SefSpec, LevelsSpec, ExpertsSpec, StudentSpec, ForestSpec),
)


def parse_spec(name: str, fields: dict[str, Any]) -> StageSpec:
    """A stage's spec, from its name and from what its record holds."""
    kinds = {each.kind: each for each in _KINDS} | {"vote": ExpertsSpec}
    return _adapter(kinds[name.rstrip("0123456789")]).validate_python(fields)


@cache
def _adapter(kind: type[StageSpec]) -> TypeAdapter[StageSpec]:
    return TypeAdapter(kind)
