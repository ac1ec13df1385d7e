"""From what a user calls a study to its file, or to its name in the store."""

import os
from collections.abc import Sequence
from pathlib import Path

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
    raise UserError(f"'{study}' is neither a study file nor a bundled study. {hint}")


def study_name(store: Store, study: StudyRef, overrides: Sequence[str] = ()) -> str:
    """The name of a study that the store holds, given as that name or as the file that made it."""
    stored = store.study_names()
    name = str(study)
    is_file = Path(study).expanduser().is_file()
    if is_file or (name in STUDIES and (overrides or name not in stored)):
        name = load_study(study_file(study), overrides).name
    elif overrides:
        raise UserError(f"'{overrides[0]}' applies to a study file, and '{study}' is not one.")
    if name not in stored:
        hint = suggestion(name, stored) if stored else "Run it first, or check --store."
        raise UserError(f"{store.root} has no study '{name}'. {hint}")
    return name


def study_names(store: Store, arguments: Sequence[StudyRef]) -> list[str]:
    """Several studies, among which any `key=value` is an override for them all."""
    stored = store.study_names()
    overrides = [
        str(each)
        for each in arguments
        if "=" in str(each) and each not in stored and not os.path.isfile(each)  # noqa: PTH113
    ]
    if not (studies := [each for each in arguments if each not in overrides]):
        raise UserError(f"Name a study. {suggestion('', stored) if stored else ''}".strip())
    return list(dict.fromkeys(study_name(store, study, overrides) for study in studies))
