import pytest

from mnnstudy.search.pruning import STEPS, Pruner, steps_reached


@pytest.mark.parametrize("epochs", [1, 3, 10, 200])
def test_every_length_reaches_each_tenth_once(epochs):
    reached = [step for epoch in range(1, epochs + 1) for step in steps_reached(epoch, epochs)]
    assert reached == list(range(1, STEPS + 1))
    assert 5 in steps_reached(-(-epochs // 2), epochs)


def is_pruned(judge, trial, stage, value):
    pruned = any(judge.should_prune(trial, stage, step, value) for step in range(1, STEPS + 1))
    judge.close(trial)
    return pruned


@pytest.mark.parametrize("pruner", ["median", "asha", "hyperband"])
@pytest.mark.parametrize(("objective", "sign"), [("val_accuracy", 1), ("val_loss", -1)])
def test_a_run_is_compared_with_its_like_alone(pruner, objective, sign):
    judge = Pruner(pruner, objective)
    for number in range(12):
        assert not is_pruned(judge, f"good {number}", "joint", sign * (0.8 + number / 100))
    assert is_pruned(judge, "poor", "joint", sign * 0.3)
    assert not is_pruned(judge, "flat", "root", sign * 0.3)
