"""A study file checked against its data and against what the store already holds under its name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mnnstudy.data.cache import DataCache
from mnnstudy.errors import UserError
from mnnstudy.search.designs import Designs
from mnnstudy.spec.recipes import RECIPES
from mnnstudy.spec.settings import SETTINGS, show
from mnnstudy.spec.space import kind_of
from mnnstudy.spec.study import StudySpec, load_study
from mnnstudy.spec.trial import Trial
from mnnstudy.store.records import Role, RunRecord, StudyRecord
from mnnstudy.store.store import Store, StudyFolder
from mnnstudy.study.locate import StudyRef, study_file

_ASSUMED_TRIALS = 60  # for a search that is limited by time alone


@dataclass(frozen=True)
class Definition:
    spec: StudySpec
    designs: Designs
    store: Store
    cache: DataCache
    stored: StudyRecord | None  # the manifest as the last command left it
    runs: dict[str, RunRecord]

    @property
    def folder(self) -> StudyFolder:
        return self.store.study(self.spec.name)

    @property
    def search_trials(self) -> int:
        return (self.spec.search.trials or _ASSUMED_TRIALS) if self.spec.search else 0

    @property
    def planned_runs(self) -> int:
        return (len(self.designs.trials) + self.search_trials) * len(self.spec.seeds)

    def manifest(self, precision: str) -> StudyRecord:
        """The study's manifest from now on. `precision` counts only for a new study."""
        spec, stored = self.spec, self.stored
        space = spec.search.space if spec.search else {}
        return StudyRecord(
            name=spec.name,
            file=spec.text,
            overrides=list(spec.overrides),
            seeds=list(spec.seeds),
            roles=self.designs.roles + self._earlier_roles(),
            space=(stored.space if stored else {}) | {name: kind_of(space[name]) for name in space},
            objectives=list(spec.objectives),
            recipes=stored.recipes if stored else RECIPES,
            precision=stored.precision if stored else precision,
        )

    def _earlier_roles(self) -> list[Role]:
        """The search's roles, and those of trials that began and have left the file since."""
        begun = {
            run.trial for run in self.runs.values() if run.state != "pending" or run.mlflow_run_id
        }
        labels = {role.label for role in self.designs.roles}
        return [
            role.model_copy(update={"label": f"{role.label} (earlier)"})
            if role.label in labels
            else role
            for role in (self.stored.roles if self.stored else [])
            if role.design == "search"
            or (role.trial in begun and role.trial not in self.designs.trials)
        ]


def define(study: StudyRef, overrides: Sequence[str], store: Store) -> Definition:
    spec = load_study(study_file(study), overrides)
    folder, cache = store.study(spec.name), DataCache(store.data)
    stored = folder.manifest()
    designs = Designs(spec, cache.describe, stored.recipes if stored else RECIPES)
    runs = {run.id: run for run in folder.runs()}
    if stored and (changes := _changes(stored, runs, designs)):
        raise UserError(
            f"{spec.path}: '{spec.name}' exists, and this would change what its runs mean:\n"
            + "".join(f"  {change}\n" for change in changes)
            + "Put it back, or give the study a new name; that reuses every stage it can."
        )
    return Definition(spec, designs, store, cache, stored, runs)


def _changes(stored: StudyRecord, runs: dict[str, RunRecord], designs: Designs) -> list[str]:
    spec = designs.spec
    changes = []
    if stored.objectives != list(spec.objectives):
        changes.append(f"objective: {', '.join(stored.objectives)} -> {', '.join(spec.objectives)}")
    for name, dimension in spec.search.space.items() if spec.search else ():
        if stored.space.get(name, kind_of(dimension)) != kind_of(dimension):
            changes.append(f"search.space.{name}: {stored.space[name]} -> {kind_of(dimension)}")
    # The base is unchanged if each earlier point, set on it, is still the same trial. That also
    # sees edited data, and a setting of the base that only an arm reads.
    by_trial = {run.trial: run for run in runs.values()}
    for role in stored.roles:
        gone = any(
            str(value).startswith("/") and not Path(str(value)).exists()
            for value in role.changes.values()
        )
        if (
            role.trial in by_trial
            and not gone
            and (trial := designs.trial(role.changes)).id != role.trial
        ):
            return changes + _differences(by_trial[role.trial], trial)
    return changes


def _differences(run: RunRecord, trial: Trial) -> list[str]:
    found = [
        f"{name}: {show(run.settings.get(name))} -> {show(trial.settings.get(name))}"
        for name in SETTINGS
        if run.settings.get(name) != trial.settings.get(name)
    ]
    if run.data != trial.data.fingerprint and run.settings["dataset"] == trial.settings["dataset"]:
        found.append(f"dataset: the content of {run.settings['dataset']} has changed")
    return found or [f"hierarchy: the content of {run.settings['hierarchy']} has changed"]
