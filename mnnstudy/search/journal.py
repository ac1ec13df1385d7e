"""A search's Optuna study, driven by ask and tell."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.storages import BaseStorage, get_storage
from optuna.trial import FrozenTrial, TrialState

from mnnstudy.search.sampling import RestatedHistory, distributions, sampler_for
from mnnstudy.search.studies import open_study
from mnnstudy.spec.method import Settings
from mnnstudy.spec.metrics import METRICS
from mnnstudy.spec.space import SearchSpec
from mnnstudy.store.records import RunRecord, StudyRecord


@dataclass(frozen=True)
class Proposal:
    number: int
    changes: Settings
    trial: str | None  # None until it is accepted, and for good if its settings contradict
    state: str  # "running", or the state it was told
    curve: dict[int, float]  # what the pruner was shown


class Journal:
    """Only the holder of the study's lock may open one."""

    def __init__(self, storage: BaseStorage, manifest: StudyRecord, search: SearchSpec) -> None:
        self._search = search
        self._roles = {role.number: role for role in manifest.roles if role.number is not None}
        self._metrics = [METRICS[objective] for objective in manifest.objectives]
        self._storage = get_storage(storage)
        self._study = open_study(self._storage, manifest)
        self._study_id = self._storage.get_study_id_from_name(self._study.study_name)
        self._asking = self._study
        if search.sampler != "tpe":
            history: Any = RestatedHistory(self._storage, distributions(search))
            self._asking = optuna.load_study(study_name=self._study.study_name, storage=history)

    def rebuild(self, runs: Collection[RunRecord], slots: int) -> None:
        """Put back the proposals that the study knows and Optuna has lost, under their numbers.

        They come back open, and end as their runs did.
        """
        trials, space = self._study.get_trials(deepcopy=False), distributions(self._search)
        lost = range(len(trials), max(self._roles, default=-1) + 1)
        for number in lost:
            self._storage.create_new_trial(self._study_id)
            if number not in self._roles:
                self.tell(number, "failed", reason="its record was lost")
        for trial in self._study.get_trials(deepcopy=False):
            role = self._roles.get(trial.number)
            if role and not trial.state.is_finished() and "trial" not in trial.user_attrs:
                for name, value in role.changes.items():
                    kind = space.get(name, CategoricalDistribution([value]))
                    place = kind.to_internal_repr(value)
                    self._storage.set_trial_param(self._id(trial.number), name, place, kind)
                self._storage.set_trial_state_values(self._id(trial.number), TrialState.RUNNING)
                self.accept(trial.number, role.trial)
        if lost:
            own = {role.trial for role in self._roles.values()}
            hours = sum(run.metrics.get("seconds", 0) for run in runs if run.trial in own) / 3600
            self.record_spent({"hours": hours / slots, "gpu_hours": hours})

    def proposals(self) -> list[Proposal]:
        trials = self._study.get_trials(deepcopy=False)
        return [_proposal(trial) for trial in trials if trial.state != TrialState.WAITING]

    def ask(self, changes: Settings | None = None) -> Proposal:
        """The sampler's next point, or else the given one."""
        number = len(self._study.get_trials(deepcopy=False))
        self._asking.sampler = sampler_for(self._search, number)
        if changes is not None:
            self._study.enqueue_trial(changes)
        trial = self._asking.ask(distributions(self._search))
        return Proposal(trial.number, trial.params, None, "running", {})

    def accept(self, number: int, trial: str) -> None:
        self._storage.set_trial_user_attr(self._id(number), "trial", trial)

    def report(self, number: int, step: int, value: float) -> None:
        self._storage.set_trial_intermediate_value(self._id(number), step, value)

    def tell(self, number: int, state: str, values: Sequence[float] = (), reason: str = "") -> None:
        """End a proposal as finished, pruned, diverged or failed."""
        self._storage.set_trial_user_attr(self._id(number), "state", state)
        if reason:
            self._storage.set_trial_user_attr(self._id(number), "reason", reason)
        if state == "diverged":  # samplers ignore a failed trial, and must learn to avoid this one
            values = [metric.worst for metric in self._metrics]
        states = {"pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
        self._study.tell(number, list(values) or None, states.get(state, TrialState.COMPLETE))

    def spent(self) -> dict[str, float]:
        """The hours and GPU-hours that the search has used, over all its commands."""
        return dict(self._study.user_attrs.get("spent", {"hours": 0.0, "gpu_hours": 0.0}))

    def record_spent(self, spent: dict[str, float]) -> None:
        if spent != self.spent():
            self._study.set_user_attr("spent", dict(spent))

    def _id(self, number: int) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._study_id, number)


def _proposal(trial: FrozenTrial) -> Proposal:
    state = trial.user_attrs.get("state", "failed") if trial.state.is_finished() else "running"
    trial_id = trial.user_attrs.get("trial")
    return Proposal(trial.number, trial.params, trial_id, state, trial.intermediate_values)
