"""A network's answers for a whole split, and their scores.

Axes: B sample, N class, K branch.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from mnnstudy.data.batches import Batches
from mnnstudy.models.network import FlatNetwork, ModularNetwork
from mnnstudy.models.routing import combine, route
from mnnstudy.training.dispatch import assign, exact_capacities, run_branches
from mnnstudy.training.engine import Engine


@dataclass(frozen=True)
class Predictions:
    logits_BN: Tensor
    root_logits_BN: Tensor
    active_BK: Tensor  # which branches answered; K is 0 for a flat network
    routing_BK: Tensor  # each branch's share of the root's belief

    def validation_scores(self, labels_B: Tensor) -> dict[str, float]:
        return {
            "val_accuracy": accuracy(self.logits_BN, labels_B),
            "val_loss": F.cross_entropy(self.logits_BN, labels_B).item(),
        }

    def routing_scores(self, labels_B: Tensor) -> dict[str, float]:
        return {
            "root_val_accuracy": accuracy(self.root_logits_BN, labels_B),
            "active_branches": self.active_BK.sum().item() / len(labels_B),
        }


def accuracy(logits_BN: Tensor, labels_B: Tensor) -> float:
    return (logits_BN.argmax(dim=1) == labels_B).sum().item() / len(labels_B)


def batch_accuracy(logits_BN: Tensor, labels_B: Tensor) -> Tensor:
    """The accuracy as a tensor, since a step reads nothing back."""
    return (logits_BN.argmax(dim=1) == labels_B).float().mean()


@torch.no_grad()
def predict_flat(engine: Engine, network: FlatNetwork, split: Batches) -> Predictions:
    network.eval()
    parts = []
    for images in split.in_order(engine.evaluation_values):
        with engine.autocast():
            parts.append(network.root(network.trunk(images)).float())
    logits_BN = torch.cat(parts)
    nobody_BK = logits_BN.new_zeros(len(split), 0)
    return Predictions(logits_BN, logits_BN, nobody_BK.bool(), nobody_BK)


@torch.no_grad()
def predict_modular(
    engine: Engine, network: ModularNetwork, split: Batches, all_branches: bool = False
) -> Predictions:
    """Eq. 2, running only the active branches and dropping no sample."""
    network.eval()
    threshold = -1.0 if all_branches else network.hierarchy.threshold
    parts = []
    for images in split.in_order(engine.evaluation_values):
        with engine.autocast():
            maps = network.trunk(images)
            root_logits_BN = network.root(maps).float()
        routing = route(root_logits_BN, network.hierarchy.affiliation, threshold)
        assignment = assign(routing, exact_capacities(routing, engine.evaluation_multiple))
        logits_KBN = run_branches(engine, network.branches, maps, assignment)
        active_KB = assignment.active_KB
        logits_BN = combine(logits_KBN, active_KB)
        parts.append((logits_BN, root_logits_BN, active_KB.T.bool(), routing.probability_KB.T))
    return Predictions(*(torch.cat(column) for column in zip(*parts, strict=True)))
