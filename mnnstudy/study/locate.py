"""From what a user calls a study to its file, or to its name in the store."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mnnstudy.errors import UserError, suggestion
from mnnstudy.spec.bundled import STUDIES
from mnnstudy.spec.study import load_study
from mnnstudy.store.store import Store

StudyRef = str | Path


def study_file(study: StudyRef) -> Path:
    if (path := Path(study).expanduser()).is_file():
        return path
    if str(study) in STUDIES:
        return STUDIES[str(study)]
    nearby = [str(each) for each in sorted(path.parent.glob("*.y*ml"))]
    hint = suggestion(str(study), [*nearby, *STUDIES])
    if path.is_dir() or path.suffix.lower() == ".npz":
        hint += " For your own data, `mnnstudy init` writes one."
    raise UserError(f"'{study}' is neither a study file nor a bundled study. {hint}")


@dataclass(frozen=True)
class Catalogue:
    """The studies that a store, an MLflow server or a cluster holds."""

    place: str
    held: list[str]
    remedy: str = "Run it first, or check --store."  # if it holds none

    @classmethod
    def of(cls, store: Store) -> Self:
        return cls(str(store.root), store.study_names())

    def name(self, study: StudyRef, overrides: Sequence[str] = ()) -> str:
        """The name of one of them, given as that name or as the file that made it."""
        name = str(study)
        is_file = Path(study).expanduser().is_file()
        if is_file or (name in STUDIES and (overrides or name not in self.held)):
            name = load_study(study_file(study), overrides).name
        elif overrides:
            raise UserError(f"'{overrides[0]}' applies to a study file, and '{study}' is not one.")
        if name not in self.held:
            hint = suggestion(name, self.held) if self.held else self.remedy
            raise UserError(f"{self.place} has no study '{name}'. {hint}")
        return name

    def names(self, arguments: Sequence[StudyRef]) -> list[str]:
        """Several studies, among which any `key=value` is an override for them all."""
        overrides = [
            str(each)
            for each in arguments
            if "=" in str(each) and each not in self.held and not os.path.isfile(each)  # noqa: PTH113
        ]
        if not (studies := [each for each in arguments if each not in overrides]):
            hint = suggestion("", self.held) if self.held else ""
            raise UserError(f"Name a study. {hint}".strip())
        return list(dict.fromkeys(self.name(study, overrides) for study in studies))
