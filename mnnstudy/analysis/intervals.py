"""Means over seeds with 95% intervals, and differences paired by seed."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from statistics import fmean, stdev

from scipy.special import stdtrit  # Student's t quantile, without the import of scipy.stats

MAX_SEEDS = 1000  # beyond this, "how many seeds would settle it" has no useful answer
_POWER = 0.8


@dataclass(frozen=True)
class Estimate:
    mean: float  # NaN without values
    half_width: float  # of Student's 95% interval; NaN unless the values differ
    count: int


def estimate(values: Collection[float]) -> Estimate:
    count = len(values)
    # Accuracy moves in whole images, so a few seeds can agree exactly by chance. An interval of no
    # width would then pass for certainty.
    if count < 2 or max(values) - min(values) < 1e-12:
        return Estimate(fmean(values) if values else math.nan, math.nan, count)
    return Estimate(fmean(values), _t(count, 0.975) * stdev(values) / math.sqrt(count), count)


@dataclass(frozen=True)
class Effect:
    difference: Estimate
    verdict: str
    seeds_needed: int | None = None  # in all, to settle one that is within noise

    @property
    def is_clear(self) -> bool:
        return self.verdict in ("higher", "lower")


def paired_effect(trial: dict[int, float], base: dict[int, float]) -> Effect:
    """The difference from base, over the seeds that both have.

    Runs with the same seed start from the same weights and see the same batches, and often share a
    root, so pairing takes out noise that comparing two means would leave in.
    """
    differences = [trial[seed] - base[seed] for seed in trial if seed in base]
    found = estimate(differences)
    if found.count < 2:
        return Effect(found, "one seed: no interval" if differences else "no seed to compare")
    if math.isnan(found.half_width):
        return Effect(found, "same in every seed: no interval")
    if abs(found.mean) > found.half_width:
        return Effect(found, "higher" if found.mean > 0 else "lower")
    return Effect(found, "within noise", _seeds_needed(differences))


def _seeds_needed(differences: list[float]) -> int | None:
    """The seeds that would show a difference of this size and spread four times out of five."""
    size, spread = abs(fmean(differences)), stdev(differences)
    for count in range(len(differences) + 1, MAX_SEEDS + 1):
        if (_t(count, 0.975) + _t(count, _POWER)) * spread <= size * math.sqrt(count):
            return count
    return None


@cache
def _t(count: int, quantile: float) -> float:
    return float(stdtrit(count - 1, quantile))
