"""What each stage is told, and which stages a method has.

A stage sees its spec and nothing else of the settings, and its key hashes that spec. A run's
effective settings are whichever ones the functions here read while they build its specs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from mnnstudy.spec.groups import Group

Read = Callable[[str], Any]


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
class RootSpec:
    name: ClassVar[str] = "root"
    backbone: str
    fit: Fit
    center_weight: float


@dataclass(frozen=True)
class BranchesSpec:
    name: ClassVar[str] = "branches"
    backbone: str
    fit: Fit
    hierarchy: HierarchySpec


@dataclass(frozen=True)
class JointSpec:
    name: ClassVar[str] = "joint"
    backbone: str
    fit: Fit
    hierarchy: HierarchySpec
    center_weight: float
    finetuning: Finetuning | None
    branch_loss: str
    full_gradient: bool
    dense: bool


StageSpec = RootSpec | BranchesSpec | JointSpec


def _flat(read: Read) -> list[StageSpec]:
    center_weight = read("lambda") if read("center_loss") else 0.0
    return [RootSpec(read("backbone"), _fit(read, "root"), center_weight)]


def _mnn_ch(read: Read) -> list[StageSpec]:
    stages: list[StageSpec] = [RootSpec(read("backbone"), _fit(read, "root"), read("lambda"))]
    # With both later stages skipped, a branch stage of no epochs still builds the hierarchy.
    if read("branches.epochs") or not read("joint.epochs"):
        stages.append(BranchesSpec(read("backbone"), _fit(read, "branches"), _hierarchy(read)))
    if read("joint.epochs"):
        stages.append(_joint(read))
    return stages


METHODS = {"mnn-ch": _mnn_ch, "flat": _flat}


def _joint(read: Read) -> JointSpec:
    learned = read("hierarchy") == "kmeans" and read("finetune_hierarchy")
    return JointSpec(
        backbone=read("backbone"),
        fit=_fit(read, "joint"),
        hierarchy=_hierarchy(read),
        center_weight=read("lambda") if read("lambda") and read("center_loss") else 0.0,
        finetuning=Finetuning(read("hierarchy_lr"), read("anchor")) if learned else None,
        branch_loss=read("branch_loss"),
        full_gradient=read("branch_loss") == "own" and read("branch_gradient") == "full",
        dense=read("dispatch") == "dense",
    )


def _fit(read: Read, stage: str) -> Fit:
    return Fit(
        epochs=read(f"{stage}.epochs"),
        lr=read(f"{stage}.lr"),
        schedule=read(f"{stage}.schedule"),
        label_smoothing=read(f"{stage}.label_smoothing"),
        cutout=read(f"{stage}.cutout"),
        augment=read("augment"),
        batch_size=read("batch_size"),
        momentum=read("momentum"),
        weight_decay=read("weight_decay"),
    )


def _hierarchy(read: Read) -> HierarchySpec:
    source = read("hierarchy")
    if isinstance(source, tuple):
        return HierarchySpec(read("K"), read("gamma"), groups=source)
    overlap = read("overlap")
    temperature = 1.0 if overlap else read("temperature")
    return HierarchySpec(read("K"), read("gamma"), temperature, overlap, source == "random")
