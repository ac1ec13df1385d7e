"""What each arm and each sensitivity value changes, against the base."""

from dataclasses import dataclass

from mnnstudy.analysis.intervals import Effect, Estimate, estimate, paired_effect
from mnnstudy.analysis.view import StudyView
from mnnstudy.spec.settings import Value
from mnnstudy.store.records import Role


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
    by_seed: dict[int, float]
    is_base: bool

    @property
    def estimate(self) -> Estimate:
        return estimate(self.by_seed.values())


def sensitivity_curves(view: StudyView, metric: str) -> dict[str, list[CurvePoint]]:
    """For each swept setting, its values: numbers in order, anything else as it was written."""
    curves: dict[str, list[CurvePoint]] = {}
    for role in view.roles:
        if role.design == "sensitivity":
            [(name, value)] = role.changes.items()
            point = CurvePoint(value, view.by_seed(role.trial, metric), role.trial == view.base)
            curves.setdefault(name, []).append(point)
    for points in curves.values():
        if is_numeric(points):
            points.sort(key=lambda point: float(point.value or 0))
    return curves


def is_numeric(points: list[CurvePoint]) -> bool:
    return all(type(point.value) in (int, float) for point in points)
