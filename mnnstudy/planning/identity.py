"""Trials keep their stored ids when a setting has been added since, or a test split has changed."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from mnnstudy.data.cache import DataCache
from mnnstudy.errors import DamagedError
from mnnstudy.spec.digest import digest
from mnnstudy.spec.method import Settings
from mnnstudy.spec.trial import Trial
from mnnstudy.store.records import RunRecord, StudyRecord
from mnnstudy.store.store import Store


class StoredIds:
    def __init__(
        self, store: Store, base: Settings, stored: StudyRecord | None, runs: Collection[RunRecord]
    ) -> None:
        self._store = store
        self.first_data = dict(stored.first_data if stored else {})
        self._ids = {run.trial for run in runs}
        self._setting_names = {frozenset(run.settings) for run in runs}
        data = {run.trial: run.data for run in runs}
        self._data_by_path = {
            (base | role.changes).get("dataset"): data[role.trial]
            for role in (stored.roles if stored else ())
            if role.trial in data
        }
        self._met = {*data.values(), *self.first_data}

    def identify(self, trial: Trial) -> Trial:
        identity = trial.identity | {"dataset": self._first_fingerprint(trial)}
        ids = [digest(identity)] + [
            digest({name: identity[name] for name in identity if name in names})
            for names in self._setting_names
            if identity.keys() - names <= trial.defaulted
        ]
        return replace(trial, id=next((each for each in ids if each in self._ids), ids[0]))

    def _first_fingerprint(self, trial: Trial) -> str:
        now, before = trial.data.fingerprint, self._data_by_path.get(trial.settings["dataset"])
        if before and now not in self._met:
            self._met.add(now)
            with suppress(DamagedError):
                self._store.fetch_data(before)
                if DataCache(self._store.data).open(before).training == trial.data.training:
                    self.first_data[now] = self.first_data.get(before, before)
        return self.first_data.get(now, now)
