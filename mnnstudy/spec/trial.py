"""From the settings that a user gave to a trial: all its effective settings, and its stages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from mnnstudy.errors import SettingError, UserError
from mnnstudy.spec.datasets import NAMED_DATASETS, DataInfo
from mnnstudy.spec.digest import digest
from mnnstudy.spec.document import read_text
from mnnstudy.spec.method import Method, Setting, Settings, TextOf
from mnnstudy.spec.registry import METHODS
from mnnstudy.spec.settings import (
    PER_STAGE,
    SETTINGS,
    SHARED,
    STAGE_NAMES,
    load_method,
    load_plugins,
)
from mnnstudy.spec.stages import KINDS, StageSpec

Recipes = dict[str, dict[str, Settings]]  # by the recipe, then by the method


@dataclass(frozen=True)
class Trial:
    """One point in the space of settings."""

    id: str
    settings: Settings  # as users see them: only those that this trial reads
    identity: Settings  # the same without shorthands, and with files by content, not by path
    defaulted: frozenset[str]  # those of the identity that have their default
    steps: tuple[tuple[StageSpec, ...], ...]  # a step's stages are the parents of the next's
    data: DataInfo

    @property
    def stages(self) -> tuple[StageSpec, ...]:
        return tuple(spec for step in self.steps for spec in step)


@dataclass
class Defaults:
    """The defaults and recipes of a study. Each stays what it was when the study first met it."""

    recipes: Recipes = field(default_factory=dict)
    values: dict[str, Settings] = field(default_factory=dict)  # by method, backbone and data

    def of(self, given: Settings, data: DataInfo) -> dict[str, Any]:
        first = {name: SHARED[name] for name in ("method", "backbone", "recipe")}
        chosen = self._pinned("", first, data, "") | given
        key, backbone, name = (str(chosen[each]) for each in first)
        method = load_method(key)
        own = {**SHARED, **method.settings}
        own |= {each: replace(own[each], default=value) for each, value in method.defaults.items()}
        values = self._pinned(f"{key} {backbone} {data.training}", own, data, backbone)
        recipe: dict[str, Any] = self.recipes.setdefault(name, {}).setdefault(
            key, method.recipes[name]
        )
        scaled = {each: round(recipe[each] * data.side) for each in recipe if "cutout" in each}
        return values | self.values[""] | recipe | scaled

    def _pinned(
        self, key: str, settings: Mapping[str, Setting], data: DataInfo, backbone: str
    ) -> Settings:
        pinned = self.values.setdefault(key, {})
        for name in (name for name in settings if name not in pinned):
            default = settings[name].default
            pinned[name] = default(data, backbone) if callable(default) else default
        return pinned


def resolve(
    given: Settings,
    describe: Callable[[str], DataInfo],
    defaults: Defaults | None = None,
    text_of: TextOf = read_text,
) -> Trial:
    """The trial that `given` stands for. `describe` looks up a data set, `text_of` a file."""
    if "dataset" not in given:
        names = ", ".join(NAMED_DATASETS)
        raise SettingError("dataset", f"not set. Give {names}, an image folder or an .npz file.")
    data = describe(str(given["dataset"]))
    usual = (defaults or Defaults()).of(given, data)
    # The user's value beats the recipe's, and one stage's beats all stages'.
    staged = {f"{s}.{name}": given[name] for name in PER_STAGE.keys() & given for s in STAGE_NAMES}
    values: dict[str, Any] = usual | staged | given
    method, used = METHODS[values["method"]], {"dataset", "method"}
    if method.complete:
        method.complete(values, given, data, text_of)

    def read(name: str) -> Any:
        used.add(name)
        return values[name]

    steps = tuple(step if isinstance(step, tuple) else (step,) for step in method.stages(read))
    effective = {name: values[name] for name in SETTINGS if name in used}
    _check(method, effective, given, data)

    files = [name for name, value in effective.items() if isinstance(value, tuple)]
    identity = effective | {"dataset": data.fingerprint} | {n: digest(values[n]) for n in files}
    shown = effective | _shorthands(effective, given) | {"recipe": values["recipe"]}
    shown |= {name: given[name] for name in files}
    shown = {name: shown[name] for name in SETTINGS if name in shown}
    defaulted = frozenset(name for name in effective if effective[name] == usual[name])
    return Trial(digest(identity), shown, identity, defaulted, steps, data)


def parse_spec(kind: str, fields: dict[str, Any]) -> StageSpec:
    """A stage's spec, from what its record holds."""
    if kind not in KINDS:
        load_plugins()
    if kind not in KINDS:
        raise UserError(
            f"No installed method has stages of the kind '{kind}'. Install its plug-in."
        )
    return _adapter(kind).validate_python(fields)


@cache
def _adapter(kind: str) -> TypeAdapter[StageSpec]:
    return TypeAdapter(KINDS[kind])


def _shorthands(effective: Settings, given: Settings) -> Settings:
    """`lr` and its like, where the user's value reaches a stage or all stages agree."""
    found: Settings = {}
    for name in PER_STAGE:
        staged = [f"{stage}.{name}" for stage in STAGE_NAMES if f"{stage}.{name}" in effective]
        if name in given:
            if any(each not in given for each in staged):
                found[name] = given[name]
        elif len({effective[each] for each in staged}) == 1:
            found[name] = effective[staged[0]]
    return found


def _check(method: Method, effective: dict[str, Any], given: Settings, data: DataInfo) -> None:
    for name, value in effective.items():
        if name.endswith(".cutout") and value >= data.side:
            problem = f"{value} pixels would hide a whole image. Use less than {data.side}."
            raise SettingError(name if name in given else "cutout", problem)
    if len(data.classes) < method.least_classes:
        problem = f"{effective['method']} needs at least {method.least_classes} classes."
        raise SettingError("method", problem)
    if method.check:
        method.check(effective, len(data.classes))
