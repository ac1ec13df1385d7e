"""The routers and combiners of HD-CNN, HCVI, the ensemble and SMNN.

Axes: B sample, N class, K branch.
"""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from mnnstudy.models.cost import Cost
from mnnstudy.models.network import BranchedNetwork, FlatNetwork, RoutedNetwork
from mnnstudy.models.routing import Routing, as_logits, mixture, route


class SpecialistNetwork(BranchedNetwork):
    """Each branch answers among its own classes, weighted by the root's belief in them.

    A branch answers if that belief is over the threshold, and the likeliest always does: HD-CNN's
    is low, and HCVI's is 1.
    """

    affiliation: Tensor
    nearest: Tensor  # each class's own branch, before any overlap

    def __init__(
        self, flat: FlatNetwork, affiliation_NK: Tensor, nearest_N: Tensor, threshold: float
    ) -> None:
        super().__init__(flat, affiliation_NK.shape[1])
        self.threshold = threshold
        self.register_buffer("affiliation", affiliation_NK.float().clone())
        self.register_buffer("nearest", nearest_N.clone())

    def route(self, root_outputs: Tensor) -> Routing:
        return route(root_outputs, self.affiliation, self.threshold)

    def combine(self, logits_KBN: Tensor, routing: Routing, root_outputs: Tensor) -> Tensor:
        weights_KB = routing.probability_KB * routing.active_KB.detach()
        return mixture(logits_KBN, weights_KB, self.affiliation)


class _NoRoot(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.new_zeros(len(images), 0)


class EnsembleNetwork(RoutedNetwork):
    """Whole networks that all answer, with the mean of their probabilities."""

    root_is_classifier = False

    def __init__(self, members: Sequence[FlatNetwork]) -> None:
        super().__init__()
        self.trunk, self.root, self.branches = nn.Identity(), _NoRoot(), nn.ModuleList(members)
        self._cost = len(members) * members[0].cost

    def route(self, root_outputs: Tensor) -> Routing:
        everyone_KB = root_outputs.new_ones(len(self.branches), len(root_outputs))
        return Routing(everyone_KB / len(self.branches), everyone_KB)

    def combine(self, logits_KBN: Tensor, routing: Routing, root_outputs: Tensor) -> Tensor:
        return as_logits(logits_KBN.softmax(dim=2).mean(dim=0))

    def costs(self, load_K: Sequence[float]) -> tuple[Cost, Cost]:
        return self._cost, self._cost


class SelectiveNetwork(RoutedNetwork):
    """SMNN: a router, and a ring of experts that each start as a copy of it."""

    affiliation: Tensor

    def __init__(
        self, router: FlatNetwork, expert_classes: int, top_n: int, correction: str
    ) -> None:
        super().__init__()
        classes = len(router.centers)
        self.trunk, self.root = nn.Identity(), router
        self.branches = nn.ModuleList(deepcopy(router) for _ in range(classes))
        self.register_buffer("affiliation", ring(classes, expert_classes))
        self._top_n, self._correction, self._cost = top_n, correction, router.cost

    def route(self, root_outputs: Tensor) -> Routing:
        """Every expert that holds one of the router's top classes."""
        belief_KB = route(root_outputs, self.affiliation, 1).probability_KB
        return Routing(belief_KB, (self._top(root_outputs) @ self.affiliation > 0).T.float())

    def combine(self, logits_KBN: Tensor, routing: Routing, root_outputs: Tensor) -> Tensor:
        """Eq. 2, among the router's top classes."""
        voters_KBN = routing.active_KB[..., None].expand_as(logits_KBN)
        if self._correction == "holders":
            voters_KBN = voters_KBN * self.affiliation.T[:, None]
        is_local = self._correction != "all"
        votes_KBN = among_neighbours(logits_KBN) if is_local else logits_KBN.softmax(dim=2)
        mean_BN = (votes_KBN * voters_KBN).sum(dim=0) / voters_KBN.sum(dim=0).clamp_min(1)
        corrected_BN = (mean_BN * root_outputs.softmax(dim=1) + 1e-30) * self._top(root_outputs)
        return as_logits(corrected_BN / corrected_BN.sum(dim=1, keepdim=True))

    def costs(self, load_K: Sequence[float]) -> tuple[Cost, Cost]:
        return (1 + sum(load_K)) * self._cost, (1 + len(load_K)) * self._cost

    def _top(self, root_logits_BN: Tensor) -> Tensor:
        top = root_logits_BN.topk(self._top_n, dim=1).indices
        return torch.zeros_like(root_logits_BN).scatter_(1, top, 1)


def ring(classes: int, width: int) -> Tensor:
    """Round robin: expert k holds class k and the next ones, and the last wraps round."""
    labels = torch.arange(classes)
    return ((labels[:, None] - labels) % classes < width).float()


def among_neighbours(logits: Tensor) -> Tensor:
    """Eq. 1 of the poster: each class's softmax against the class before it and the one after."""
    three = torch.stack([logits, logits.roll(1, dims=-1), logits.roll(-1, dims=-1)])
    return three.softmax(dim=0)[0]
