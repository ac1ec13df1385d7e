"""Optuna's samplers and distributions for a study's search, and the history that they see."""

import warnings
from collections.abc import Container, Iterator
from copy import copy
from typing import Any

import optuna
from optuna import samplers
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from mnnstudy.spec.method import Settings
from mnnstudy.spec.space import Dimension, Range, SearchSpec


def distributions(search: SearchSpec) -> dict[str, BaseDistribution]:
    return {str(name): _distribution(dimension) for name, dimension in search.space.items()}


def sampler_for(search: SearchSpec, number: int) -> samplers.BaseSampler:
    """The sampler for one proposal.

    It is seeded with the proposal's number. One seed for the whole study would repeat its first
    points each time the study was resumed or extended.
    """
    trials = search.expected_trials
    startup = min(10, max(2, trials // 3))
    random = samplers.RandomSampler(seed=number)
    match search.sampler:
        case "tpe":
            return samplers.TPESampler(n_startup_trials=startup, seed=number)
        case "gp":
            return samplers.GPSampler(n_startup_trials=startup, seed=number)
        case "nsga2":
            population = min(50, max(4, trials // 4))
            return samplers.NSGAIISampler(population_size=population, seed=number)
        case "qmc":  # one sequence throughout; the study itself remembers how far along it is
            with warnings.catch_warnings(action="ignore"):  # that it is experimental
                return samplers.QMCSampler(
                    scramble=True,
                    seed=0,
                    independent_sampler=random,
                    warn_independent_sampling=False,
                )
    return random


def random_points(search: SearchSpec, count: int, seed: int) -> Iterator[Settings]:
    """Points of the space that go into no record."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # or it announces the new study
    scratch = optuna.create_study(sampler=samplers.RandomSampler(seed=seed))
    optuna.logging.set_verbosity(verbosity)
    space = distributions(search)
    return (scratch.ask(space).params for _ in range(count))


def _distribution(dimension: Dimension) -> BaseDistribution:
    if not isinstance(dimension, Range):
        return CategoricalDistribution(dimension)
    if isinstance(dimension.min, int):
        return IntDistribution(dimension.min, int(dimension.max), log=dimension.log)
    return FloatDistribution(dimension.min, dimension.max, log=dimension.log)


class RestatedHistory:
    """The storage as a sampler sees it: past trials, restated in the present space.

    Optuna's QMC sampler keeps to the first trial's ranges, and its GP and NSGA-II samplers draw a
    setting at random unless every trial had the same range for it. TPE needs none of this.
    """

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
