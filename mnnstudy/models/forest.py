"""A fitted random forest as tensors, so that it is stored and run as networks are, with no pickle.

Axes: B sample, T tree.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from mnnstudy.models.cost import Cost
from mnnstudy.models.network import Network
from mnnstudy.models.routing import as_logits


class Forest(Network):
    roots: Tensor  # each tree's first node; the rest have a row for each node of all the trees
    features: Tensor
    thresholds: Tensor
    successors: Tensor  # for a value at most the threshold, and for one above; a leaf's are itself
    labels: Tensor

    def __init__(self, tensors: Mapping[str, Tensor], classes: int) -> None:
        super().__init__()
        self._classes = classes
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    def forward(self, images: Tensor) -> Tensor:
        """Each tree votes for its leaf's commonest class."""
        values, nodes_BT = images.flatten(1), self.roots.expand(len(images), -1)
        while True:
            is_above = values.gather(1, self.features[nodes_BT].long()) > self.thresholds[nodes_BT]
            before, nodes_BT = nodes_BT, self.successors[nodes_BT, is_above.int()]
            if torch.equal(before, nodes_BT):
                break
        votes = values.new_zeros(len(images), self._classes)
        votes.scatter_add_(1, self.labels[nodes_BT].long(), values.new_ones(nodes_BT.shape))
        return as_logits(votes / len(self.roots))

    def costs(self, load_K: Sequence[float]) -> tuple[Cost, Cost]:
        """It multiplies nothing, and its nodes count as its parameters."""
        return Cost(parameters=len(self.labels)), Cost(parameters=len(self.labels))

    def pathways(self) -> tuple[nn.Module | None, Sequence[nn.Module | None]]:
        return None, []
