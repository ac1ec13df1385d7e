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
class Stage:
    spec: StageSpec
    parents: tuple[str, ...]  # their keys
    seed: int
    data: str  # the fingerprint
    precision: str
    code: str

    @cached_property
    def key(self) -> str:
        return f"{self.spec.name}-{digest(self)}"


def stage_name(key: str) -> str:
    return key.partition("-")[0]


def stages_of(trial: Trial, seed: int, precision: str) -> tuple[Stage, ...]:
    """The stages of one run, each after its parents."""
    stages: list[Stage] = []
    parents: tuple[str, ...] = ()
    for step in trial.steps:
        rest = (seed, trial.data.fingerprint, precision, code_version())
        stages += [Stage(spec, parents, *rest) for spec in step]
        parents = tuple(stage.key for stage in stages[-len(step) :])
    return tuple(stages)


@cache
def code_version() -> str:
    """A hash of the training code's source, so that an edited trainer gets no stale weights."""
    return source_version(*_TRAINING_CODE)
