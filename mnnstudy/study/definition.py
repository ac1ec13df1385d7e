"""A study file checked against its data and against what the store already holds under its name."""

from dataclasses import dataclass

from mnnstudy.errors import UserError
from mnnstudy.search.designs import Designs
from mnnstudy.spec.recipes import Recipes, with_new_methods
from mnnstudy.spec.space import kind_of
from mnnstudy.spec.study import StudySpec
from mnnstudy.store.records import Role, RunRecord, StudyRecord
from mnnstudy.store.stage import Numerics
from mnnstudy.store.store import Store
from mnnstudy.store.study_folder import StudyFolder
from mnnstudy.study.conflicts import conflicts
from mnnstudy.study.sources import Known, Sources


@dataclass(frozen=True)
class Definition:
    spec: StudySpec
    designs: Designs
    store: Store
    sources: Sources
    stored: StudyRecord | None  # the manifest as the last command left it
    runs: dict[str, RunRecord]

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
            objectives=list(spec.objectives),
            recipes=_recipes(stored),
            precision=numerics.precision,
            capacity_dispatch=numerics.capacity_dispatch,
        )

    def _earlier_roles(self) -> list[Role]:
        """The search's roles, and those of trials that began and have left the file since."""
        begun = {
            run.trial for run in self.runs.values() if run.state != "pending" or run.mlflow_run_id
        }
        labels = {role.label for role in self.designs.roles}
        left = begun - self.designs.trials.keys()
        roles = self.stored.roles if self.stored else []
        kept = [role for role in roles if role.design == "search" or role.trial in left]
        for place, role in enumerate(kept):
            if role.label in labels:  # an arm that has been redefined
                kept[place] = role.model_copy(update={"label": f"{role.label} (earlier)"})
        return kept


def _recipes(stored: StudyRecord | None) -> Recipes:
    return with_new_methods(stored.recipes if stored else {})


def define(spec: StudySpec, store: Store, known: Known | None = None) -> Definition:
    folder, sources = store.study(spec.name), Sources(store, known)
    stored = folder.manifest()
    designs = Designs(spec, sources.describe, _recipes(stored), sources.text_of)
    runs = {run.id: run for run in folder.runs()}
    if stored and (changes := conflicts(stored, runs, designs)):
        raise UserError(
            f"{spec.path}: '{spec.name}' exists, and this would change what its runs mean:\n"
            + "".join(f"  {change}\n" for change in changes)
            + "Put it back, or give the study a new name; that reuses every stage it can."
        )
    return Definition(spec, designs, store, sources, stored, runs)
