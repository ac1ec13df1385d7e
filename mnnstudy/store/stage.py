"""A stage: a piece of training that runs can share, named by all that decides its outcome."""

from dataclasses import dataclass
from functools import cache, cached_property

from mnnstudy.spec.digest import digest
from mnnstudy.spec.stages import StageSpec
from mnnstudy.spec.trial import Trial
from mnnstudy.store.source import source_version

_TRAINING_CODE = (
    "methods/*.py",
    "training/*.py",
    "models/*.py",
    "data/*.py",
    "spec/backbones.py",
    "spec/stages.py",
)


@dataclass(frozen=True)
class Numerics:
    """What the hardware decides of the function that is trained. A study keeps its first."""

    precision: str = "fp32"
    # A GPU's graph needs fixed shapes, so each branch gets a set number of samples. Those that
    # fill its spare room are masked in the loss, but count in its BatchNorm.
    capacity_dispatch: bool = False


@dataclass(frozen=True)
class Stage:
    spec: StageSpec
    parents: tuple[str, ...]  # their keys
    seed: int
    data: str  # the fingerprint
    precision: str
    capacity_dispatch: bool  # false wherever it would make no difference
    code: str

    @cached_property
    def key(self) -> str:
        return f"{self.spec.name}-{digest(self)}"


def stage_name(key: str) -> str:
    return key.partition("-")[0]


def stages_of(trial: Trial, seed: int, numerics: Numerics) -> tuple[Stage, ...]:
    """The stages of one run, each after its parents."""
    stages: list[Stage] = []
    parents: tuple[str, ...] = ()
    for step in trial.steps:
        for spec in step:
            is_padded = numerics.capacity_dispatch and spec.dispatches
            inputs = (seed, trial.data.fingerprint, numerics.precision, is_padded, code_version())
            stages.append(Stage(spec, parents, *inputs))
        parents = tuple(stage.key for stage in stages[-len(step) :])
    return tuple(stages)


@cache
def code_version() -> str:
    """A hash of the training code's source, so that an edited trainer gets no stale weights."""
    return source_version(*_TRAINING_CODE)
