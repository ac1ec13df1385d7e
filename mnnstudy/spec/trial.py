"""From the settings that a user gave to a trial: all its effective settings, and its stages."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mnnstudy.errors import SettingError
from mnnstudy.spec.datasets import NAMED_DATASETS, DataInfo
from mnnstudy.spec.digest import digest
from mnnstudy.spec.document import read_text
from mnnstudy.spec.groups import read_groups
from mnnstudy.spec.recipes import RECIPES, Recipes
from mnnstudy.spec.settings import PER_STAGE, SETTINGS, STAGE_NAMES, Settings, show
from mnnstudy.spec.stages import METHODS, StageSpec


@dataclass(frozen=True)
class Trial:
    """One point in the space of settings."""

    settings: Settings  # as users see them: only those that this trial reads
    identity: Settings  # the same without shorthands, and with files by content, not by path
    stages: tuple[StageSpec, ...]
    data: DataInfo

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

    stages = tuple(METHODS[values["method"]](read))
    effective = {name: values[name] for name in SETTINGS if name in used}
    _check(effective, given, data)

    identity = effective | {"dataset": data.fingerprint}
    shown = effective | _shorthands(effective, given) | {"recipe": values["recipe"]}
    if isinstance(effective.get("hierarchy"), tuple):
        identity["hierarchy"] = digest(effective["hierarchy"])
        shown["hierarchy"] = given["hierarchy"]
    return Trial({name: shown[name] for name in SETTINGS if name in shown}, identity, stages, data)


def _complete(
    given: Settings, data: DataInfo, recipes: Recipes, text_of: Callable[[Path], str]
) -> dict[str, Any]:
    """Every setting's value. The user's beats the recipe's, and one stage's beats all stages'."""
    values: dict[str, Any] = {name: setting.default for name, setting in SETTINGS.items()} | given
    recipe: dict[str, Any] = recipes[values["recipe"]][values["method"]]
    values |= {
        "K": round(len(data.classes) ** 0.5),
        "center_loss": values["method"] != "flat",
        "branch_gradient": "shared" if values["backbone"] == "vgg16" else "full",
        # Grey images are mostly digits and letters, which a mirror changes.
        "augment": "crop-flip" if data.shape[2] == 3 else "crop",
    }
    for name, value in recipe.items():
        values[name] = round(value * data.side) if name.endswith(".cutout") else value
    for name in PER_STAGE.keys() & given.keys():
        values |= {f"{stage}.{name}": given[name] for stage in STAGE_NAMES}
    values |= given

    if values["hierarchy"] not in ("kmeans", "random"):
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


def _check(effective: dict[str, Any], given: Settings, data: DataInfo) -> None:
    for name, value in effective.items():
        if name.endswith(".cutout") and value >= data.side:
            problem = f"{value} pixels would hide a whole image. Use less than {data.side}."
            raise SettingError(name if name in given else "cutout", problem)
    if "K" not in effective:
        return
    K, gamma, overlap = effective["K"], effective["gamma"], effective.get("overlap")
    if isinstance(groups := effective["hierarchy"], tuple):
        if len(groups) != K:
            raise SettingError("K", f"the hierarchy file has {len(groups)} groups. Leave K out.")
    elif len(data.classes) < K:
        classes = len(data.classes)
        raise SettingError("K", f"{K} is more than the {classes} classes. Use 1 to {classes}.")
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
