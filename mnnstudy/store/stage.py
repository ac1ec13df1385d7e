"""A stage: a piece of training that runs can share, named by all that decides its outcome."""

from dataclasses import dataclass, replace
from functools import cached_property

from mnnstudy.spec.code import code_version, stage_modules
from mnnstudy.spec.digest import digest
from mnnstudy.spec.stages import NO_FIT, ScoreSpec, StageSpec
from mnnstudy.spec.trial import Trial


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
    training: str  # that of the part of the data that decides the stage
    precision: str
    capacity_dispatch: bool  # false wherever it would make no difference
    code: str

    @cached_property
    def key(self) -> str:
        return f"{self.spec.name}-{digest(replace(self, data=''))}"


def stage_name(key: str) -> str:
    return key.partition("-")[0]


def stages_of(trial: Trial, seed: int, numerics: Numerics) -> tuple[Stage, ...]:
    """The stages of one run, each after its parents."""
    stages: list[Stage] = []
    parents: tuple[str, ...] = ()
    data = (trial.data.fingerprint, trial.data.training)
    for step in trial.steps:
        for spec in step:
            is_padded = numerics.capacity_dispatch and spec.dispatches
            code = code_version(stage_modules(spec))
            stages.append(Stage(spec, parents, seed, *data, numerics.precision, is_padded, code))
        parents = tuple(stage.key for stage in stages[-len(step) :])
    return tuple(stages)


def scoring_stage(trained: str, last: Stage) -> Stage:
    """It scores the weights of the stage with that key on the test split of a run's last stage."""
    spec = ScoreSpec(last.spec.backbone, NO_FIT)
    code = code_version(stage_modules(spec))
    return replace(last, spec=spec, parents=(trained,), training=last.data, code=code)
