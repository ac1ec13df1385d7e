"""Which studies use which stages, as far as the store's records tell."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from mnnstudy.analysis.view import StudyView
from mnnstudy.errors import DamagedError
from mnnstudy.store.records import RunRecord
from mnnstudy.store.store import Store


@dataclass
class Inventory:
    runs: dict[str, list[RunRecord]] = field(default_factory=dict)  # that can be read, by study
    views: dict[str, StudyView] = field(default_factory=dict)  # of the studies that are whole
    damage: dict[str, str] = field(default_factory=dict)  # of the rest, with the remedy
    # The studies that have runs with no readable record. Those may use any stage.
    incomplete: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, store: Store) -> Self:
        found = cls()
        for name in store.study_names():
            folder = store.study(name)
            runs, lost = folder.readable_runs()
            found.runs[name], manifest = runs, None
            try:
                manifest = folder.manifest()
            except DamagedError as error:
                found.damage[name] = str(error)
            roles = manifest.roles if manifest else []
            planned = {role.trial for role in roles if role.design != "search"}
            if lost or (planned - {run.trial for run in runs} and not folder.is_claimed()):
                path = lost[0] if lost else f"A record in {folder.path / 'runs'}"
                found.damage[name] = str(DamagedError.of(path, "Run that study, or remove it."))
                found.incomplete.add(name)
            elif manifest:
                found.views[name] = StudyView.of(manifest, runs)
        return found

    def all_runs(self, but_for: Iterable[str] = ()) -> list[RunRecord]:
        names = self.runs.keys() - set(but_for)
        return [run for name in names for run in self.runs[name]]


def stage_keys(runs: Iterable[RunRecord]) -> set[str]:
    return {key for run in runs for key in run.stages}
