import math

import numpy as np
import pytest
from scipy import stats

from mnnstudy.analysis.intervals import estimate, paired_effect


@pytest.mark.parametrize("count", [2, 3, 10])
def test_intervals_agree_with_scipy(count):
    base, trial = np.random.default_rng(count).normal(0.7, 0.01, (2, count)).tolist()
    found = estimate(base)
    expected = stats.t.interval(0.95, count - 1, np.mean(base), stats.sem(base))
    assert (found.mean - found.half_width, found.mean + found.half_width) == pytest.approx(expected)
    found = paired_effect(dict(enumerate(trial)), dict(enumerate(base))).difference
    expected = tuple(stats.ttest_rel(trial, base).confidence_interval())
    assert (found.mean - found.half_width, found.mean + found.half_width) == pytest.approx(expected)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_intervals_cover_the_truth_95_times_in_100(count):
    random = np.random.default_rng(0)
    means = differences = 0
    for _ in range(3000):
        luck = random.normal(0, 0.02, count)  # of the seed, which both runs share
        base, trial = (
            dict(enumerate(mean + luck + random.normal(0, 0.003, count))) for mean in (0.7, 0.707)
        )
        found, effect = estimate(base.values()), paired_effect(trial, base).difference
        means += abs(found.mean - 0.7) <= found.half_width
        differences += abs(effect.mean - 0.007) <= effect.half_width
    assert means / 3000 == pytest.approx(0.95, abs=0.012)
    assert differences / 3000 == pytest.approx(0.95, abs=0.012)


def test_pairing_is_by_seed_and_not_by_position():
    effect = paired_effect({2: 0.91, 1: 0.511, 0: 0.709, 7: 0.0}, {0: 0.7, 1: 0.5, 2: 0.9, 3: 1.0})
    assert (effect.verdict, effect.difference.count) == ("higher", 3)
    assert effect.difference.mean == pytest.approx(0.01)


def test_one_seed_or_no_spread_gives_no_interval():
    assert math.isnan(estimate([0.7]).half_width)
    assert paired_effect({0: 0.8}, {0: 0.7}).verdict == "one seed: no interval"
    assert (
        paired_effect({0: 0.8, 1: 0.3}, {0: 0.7, 1: 0.2}).verdict
        == "same in every seed: no interval"
    )


def test_the_seeds_needed_have_the_power_promised():
    effect = paired_effect({0: -0.005, 1: 0.005, 2: 0.015}, dict.fromkeys(range(3), 0.0))
    assert (effect.verdict, effect.seeds_needed) == (
        "within noise",
        34,
    )  # as tables give for d = 0.5
