"""Every setting: its one dotted name, its type and its default."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mnnstudy.spec.backbones import BACKBONES
from mnnstudy.spec.datasets import NAMED_DATASETS
from mnnstudy.spec.document import Key, Tree, as_list, insert
from mnnstudy.spec.kinds import Choice, Kind, Number, Toggle
from mnnstudy.spec.methods import METHODS
from mnnstudy.spec.spelling import plain, unknown

Value = bool | int | float | str | None
Settings = dict[str, Value]


@dataclass(frozen=True)
class Setting:
    kind: Kind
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

_SPELLINGS = {plain(name): name for name in SETTINGS} | {
    "γ": "gamma",
    "λ": "lambda",
    "centreloss": "center_loss",
}
# Two whole numbers with only a comma between them.
_DECIMAL_COMMA = r"(?<![\w.+-])\d+,(\d+)(?![\w.])"


def setting_name(word: str) -> str | None:
    return _SPELLINGS.get(plain(word))


def by_setting(mapping: dict[Key, Tree]) -> dict[Key, Tree]:
    """The mapping under the settings' own names: `joint: {epochs: 2}` becomes `joint.epochs: 2`."""
    named: dict[Key, Tree] = {}
    for key, value in _dotted(mapping):
        if plain(key) == "epochs":
            raise key.error("each stage has its own: root.epochs, joint.epochs and so on.")
        if plain(key) in ("seed", "seeds"):
            raise key.error("a study has seeds beside base, and `train` takes one, as in seed=1.")
        if not (name := setting_name(key)):
            raise unknown(key, "setting", SETTINGS)
        insert(named, Key(name, key.origin), value)
    return named


def parse_value(key: Key, raw: Tree) -> Value:
    return SETTINGS[key].kind.parse(key, raw)


def parse_values(key: Key, raw: Tree) -> tuple[Value, ...]:
    """A list's distinct values. One value is a list of one."""
    kind, written = SETTINGS[key].kind, key.origin.written
    if isinstance(kind, Number) and kind.type is float and written.startswith("["):
        for pair in re.finditer(_DECIMAL_COMMA, written):
            if ", " in written or re.match(r"0\d", pair[1]):
                one, two = pair[0].replace(",", "."), pair[0].replace(",", ", ")
                raise key.error(f"'{pair[0]}' may be one number or two. Write {one} or {two}.")
    return tuple(dict.fromkeys(parse_value(key, value) for value in as_list(raw)))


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
