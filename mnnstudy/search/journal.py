"""A search's Optuna study, driven by ask and tell."""

from collections.abc import Sequence
from dataclasses import dataclass

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from mnnstudy.search.sampling import distributions, sampler_for
from mnnstudy.spec.metrics import METRICS
from mnnstudy.spec.settings import Settings
from mnnstudy.spec.space import SearchSpec


@dataclass(frozen=True)
class Proposal:
    number: int
    changes: Settings
    trial: str | None  # None until it is accepted, and for good if its settings contradict
    state: str  # "running", or the state it was told
    curve: dict[int, float]  # what the pruner was shown


class Journal:
    """Only the holder of the study's claim may open one."""

    def __init__(
        self, storage: BaseStorage, name: str, search: SearchSpec, objectives: Sequence[str]
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._search = search
        self._metrics = [METRICS[objective] for objective in objectives]
        self._storage = storage
        self._study = optuna.create_study(
            storage=self._storage,
            study_name=name,
            directions=["maximize" if metric.sign > 0 else "minimize" for metric in self._metrics],
            load_if_exists=True,
        )
        self._study_id = self._storage.get_study_id_from_name(name)

    def proposals(self) -> list[Proposal]:
        trials = self._study.get_trials(deepcopy=False)
        return [_proposal(trial) for trial in trials if trial.state != TrialState.WAITING]

    def ask(self, changes: Settings | None = None) -> Proposal:
        """The sampler's next point, or else the given one."""
        number = len(self._study.get_trials(deepcopy=False))
        self._study.sampler = sampler_for(self._search, number)
        if changes is not None:
            self._study.enqueue_trial(changes)
        trial = self._study.ask(distributions(self._search))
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
