"""The fixed designs of a study as trials, and any other point as a change from its base."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

from mnnstudy.errors import SettingError, UserError
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.document import Key, read_text
from mnnstudy.spec.recipes import Recipes
from mnnstudy.spec.settings import Settings, describe_changes
from mnnstudy.spec.space import extremes
from mnnstudy.spec.study import MAX_RUNS, StudySpec
from mnnstudy.spec.trial import Trial, resolve
from mnnstudy.store.records import Design, Role

Point = tuple[Design, str, Settings]  # the design, a label, and the changes from the base


class Designs:
    """Building one checks the whole study against its data, before anything trains."""

    def __init__(
        self,
        spec: StudySpec,
        describe: Callable[[str], DataInfo],
        recipes: Recipes,
        text_of: Callable[[Path], str] = read_text,
    ) -> None:
        self.spec = spec
        self._describe = describe
        self._recipes = recipes
        self._text_of = text_of
        self._space = spec.search.space if spec.search else {}
        self._refuse_too_many()
        self._base = self._base_settings()
        self.trials: dict[str, Trial] = {}
        self.roles: list[Role] = []
        read: dict[Design, set[str]] = {}
        for design, label, changes in self._points():
            trial = self.trial(changes)
            self.trials.setdefault(trial.id, trial)
            self.roles.append(Role(design=design, label=label, changes=changes, trial=trial.id))
            read.setdefault(design, set()).update(changes.keys() & trial.settings.keys())
            if design == "arms" and changes and not changes.keys() & trial.settings.keys():
                raise _unread(next(iter(changes)))
        corners = list(self._search_corners())
        self.datasets = {
            str(trial.settings["dataset"]) for trial in (*self.trials.values(), *corners)
        }
        read["search"] = {name for trial in corners for name in trial.settings}
        read["arms"] = {name for trial in self.trials.values() for name in trial.settings}
        self._refuse_unread(read)

    def trial(self, changes: Settings) -> Trial:
        given = self._base | changes
        try:
            return resolve(given, self._describe, self._recipes, self._text_of)
        except SettingError as error:
            keys = [key for key in (*changes, *self._base) if key == error.name]
            place = keys[0].origin.place if keys and isinstance(keys[0], Key) else self.spec.path
            raise UserError(f"{place}: {error}") from None

    def _base_settings(self) -> Settings:
        """The base, without a recipe's overlap if that would cancel what the study varies."""
        spec = self.spec
        for together in (*([key] for key in spec.sensitivity), spec.grid, self._space):
            gamma = next((key for key in together if key == "gamma"), None)
            if gamma and (spec.base.get("overlap") or "overlap" in together):
                raise gamma.error("overlap would cancel its effect. Vary gamma or set overlap.")
        in_arms = (name for changes in spec.arms.values() for name in changes)
        varied = {*spec.sensitivity, *spec.grid, *self._space, *in_arms}
        return {"overlap": None} | spec.base if varied & {"gamma", "temperature"} else spec.base

    def _points(self) -> Iterator[Point]:
        spec = self.spec
        if spec.sensitivity or spec.arms or not (spec.grid or spec.search):
            yield "base", "base", {}
        for name, changes in spec.arms.items():
            if name == "base" and changes:
                raise name.error("this name stands for the base itself. Give the arm another.")
            if name != "base":
                yield "arms", str(name), changes
        for key, values in spec.sensitivity.items():
            base = self.trial({})
            # The base lies on every curve whose setting has one value there.
            at_base: Settings = {key: base.settings.get(key)}
            on_curve = key in base.settings and self.trial(at_base).id == base.id
            for value in dict.fromkeys((*values, at_base[key]) if on_curve else values):
                yield "sensitivity", describe_changes({key: value}), {key: value}
        for values in product(*spec.grid.values()) if spec.grid else ():
            point: Settings = dict(zip(spec.grid, values, strict=True))
            yield "grid", describe_changes(point), point

    def _search_corners(self) -> Iterator[Trial]:
        """Each end and each choice of the space: on the base, or failing that on the far corner."""
        far: Settings = {key: extremes(dimension)[-1] for key, dimension in self._space.items()}
        for key, dimension in self._space.items():
            for value in extremes(dimension):
                try:
                    yield self.trial({key: value})
                except UserError:
                    yield self.trial(far | {key: value})

    def _refuse_unread(self, read: dict[Design, set[str]]) -> None:
        varied: list[tuple[Design, str]] = [
            *(("sensitivity", key) for key in self.spec.sensitivity),
            *(("grid", key) for key in self.spec.grid),
            *(("search", key) for key in self._space),
            *(("arms", key) for changes in self.spec.arms.values() for key in changes),
        ]
        for design, name in varied:
            if name not in read[design]:
                raise _unread(name)

    def _refuse_too_many(self) -> None:
        spec = self.spec
        grid = math.prod(map(len, spec.grid.values()))
        searched = spec.search and spec.search.trials
        trials = grid + sum(map(len, spec.sensitivity.values())) + len(spec.arms) + (searched or 0)
        if (runs := trials * len(spec.seeds)) > MAX_RUNS:
            raise UserError(
                f"{spec.path}: the study has about {runs:,} runs, and the limit is {MAX_RUNS:,}."
                " Use fewer values or seeds, or a search in place of a grid."
            )


def _unread(name: str) -> UserError:
    assert isinstance(name, Key)
    return name.error(
        "no run reads this setting, so varying it would change nothing. The method has no use for"
        " it, its stage is skipped, or another setting overrides it."
    )
