"""What each arm, sensitivity value and setting of a grid changes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from mnnstudy.analysis.intervals import Effect, Estimate, estimate, paired_effect
from mnnstudy.analysis.view import StudyView
from mnnstudy.spec.method import Value
from mnnstudy.store.records import Design, Role, RunRecord


def effects(view: StudyView, metric: str) -> list[tuple[Role, Effect]]:
    """Each role comes back with the trial that it was compared with as its `reference`."""
    found = []
    for role in view.roles:
        if role.design in ("arms", "sensitivity") and role.trial != view.base:
            label, against = role.label, view.base or ""
            if role.reference == role.trial:
                label += " (no overlap)"
            elif role.reference:
                against = role.reference
                others = view.roles_by_trial.get(against, [])  # MLflow has none before it begins
                label += "".join(f" (against {other.label})" for other in others[:1])
            effect = paired_effect(view.by_seed(role.trial, metric), view.by_seed(against, metric))
            found.append((role.model_copy(update={"label": label, "reference": against}), effect))
    return found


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
                value, runs, mean, role.trial == (role.reference or view.base)
            )
    return {
        name: [points[each] for each in in_order(list(points))] for name, points in found.items()
    }


def grid_values(view: StudyView) -> dict[str, list[Value]]:
    """Each setting that the grid varies, with its values: numbers in order, others as written."""
    found: dict[str, dict[Value, None]] = defaultdict(dict)
    for role in view.roles:
        for name, value in role.changes.items() if role.design == "grid" else ():
            found[name][value] = None
    return {name: in_order(list(values)) for name, values in found.items() if len(values) > 1}


def in_order(values: list[Value]) -> list[Value]:
    return sorted(values, key=lambda value: float(value or 0)) if are_numbers(values) else values


def are_numbers(values: Sequence[Value]) -> bool:
    return all(type(value) in (int, float) for value in values)


def cells(
    view: StudyView, names: Sequence[str], metric: str
) -> dict[tuple[Value, ...], list[RunRecord]]:
    """The finished runs at each combination of these settings' values."""
    found: dict[tuple[Value, ...], list[RunRecord]] = defaultdict(list)
    for role in view.roles:
        if role.design == "grid" and role.changes.keys() >= set(names):
            found[tuple(role.changes[name] for name in names)] += view.measured(role.trial, metric)
    return {place: runs for place, runs in found.items() if runs}


def mean_of(runs: Sequence[RunRecord], metric: str) -> float:
    return fmean(run.metrics[metric] for run in runs)


def spreads(view: StudyView, metric: str) -> dict[str, float]:
    """For each setting, its best value's mean less its worst value's. The widest comes first."""
    found = {}
    for name in grid_values(view):
        means = [mean_of(runs, metric) for runs in cells(view, [name], metric).values()]
        if len(means) > 1:
            found[name] = max(means) - min(means)
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))
