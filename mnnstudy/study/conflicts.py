"""The edits to a study file that would change what its stored runs mean."""

from pathlib import Path

from mnnstudy.search.designs import Designs
from mnnstudy.spec.settings import SETTINGS, show
from mnnstudy.spec.space import kind_of
from mnnstudy.spec.trial import Trial
from mnnstudy.store.records import Role, RunRecord, StudyRecord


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
