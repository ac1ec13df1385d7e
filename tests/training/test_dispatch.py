import torch
from torch import nn, tensor

from mnnstudy.models.routing import Routing
from mnnstudy.training.dispatch import assign, exact_capacities, planned_capacities, run_branches
from mnnstudy.training.engine import Engine

ROUTING = Routing(
    probability_KB=tensor([[0.9, 0.2, 0.6, 0.7], [0.1, 0.3, 0.4, 0.2]]),
    active_KB=tensor([[1.0, 0, 1, 1], [0, 1, 0, 0]]),
)


def test_a_branch_takes_its_likeliest_samples_and_masks_those_under_the_threshold():
    assignment = assign(ROUTING, (2, 2))
    assert assignment.slots.tolist() == [
        0,
        3,
        4 + 1,
        4 + 2,
    ]  # an active sample beats a likelier one
    assert assignment.active_KB.tolist() == [[1, 0, 0, 1], [0, 1, 0, 0]]


def test_logits_return_to_their_samples():
    maps = tensor([10.0, 20, 30, 40]).view(4, 1, 1, 1)
    logits = run_branches(
        Engine(), nn.ModuleList([nn.Flatten()] * 2), maps, assign(ROUTING, (2, 2))
    )
    assert torch.equal(logits[..., 0], tensor([[10.0, 0, 0, 40], [0, 20, 30, 0]]))


def test_exact_capacities_leave_batchnorm_two_samples():
    assert exact_capacities(ROUTING) == (3, 2)
    assert exact_capacities(ROUTING, multiple=128) == (4, 4)


def test_planned_capacities_are_the_mean_and_two_deviations():
    # 64 + 2 x 5.66 rounds up to 80, and 12.8 + 2 x 3.39 to 32.
    assert planned_capacities([0.5, 0.1, 0.0, 1.15], 128, (0, 0, 0, 0)) == (80, 32, 16, 128)


def test_capacities_change_only_when_too_small_or_wasteful():
    assert planned_capacities([0.5, 0.1], 128, (96, 48)) == (96, 48)
    assert planned_capacities([0.5, 0.1], 128, (128, 16)) == (80, 32)
    assert planned_capacities([0.5, 0.1], 128, (112, 48)) == (80, 32)


def test_a_capacity_that_grows_shrinks_no_other():
    assert planned_capacities([0.5, 0.1], 128, (96, 16)) == (96, 32)
