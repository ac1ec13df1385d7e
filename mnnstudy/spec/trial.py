"""From the settings that a user gave to a trial: all its effective settings, and its stages."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mnnstudy.errors import SettingError
from mnnstudy.spec.datasets import NAMED_DATASETS, DataInfo
from mnnstudy.spec.digest import digest
from mnnstudy.spec.document import read_text
from mnnstudy.spec.groups import read_groups
from mnnstudy.spec.methods import METHODS
from mnnstudy.spec.recipes import RECIPES, Recipes
from mnnstudy.spec.settings import PER_STAGE, SETTINGS, STAGE_NAMES, Settings, show
from mnnstudy.spec.stages import StageSpec


@dataclass(frozen=True)
class Trial:
    """One point in the space of settings."""

    settings: Settings  # as users see them: only those that this trial reads
    identity: Settings  # the same without shorthands, and with files by content, not by path
    steps: tuple[tuple[StageSpec, ...], ...]  # a step's stages are the parents of the next's
    data: DataInfo

    @property
    def stages(self) -> tuple[StageSpec, ...]:
        return tuple(spec for step in self.steps for spec in step)

    @property
    def id(self) -> str:
        return digest(self.identity)


def resolve(
    given: Settings,
    describe: Callable[[str], DataInfo],
    recipes: Recipes = RECIPES,
    text_of: Callable[[Path], str] = read_text,
) -> Trial:
    """The trial that `given` stands for. `describe` looks up a data set, `text_of` a file."""
    if "dataset" not in given:
        names = ", ".join(NAMED_DATASETS)
        raise SettingError("dataset", f"not set. Give {names}, an image folder or an .npz file.")
    data = describe(str(given["dataset"]))
    values = _complete(given, data, recipes, text_of)
    used = {"dataset", "method"}

    def read(name: str) -> Any:
        used.add(name)
        return values[name]

    built = METHODS[values["method"]](read)
    steps = tuple(step if isinstance(step, tuple) else (step,) for step in built)
    effective = {name: values[name] for name in SETTINGS if name in used}
    _check(effective, given, data)

    identity = effective | {"dataset": data.fingerprint}
    shown = effective | _shorthands(effective, given) | {"recipe": values["recipe"]}
    if isinstance(effective.get("hierarchy"), tuple):
        identity["hierarchy"] = digest(effective["hierarchy"])
        shown["hierarchy"] = given["hierarchy"]
    return Trial({name: shown[name] for name in SETTINGS if name in shown}, identity, steps, data)


def _complete(
    given: Settings, data: DataInfo, recipes: Recipes, text_of: Callable[[Path], str]
) -> dict[str, Any]:
    """Every setting's value. The user's beats the recipe's, and one stage's beats all stages'."""
    values: dict[str, Any] = {name: setting.default for name, setting in SETTINGS.items()} | given
    recipe: dict[str, Any] = recipes[values["recipe"]][values["method"]]
    classes = len(data.classes)
    values |= {
        "K": round(classes**0.5),
        "members": max(2, round(classes**0.5)),
        "increments": min(10, classes - 1),
        "parts": 2 + (classes > 10) + (classes > 101) + (classes > 200),  # as the paper has them
        "max_groups": min(classes - 1, math.ceil(2 * classes**0.5)),
        "top_classes": min(5, classes),
        "center_loss": values["method"] == "mnn-ch",
        "branch_gradient": "shared" if values["backbone"] == "vgg16" else "full",
        # Grey images are mostly digits and letters, which a mirror changes.
        "augment": "none" if data.side == 1 else "crop-flip" if data.shape[2] == 3 else "crop",
    }
    for name, value in recipe.items():
        values[name] = round(value * data.side) if name.endswith(".cutout") else value
    for name in PER_STAGE.keys() & given.keys():
        values |= {f"{stage}.{name}": given[name] for stage in STAGE_NAMES}
    values |= given

    if values["method"] == "mnn-ch" and values["hierarchy"] not in ("kmeans", "random"):
        if not data.classes[0]:
            problem = "this data's class names come with its download. Train on it once first."
            raise SettingError("hierarchy", problem)
        values["hierarchy"] = read_groups(Path(values["hierarchy"]), data.classes, text_of)
        values["K"] = given.get("K", len(values["hierarchy"]))
    if values["overlap"] and "overlap" not in given:
        # The recipe's overlap gives way wherever it would override the user or be out of reach.
        fits = values["K"] > 1 and values["gamma"] > 1 and "temperature" not in given
        values["overlap"] = min(values["overlap"], values["K"] - 1.0) if fits else None
    return values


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


def _check_counts(effective: dict[str, Any], classes: int) -> None:
    """The settings that count classes, or groups of them."""
    if effective["method"] in ("hcvi", "smnn") and classes < 3:
        raise SettingError("method", f"{effective['method']} needs at least three classes.")
    limits = dict.fromkeys(("top_classes", "top_n", "expert_classes"), classes)
    limits |= dict.fromkeys(("increments", "max_groups"), classes - 1)
    limits |= {} if isinstance(effective.get("hierarchy"), tuple) else {"K": classes}
    for name, limit in limits.items():
        if effective.get(name, 0) > limit:
            problem = f"{effective[name]} is more than the {classes} classes allow."
            raise SettingError(name, f"{problem} Use at most {limit}.")


def _check(effective: dict[str, Any], given: Settings, data: DataInfo) -> None:
    for name, value in effective.items():
        if name.endswith(".cutout") and value >= data.side:
            problem = f"{value} pixels would hide a whole image. Use less than {data.side}."
            raise SettingError(name if name in given else "cutout", problem)
    _check_counts(effective, len(data.classes))
    if "hierarchy" not in effective:
        return
    K, gamma, overlap = effective["K"], effective["gamma"], effective.get("overlap")
    if isinstance(groups := effective["hierarchy"], tuple) and len(groups) != K:
        raise SettingError("K", f"the hierarchy file has {len(groups)} groups. Leave K out.")
    if overlap is None:
        return
    if "temperature" in given:
        raise SettingError("temperature", "overlap fits the temperature. Set one of the two.")
    # Similarities sum to 1, so fewer than gamma K of them can exceed 1 / (gamma K).
    if overlap > K or (overlap > 1 and overlap >= gamma * K):
        raise SettingError(
            "overlap",
            f"with K={K} and gamma={show(gamma)} a class cannot be in {show(overlap)} superclasses."
            " Lower it, or raise K or gamma.",
        )
