"""Dispatch: each branch runs on the samples that it wants most.

Axes: B sample, N class, K branch.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mnnstudy.models.routing import Routing
from mnnstudy.spec.stages import Fit
from mnnstudy.training.engine import Engine
from mnnstudy.training.optimizers import SGD

Capacities = tuple[int, ...]

MIN_CAPACITY = 2  # BatchNorm needs two samples
CAPACITY_MULTIPLE = 16


@dataclass(frozen=True)
class Assignment:
    # The routing's gate where a sample was chosen and 0 elsewhere. A chosen sample that is under
    # the threshold is masked, as in the paper.
    active_KB: Tensor
    # From the trunk's maps to the logits as K x B x N, with zeros where a branch did not run.
    run: Callable[[Tensor], Tensor]


class Team:
    """The branches of one network, each run as the module that it is."""

    def __init__(self, engine: Engine, branches: nn.ModuleList) -> None:
        self.engine, self.branches = engine, branches
        self.needs_capacities = engine.static_shapes  # to train, since it cannot read its load
        self.evaluation_values = engine.evaluation_values

    def optimizer(self, fit: Fit, *others: nn.Module) -> SGD:
        """For the branches and these other modules."""
        return SGD(nn.ModuleList([*others, self.branches]).parameters(), fit)

    def train(self) -> None:
        """Call it as each epoch begins."""
        self.branches.train()

    def in_turns(self, maps: Tensor) -> Tensor:
        """The logits, where each branch in turn has an equal share of the samples."""
        return torch.cat(self.engine.fan_out(self.branches, maps.chunk(len(self.branches)))).float()

    def assign(
        self, routing: Routing, capacities: Capacities | None = None, multiple: int = 1
    ) -> Assignment:
        """With no capacities, every active sample finds room, rounded up to a multiple."""
        sizes = list(capacities or exact_capacities(routing, multiple))
        branches, samples = routing.active_KB.shape
        ranked_KB = ranked(routing)
        ranked_KB = ranked_KB + samples * torch.arange(branches, device=ranked_KB.device)[:, None]
        # The chosen pairs of a branch and a sample, as positions in K x B.
        slots = torch.cat([row[:size] for row, size in zip(ranked_KB, sizes, strict=True)])
        chosen = routing.active_KB.new_zeros(branches * samples).index_fill_(0, slots, 1)

        def run(maps: Tensor) -> Tensor:
            # Gathering with the channels last keeps that layout, forward and backward.
            gathered = maps.permute(0, 2, 3, 1).index_select(0, slots % samples)
            inputs = gathered.permute(0, 3, 1, 2).split(sizes)
            logits = torch.cat(self.engine.fan_out(self.branches, inputs)).float()
            spread = logits.new_zeros(branches * samples, logits.shape[1])
            return spread.index_copy(0, slots, logits).view(branches, samples, -1)

        return Assignment(routing.active_KB * chosen.view(branches, samples), run)


def ranked(routing: Routing) -> Tensor:
    """Each branch's samples, K x B, from the one that it wants most."""
    # Active samples come first: with gamma below 1 they need not be the most probable ones.
    priority_KB = routing.probability_KB.detach() + routing.active_KB.detach()
    return priority_KB.argsort(dim=1, descending=True, stable=True)


def exact_capacities(routing: Routing, multiple: int = 1) -> Capacities:
    """Room for every active sample of this batch. It reads the counts back from the device."""
    counts = routing.active_KB.detach().sum(dim=1).tolist()
    samples = routing.active_KB.shape[1]
    return tuple(min(samples, max(MIN_CAPACITY, _round_up(n, multiple))) for n in counts)


def planned_capacities(
    shares: Sequence[float], samples: int, current: Capacities | None
) -> Capacities:
    """Room for each branch's mean load plus two standard deviations.

    New capacities cost a new CUDA graph, so the current ones stay while they are enough and waste
    less than a third of a batch.
    """
    wanted = []
    for share in (min(share, 1.0) for share in shares):
        load = samples * share + 2 * math.sqrt(samples * share * (1 - share))
        wanted.append(min(samples, _round_up(max(load, 1), CAPACITY_MULTIPLE)))
    if current is None or any(want > have for want, have in zip(wanted, current, strict=True)):
        return tuple(wanted)
    return tuple(wanted) if sum(current) - sum(wanted) > samples / 3 else current


def _round_up(value: float, multiple: int) -> int:
    return multiple * math.ceil(value / multiple)
