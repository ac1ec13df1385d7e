"""A search's past trials, restated in the space that it has now.

Optuna's QMC sampler keeps to the first trial's ranges, and its GP and NSGA-II samplers draw a
setting at random unless every trial had the same range for it. TPE needs none of this.
"""

from collections.abc import Container
from copy import copy
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState


class RestatedHistory:
    """Stands for the storage in a sampler's eyes. It changes nothing that is stored."""

    def __init__(self, storage: BaseStorage, space: dict[str, BaseDistribution]) -> None:
        self._storage = storage
        self._space = space

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        trials = map(self._restated, self._storage.get_all_trials(study_id, deepcopy))
        return [trial for trial in trials if states is None or trial.state in states]

    def _restated(self, trial: FrozenTrial) -> FrozenTrial:
        """One that lies outside the space counts as failed, so that samplers pass over it."""
        if not trial.params or trial.distributions == self._space:
            return trial
        restated = copy(trial)
        restated.distributions = dict(self._space)
        restated.params = {
            name: _nearest(each, trial.params.get(name)) for name, each in self._space.items()
        }
        if not restated.params.items() <= trial.params.items():
            restated.state = TrialState.FAIL
        return restated


def _nearest(distribution: Any, value: Any) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return value if value in distribution.choices else distribution.choices[0]
    return min(max(value or 0, distribution.low), distribution.high)
