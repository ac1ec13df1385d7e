"""A grid's runs, averaged over all but one or two of its settings."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from mnnstudy.analysis.view import StudyView
from mnnstudy.spec.method import Value
from mnnstudy.store.records import RunRecord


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
        if (
            len(means := [mean_of(runs, metric) for runs in cells(view, [name], metric).values()])
            > 1
        ):
            found[name] = max(means) - min(means)
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))
