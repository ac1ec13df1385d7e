"""All branches as one network, whose layers each take every branch's samples in one kernel.

Axes: B sample, N class, K branch, D feature.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from mnnstudy.models.cost import Shape, kernel_for
from mnnstudy.models.layers import NORM_TENSORS
from mnnstudy.models.network import Head
from mnnstudy.models.routing import Routing
from mnnstudy.spec.stages import Fit
from mnnstudy.training.dispatch import MIN_CAPACITY, Assignment, Capacities, Team, ranked
from mnnstudy.training.engine import Engine
from mnnstudy.training.optimizers import SGD

if TYPE_CHECKING:
    from mnnstudy.kernels.convolution import Convolution
    from mnnstudy.kernels.norm import Norm


def team_of(engine: Engine, branches: nn.ModuleList, shape: Shape) -> Team:
    """The branches must be in their place on the engine, and stay there."""
    head = branches[0]
    assert isinstance(head, Head)
    is_chain = all(isinstance(each, nn.Conv2d | nn.BatchNorm2d) for _, each in head.body.leaders())
    if engine.fuses and is_chain and not head.flattens and kernel_for(shape) == (3, 3):
        return StackedTeam(engine, branches)
    return Team(engine, branches)


class StackedTeam(Team):
    """It reads each branch's load on the device, so no sample is dropped and no room is wasted.

    The branches' own tensors become views of the stacked ones, and so stay true.
    """

    def __init__(self, engine: Engine, branches: nn.ModuleList) -> None:
        from mnnstudy.kernels.convolution import Convolution

        super().__init__(engine, branches)
        self.needs_capacities = False
        # Each branch holds memory for a whole batch, so many branches get smaller ones.
        self.evaluation_values //= math.ceil(len(branches) / 10)
        self._classifier = [self._stack(f"classifier.{name}") for name in ("weight", "bias")]
        self._layers: list[tuple[Convolution, Norm]] = []
        head = branches[0]
        assert isinstance(head, Head)
        for place in (n for n, each in enumerate(head.body) if isinstance(each, nn.BatchNorm2d)):
            weights = self._stack(f"body.{place - 1}.weight")
            norm = head.body.norm(place, *(self._stack(f"body.{place}.{n}") for n in NORM_TENSORS))
            self._layers.append((Convolution(weights, engine.dtype, engine.mark), norm))

    def optimizer(self, fit: Fit, *others: nn.Module) -> SGD:
        norms = [tensor for _, norm in self._layers for tensor in (norm.weight, norm.bias)]
        parameters = [*nn.ModuleList(others).parameters(), *norms, *self._classifier]
        return _StackedSGD(parameters, fit, [layer for layer, _ in self._layers], self.engine)

    def train(self) -> None:
        super().train()
        for convolution, _ in self._layers:  # a checkpoint may have been loaded
            convolution.round()

    def in_turns(self, maps: Tensor) -> Tensor:
        maps_KB = maps.permute(0, 2, 3, 1).contiguous().unflatten(0, (len(self.branches), -1))
        counts_K = maps.new_full(maps_KB.shape[:1], maps_KB.shape[1], dtype=torch.int32)
        return self._logits(self._features(maps_KB, counts_K)).flatten(0, 1)

    def assign(
        self, routing: Routing, capacities: Capacities | None = None, multiple: int = 1
    ) -> Assignment:
        """Any capacities are those of dense dispatch: the whole batch."""
        samples, ranked_KB = routing.active_KB.shape[1], ranked(routing)
        counts_K = routing.active_KB.detach().sum(dim=1, dtype=torch.int32)
        counts_K = counts_K.clamp(samples if capacities else MIN_CAPACITY, samples)
        rank_KB = ranked_KB.argsort(dim=1)
        chosen_KB = rank_KB < counts_K[:, None]

        def run(maps: Tensor) -> Tensor:
            maps_KB = _Gather.apply(maps.permute(0, 2, 3, 1), ranked_KB, rank_KB, chosen_KB)
            features_KBD = torch.take_along_dim(
                self._features(maps_KB, counts_K), rank_KB[..., None], dim=1
            )
            is_chosen = chosen_KB[..., None]
            return self._logits(features_KBD.where(is_chosen, 0)) * is_chosen

        return Assignment(routing.active_KB * chosen_KB, run)

    def _features(self, maps_KB: Tensor, counts_K: Tensor) -> Tensor:
        """Past a branch's count, they are whatever the memory held."""
        for convolution, norm in self._layers:
            maps_KB = norm(convolution(maps_KB, counts_K), counts_K, self.branches.training)
        return maps_KB.mean(dim=(2, 3))

    def _logits(self, features_KBD: Tensor) -> Tensor:
        weight_KND, bias_KN = self._classifier
        with self.engine.autocast():
            return torch.baddbmm(bias_KN[:, None], features_KBD, weight_KND.mT).float()

    def _stack(self, name: str) -> Tensor:
        tensors = [branch.state_dict(keep_vars=True)[name] for branch in self.branches]
        is_filter = tensors[0].dim() == 4  # those keep their channels last
        stack = torch.stack([t.data.movedim(1, 3) if is_filter else t.data for t in tensors])
        for tensor, row in zip(tensors, stack, strict=True):
            tensor.data = row.movedim(3, 1) if is_filter else row
        return stack.detach().requires_grad_(tensors[0].requires_grad)


class _Gather(torch.autograd.Function):
    """Each branch's samples in its own order. Autograd would add their gradients up atomically."""

    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, ranked_KB: Tensor, rank_KB: Tensor, chosen_KB: Tensor
    ) -> Tensor:
        ctx.save_for_backward(rank_KB, chosen_KB)
        rows = maps.flatten(1).index_select(0, ranked_KB.flatten())
        return rows.view(*ranked_KB.shape, *maps.shape[1:])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rank_KB, chosen_KB = ctx.saved_tensors
        branch_K = torch.arange(len(rank_KB), device=rank_KB.device)
        by_sample = gradient.flatten(2)[branch_K[:, None], rank_KB].where(chosen_KB[..., None], 0)
        return by_sample.sum(dim=0).view(gradient.shape[1:]), None, None, None


class _StackedSGD(SGD):
    """The convolutions take their steps in the background, from the end of their backward pass.

    That work is bound by memory, and what the rest of the step has left is small kernels.
    """

    def __init__(
        self,
        parameters: Sequence[Tensor],
        fit: Fit,
        convolutions: Sequence["Convolution"],
        engine: Engine,
    ) -> None:
        super().__init__(parameters, fit)
        self._convolutions, self._engine = convolutions, engine

    def state(self) -> dict[str, Tensor]:
        momenta = {f"sgd.stack{n}": each.momentum for n, each in enumerate(self._convolutions)}
        return super().state() | momenta

    def step(self) -> None:
        rule = (self.lr, self._fit.momentum, self._fit.weight_decay)
        steps: list[Callable[[], None]] = [partial(c.descend, *rule) for c in self._convolutions]
        self._engine.meanwhile(steps, self._convolutions[0].passed, super().step)
