"""A study's runs gathered into trials."""

from collections import Counter
from dataclasses import dataclass

from mnnstudy.analysis.intervals import Estimate, estimate
from mnnstudy.analysis.view import StudyView, trial_label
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
