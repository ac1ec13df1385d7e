"""A study file checked against its data and against what the store already holds under its name."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from mnnstudy.analysis.ranking import best_trials
from mnnstudy.analysis.view import StudyView
from mnnstudy.errors import DamagedError, UserError
from mnnstudy.planning.sources import Known, Sources
from mnnstudy.search.designs import Designs
from mnnstudy.spec.recipes import Recipes, with_new_methods
from mnnstudy.spec.settings import SETTINGS, show
from mnnstudy.spec.space import kind_of
from mnnstudy.spec.study import StudySpec
from mnnstudy.spec.trial import Trial
from mnnstudy.store.records import Role, RunRecord, StudyRecord
from mnnstudy.store.stage import Numerics, Stage, stages_of
from mnnstudy.store.store import Store
from mnnstudy.store.study_folder import StudyFolder


@dataclass(frozen=True)
class Definition:
    spec: StudySpec
    designs: Designs
    store: Store
    sources: Sources
    stored: StudyRecord | None  # the manifest as the last command left it
    runs: dict[str, RunRecord]
    damaged: list[str]  # the ids of runs whose records cannot be read

    @property
    def folder(self) -> StudyFolder:
        return self.store.study(self.spec.name)

    @property
    def search_trials(self) -> int:
        return self.spec.search.expected_trials if self.spec.search else 0

    @property
    def planned_runs(self) -> int:
        return (len(self.designs.trials) + self.search_trials) * len(self.spec.seeds)

    def manifest(self, numerics: Numerics) -> StudyRecord:
        """The study's manifest from now on. `numerics` counts only for a new study."""
        spec, stored = self.spec, self.stored
        numerics = stored.numerics if stored else numerics
        space = spec.search.space if spec.search else {}
        return StudyRecord(
            name=spec.name,
            file=spec.text,
            overrides=list(spec.overrides),
            seeds=list(spec.seeds),
            roles=self.designs.roles + self._earlier_roles(),
            space=(stored.space if stored else {}) | {name: kind_of(space[name]) for name in space},
            base=spec.base,
            store=str(self.store.root),
            id=(stored and stored.id) or self._new_id,
            objectives=list(spec.objectives),
            recipes=self.designs.recipes,
            precision=numerics.precision,
            capacity_dispatch=numerics.capacity_dispatch,
        )

    def trial_of(self, trial: str, roles: Sequence[Role]) -> Trial | None:
        """None for one that has left the study file, and whose own files have gone since."""
        if trial in self.designs.trials:
            return self.designs.trials[trial]
        with suppress(UserError, StopIteration):
            return self.designs.trial(next(role for role in roles if role.trial == trial).changes)
        return None

    def best_without_weights(
        self, manifest: StudyRecord, runs: Collection[RunRecord]
    ) -> Iterator[tuple[RunRecord, Trial, tuple[Stage, ...]]]:
        """The best trials' runs whose weights are freed or damaged, if this code can train them."""
        for run in (run for each in best_trials(StudyView.of(manifest, runs)) for run in each.runs):
            if not self.store.trained(run.stages[-1]) and (
                trial := self.trial_of(run.trial, manifest.roles)
            ):
                stages = stages_of(trial, run.seed, manifest.numerics)
                if stages[-1].key == run.stages[-1]:
                    yield run, trial, stages

    @cached_property
    def _new_id(self) -> str:
        return uuid4().hex

    def _earlier_roles(self) -> list[Role]:
        """The search's roles, and those of trials that began and have left the file since."""
        begun = {
            run.trial for run in self.runs.values() if run.state != "pending" or run.mlflow_run_id
        }
        labels = {role.label for role in self.designs.roles}
        begun |= {run.rpartition("-")[0] for run in self.damaged}
        left = begun - self.designs.trials.keys()
        roles = self.stored.roles if self.stored else []
        kept = [role for role in roles if role.design == "search" or role.trial in left]
        for place, role in enumerate(kept):
            if role.label in labels:  # an arm that has been redefined
                kept[place] = role.model_copy(update={"label": f"{role.label} (earlier)"})
        return kept


def _recipes(stored: StudyRecord | None, runs: Collection[RunRecord]) -> Recipes:
    recipes = with_new_methods(stored.recipes if stored else {})
    if stored is None or stored.id:
        return recipes
    # In format 1, a study that varied either of these had no recipe's overlap in any trial.
    varied = {*stored.space, *(name for role in stored.roles for name in role.changes)}
    own = {role.trial for role in stored.roles if "overlap" in role.changes}
    has_overlap = any(run.settings.get("overlap") for run in runs if run.trial not in own)
    if varied & {"gamma", "temperature"} and not has_overlap:
        for methods in recipes.values():
            methods["mnn-ch"] = {k: v for k, v in methods["mnn-ch"].items() if k != "overlap"}
    return recipes


def define(spec: StudySpec, store: Store, known: Known | None = None) -> Definition:
    folder, sources = store.study(spec.name), Sources(store, known)
    (readable, damaged), stored, loss = folder.readable_runs(), None, None
    try:
        stored = folder.manifest()
    except DamagedError as error:
        loss = error
    designs = Designs(spec, sources.describe, _recipes(stored, readable), sources.text_of)
    runs = {run.id: run for run in readable}
    # The file can stand in for a lost manifest only if it accounts for every run.
    if loss and not {run.trial for run in readable} <= designs.trials.keys():
        raise loss
    if stored and (changes := conflicts(stored, runs, designs)):
        raise UserError(
            f"{spec.path}: '{spec.name}' exists, and this would change what its runs mean:\n"
            + "".join(f"  {change}\n" for change in changes)
            + "Put it back, or give the study a new name; that reuses every stage it can."
        )
    return Definition(spec, designs, store, sources, stored, runs, [path.stem for path in damaged])


def conflicts(stored: StudyRecord, runs: dict[str, RunRecord], designs: Designs) -> list[str]:
    """Each as `name: before -> after`. Added values, arms, seeds and trials are no conflict."""
    spec = designs.spec
    found = []
    if stored.objectives != list(spec.objectives):
        found.append(f"objective: {', '.join(stored.objectives)} -> {', '.join(spec.objectives)}")
    for name, dimension in spec.search.space.items() if spec.search else ():
        if stored.space.get(name, kind_of(dimension)) != kind_of(dimension):
            found.append(f"search.space.{name}: {stored.space[name]} -> {kind_of(dimension)}")
    # The base is unchanged if each earlier point, set on it, is still the same trial. That also
    # sees edited data, and a setting of the base that only an arm reads.
    by_trial = {run.trial: run for run in runs.values()}
    for role in stored.roles:
        if role.trial in by_trial and _has_its_files(role):
            trial = designs.trial(role.changes)
            if trial.id != role.trial:
                return found + _differences(by_trial[role.trial], trial)
    return found


def _has_its_files(role: Role) -> bool:
    """A trial that has left the study file may name data that has since been deleted."""
    paths = (Path(str(value)) for value in role.changes.values())
    return all(path.exists() for path in paths if path.is_absolute())


def _differences(run: RunRecord, trial: Trial) -> list[str]:
    before, after = run.settings, trial.settings
    found = [
        f"{name}: {show(before.get(name))} -> {show(after.get(name))}"
        for name in SETTINGS
        if before.get(name) != after.get(name)
    ]
    if run.data != trial.data.fingerprint and before["dataset"] == after["dataset"]:
        found.append(f"dataset: the content of {before['dataset']} has changed")
    return found or [f"hierarchy: the content of {before['hierarchy']} has changed"]
