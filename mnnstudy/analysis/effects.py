"""What each arm and each sensitivity value changes, against the base."""

from dataclasses import dataclass

from mnnstudy.analysis.grid import in_order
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
