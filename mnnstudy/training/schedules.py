"""Learning-rate schedules: the share of the peak rate, given the share of the stage done."""

_WARM_UP = 0.05


def step(done: float) -> float:
    """The paper's: a fifth of the rate after epochs 60, 120 and 160 of 200."""
    return 0.2 ** sum(done >= milestone for milestone in (0.3, 0.6, 0.8))


def linear(done: float) -> float:
    return min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))


SCHEDULES = {"step": step, "linear": linear}
