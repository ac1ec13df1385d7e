"""Every setting: its one dotted name, its type and its default."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from mnnstudy.errors import suggestion
from mnnstudy.spec.backbones import BACKBONES
from mnnstudy.spec.datasets import NAMED_DATASETS
from mnnstudy.spec.document import Key, Tree, insert
from mnnstudy.spec.methods import METHODS

Value = bool | int | float | str | None
Settings = dict[str, Value]
T = TypeVar("T")


@dataclass(frozen=True)
class Number:
    """A whole or real number within bounds."""

    type: type[int] | type[float]
    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None
    optional: bool = False

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        bounds = Field(ge=self.ge, gt=self.gt, le=self.le, lt=self.lt, allow_inf_nan=False)
        bounded: Any = Annotated[self.type, bounds]
        return TypeAdapter(bounded)

    def parse(self, key: Key, raw: Tree) -> Any:
        if self.optional and (raw is None or _plain(raw) in ("none", "unset")):
            return None
        return _validate(self._adapter, key, raw) + 0  # adding 0 turns -0.0 into 0.0


class Toggle:
    _adapter = TypeAdapter(bool)

    def parse(self, key: Key, raw: Tree) -> bool:
        return _validate(self._adapter, key, raw)


@dataclass(frozen=True)
class Choice:
    """One of some words, in any letter case; with `or_path`, anything else is a path."""

    words: tuple[str, ...]
    or_path: bool = False

    def parse(self, key: Key, raw: Tree) -> str:
        if not isinstance(raw, str):
            raise key.error(f"expected one of: {', '.join(self.words)}.")
        for word in self.words:
            if _plain(word) == _plain(raw):
                return word
        hint = suggestion(raw, self.words)
        if not self.or_path:
            raise key.error(f"'{raw}' is not known. {hint}")
        path = (key.origin.folder / os.path.expanduser(raw)).resolve()  # noqa: PTH111
        if not path.exists():
            raise key.error(f"'{raw}' is no known name, and {path} does not exist. {hint}")
        return str(path)


@dataclass(frozen=True)
class Setting:
    kind: Number | Toggle | Choice
    default: Value = None  # None: it follows from the recipe, the data or other settings


STAGE_NAMES = ("root", "branches", "joint", "grow")

# Set for all stages (`lr`) or for one (`joint.lr`).
PER_STAGE = {
    "lr": Setting(Number(float, gt=0), 0.1),
    "schedule": Setting(Choice(("step", "linear")), "step"),
    "label_smoothing": Setting(Number(float, ge=0, lt=1), 0.0),
    "cutout": Setting(Number(int, ge=0), 0),
}

SETTINGS = {
    "dataset": Setting(Choice(tuple(NAMED_DATASETS), or_path=True)),
    "method": Setting(Choice(tuple(METHODS)), "mnn-ch"),
    "backbone": Setting(Choice(tuple(BACKBONES)), "vgg16"),
    "recipe": Setting(Choice(("standard", "fast", "paper")), "standard"),
    "K": Setting(Number(int, ge=1)),
    "gamma": Setting(Number(float, gt=0), 4.0),
    "lambda": Setting(Number(float, ge=0), 5e-3),
    "finetune_hierarchy": Setting(Toggle(), True),
    "center_loss": Setting(Toggle()),
    "branch_loss": Setting(Choice(("own", "averaged")), "own"),
    "branch_gradient": Setting(Choice(("full", "shared"))),
    "anchor": Setting(Number(float, ge=0, le=1), 0.02),
    "hierarchy_lr": Setting(Number(float, ge=0), 1e-3),
    "hierarchy": Setting(Choice(("kmeans", "random"), or_path=True), "kmeans"),
    "temperature": Setting(Number(float, gt=0), 1.0),
    "overlap": Setting(Number(float, ge=1, optional=True)),
    "dispatch": Setting(Choice(("sparse", "dense")), "sparse"),
    "members": Setting(Number(int, ge=2, le=100)),
    "sampling": Setting(Choice(("bootstrap", "full")), "bootstrap"),
    "consistency": Setting(Number(float, ge=0), 20.0),
    "beta": Setting(Number(float, gt=0, optional=True)),
    "increments": Setting(Number(int, ge=1, le=100)),
    "retrain_routers": Setting(Toggle(), True),
    "join_threshold": Setting(Number(float, gt=0, lt=1), 0.55),
    "parts": Setting(Number(int, ge=2, le=32)),
    "group_weight": Setting(Number(float, ge=0), 0.01),
    "entropy_weight": Setting(Number(float, ge=0), 0.05),
    "mimic_weight": Setting(Number(float, ge=0), 0.01),
    "max_groups": Setting(Number(int, ge=2)),
    "top_classes": Setting(Number(int, ge=2)),
    "coarse_weight": Setting(Number(float, ge=0, le=1), 0.9),
    "top_n": Setting(Number(int, ge=1), 2),
    "expert_classes": Setting(Number(int, ge=2), 2),
    "own_share": Setting(Number(float, gt=0, le=1), 1.0),
    "correction": Setting(Choice(("neighbours", "holders", "all")), "neighbours"),
    "teacher": Setting(Choice(tuple(BACKBONES)), "resnet18"),
    "distill_temperature": Setting(Number(float, gt=0), 5.0),
    "distill_weight": Setting(Number(float, ge=0, le=1), 0.8),
    "trees": Setting(Number(int, ge=1, le=10_000), 500),
    "augment": Setting(Choice(("crop-flip", "crop", "none"))),
    "batch_size": Setting(Number(int, ge=2), 128),
    "momentum": Setting(Number(float, ge=0, lt=1), 0.9),
    "weight_decay": Setting(Number(float, ge=0), 5e-4),
    **PER_STAGE,
    "root.epochs": Setting(Number(int, ge=1, le=100_000)),
    "branches.epochs": Setting(Number(int, ge=0, le=100_000)),
    "joint.epochs": Setting(Number(int, ge=0, le=100_000)),
    "grow.epochs": Setting(Number(int, ge=1, le=100_000)),
    **{f"{stage}.{name}": PER_STAGE[name] for stage in STAGE_NAMES for name in PER_STAGE},
}

_SPELLINGS = {name.lower(): name for name in SETTINGS} | {
    "γ": "gamma",
    "λ": "lambda",
    "centre_loss": "center_loss",
}


def by_setting(mapping: dict[Key, Tree]) -> dict[Key, Tree]:
    """The mapping under the settings' own names: `joint: {epochs: 2}` becomes `joint.epochs: 2`."""
    named: dict[Key, Tree] = {}
    for key, value in _dotted(mapping):
        name = _SPELLINGS.get(key.lower().replace("-", "_"))
        if key == "epochs":
            raise key.error("each stage has its own: root.epochs, joint.epochs and so on.")
        if name is None:
            raise key.error(f"no such setting. {suggestion(key, SETTINGS)}")
        insert(named, Key(name, key.origin), value)
    return named


def parse_value(key: Key, raw: Tree) -> Value:
    return SETTINGS[key].kind.parse(key, raw)


def parse_settings(mapping: dict[Key, Tree]) -> Settings:
    return {key: parse_value(key, raw) for key, raw in by_setting(mapping).items()}


def show(value: object, digits: int = 6) -> str:
    """A value as a study file would spell it."""
    if value is None:
        return "unset"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def describe_changes(changes: Settings, digits: int = 6) -> str:
    """A label such as `K=5 gamma=2`. Of a path it keeps the last two parts."""
    texts = ("/".join(show(value, digits).split("/")[-2:]) for value in changes.values())
    return " ".join(f"{name}={text}" for name, text in zip(changes, texts, strict=True))


def _dotted(mapping: dict[Key, Tree]) -> Iterator[tuple[Key, Tree]]:
    for key, value in mapping.items():
        if key.lower() in STAGE_NAMES and isinstance(value, dict):
            yield from ((Key(f"{key}.{name}", name.origin), raw) for name, raw in value.items())
        else:
            yield key, value


def _plain(raw: Tree) -> str:
    return re.sub(r"[-_ ]", "", str(raw).lower())


def _validate(adapter: TypeAdapter[T], key: Key, raw: Tree) -> T:
    if not isinstance(raw, str):
        several = " To try several, list them under sensitivity or grid." if raw else ""
        raise key.error(f"expected one value.{several}")
    try:
        return adapter.validate_python(raw)
    except ValidationError as error:
        rule = error.errors()[0]["msg"].split(",")[0].removeprefix("Input ")
        raise key.error(f"'{raw}' {rule}.") from None
