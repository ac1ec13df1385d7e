"""What each arm and each sensitivity value changes, against the base."""

from dataclasses import dataclass

from mnnstudy.analysis.grid import in_order
from mnnstudy.analysis.intervals import Effect, Estimate, estimate, paired_effect
from mnnstudy.analysis.view import StudyView
from mnnstudy.spec.settings import Value
from mnnstudy.store.records import Design, Role, RunRecord


def effects(view: StudyView, metric: str) -> list[tuple[Role, Effect]]:
    base = view.by_seed(view.base or "", metric)
    return [
        (role, paired_effect(view.by_seed(role.trial, metric), base))
        for role in view.roles
        if role.design in ("arms", "sensitivity") and role.trial != view.base
    ]


@dataclass(frozen=True)
class CurvePoint:
    value: Value
    runs: list[RunRecord]  # finished, and with the metric
    estimate: Estimate
    is_base: bool


def curves(view: StudyView, design: Design, metric: str) -> dict[str, list[CurvePoint]]:
    """For each setting that the design sweeps alone: numbers in order, others as written."""
    found: dict[str, dict[Value, CurvePoint]] = {}
    for role in view.roles:
        if role.design == design and len(role.changes) == 1:
            [(name, value)] = role.changes.items()
            runs = view.measured(role.trial, metric)
            mean = estimate([run.metrics[metric] for run in runs])
            found.setdefault(name, {})[value] = CurvePoint(
                value, runs, mean, role.trial == view.base
            )
    return {
        name: [points[each] for each in in_order(list(points))] for name, points in found.items()
    }
