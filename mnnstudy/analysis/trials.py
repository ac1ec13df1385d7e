"""A study's runs gathered into trials, and which trials lead."""

from collections import Counter
from dataclasses import dataclass

from mnnstudy.analysis.intervals import Estimate, estimate
from mnnstudy.analysis.view import StudyView, trial_label
from mnnstudy.spec.metrics import METRICS
from mnnstudy.store.records import RunRecord


@dataclass(frozen=True)
class TrialSummary:
    """A trial's runs. Those that confirm it on fresh seeds have a summary of their own."""

    id: str
    label: str
    is_confirmation: bool
    runs: list[RunRecord]

    @property
    def states(self) -> Counter[str]:
        return Counter(run.state for run in self.runs)

    def estimate(self, metric: str) -> Estimate:
        """Over finished runs, the only ones that have metrics."""
        finished = (run for run in self.runs if run.state == "finished")
        return estimate([run.metrics[metric] for run in finished if metric in run.metrics])


def summaries(view: StudyView) -> list[TrialSummary]:
    found: dict[tuple[str, bool], TrialSummary] = {}
    for run in view.ordered:
        label = trial_label(run, view.roles_of(run))
        empty = TrialSummary(run.trial, label, run.is_confirmation, [])
        found.setdefault((run.trial, run.is_confirmation), empty).runs.append(run)
    return list(found.values())


def trials_by_id(view: StudyView) -> dict[str, TrialSummary]:
    """Without the runs that confirm them."""
    return {each.id: each for each in summaries(view) if not each.is_confirmation}


def best_trials(view: StudyView) -> list[TrialSummary]:
    """The best trial, or with several objectives the Pareto front. Empty if none has finished.

    The top score among many is biased upward, so where trials were confirmed, that alone counts.
    """
    confirmed = _eligible(view, [each for each in summaries(view) if each.is_confirmation])
    front = pareto_front(confirmed or contenders(view), view.objectives)
    return front if len(view.objectives) > 1 else front[:1]


def leaders(view: StudyView, count: int) -> list[TrialSummary]:
    """The trials to confirm: front by front, and within a front by the first objective."""
    left = contenders(view)
    ranked: list[TrialSummary] = []
    while left and len(ranked) < count:
        ranked += pareto_front(left, view.objectives)
        taken = {each.id for each in ranked}
        left = [each for each in left if each.id not in taken]
    return ranked[:count]


def contenders(view: StudyView) -> list[TrialSummary]:
    """The trials whose means may be ranked, without the runs that confirm them."""
    return _eligible(view, list(trials_by_id(view).values()))


def _eligible(view: StudyView, trials: list[TrialSummary]) -> list[TrialSummary]:
    """Those with no bad run and all their seeds, or as many as any has so far.

    A mean over the seeds that happened to survive, or over fewer than its rivals', flatters.
    """
    sound = [each for each in trials if not each.states.keys() & {"pruned", "diverged", "failed"}]
    most = max((each.states["finished"] for each in sound), default=0)
    return [each for each in sound if each.states["finished"] >= max(1, min(view.seeds, most))]


def pareto_front(trials: list[TrialSummary], objectives: list[str]) -> list[TrialSummary]:
    """The trials that no other beats on one objective and matches on the rest, best first."""
    scores = [
        tuple(METRICS[name].sign * each.estimate(name).mean for name in objectives)
        for each in trials
    ]
    front: list[int] = []
    # In this order, only an earlier trial can dominate a later one. Ties keep the study's order.
    for place in sorted(range(len(trials)), key=scores.__getitem__, reverse=True):
        if not any(_dominates(scores[other], scores[place]) for other in front):
            front.append(place)
    return [trials[place] for place in front]


def _dominates(one: tuple[float, ...], other: tuple[float, ...]) -> bool:
    return one != other and all(a >= b for a, b in zip(one, other, strict=True))
