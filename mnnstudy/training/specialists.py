"""What HD-CNN and HCVI share: branches that know their own classes alone.

Axes: B sample, N class, K branch.
"""

from typing import Any

from torch import Tensor

from mnnstudy.models.network import BranchedNetwork, FlatNetwork
from mnnstudy.models.routing import Routing, mixture, route
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.store.records import HierarchyRecord
from mnnstudy.training.grouping import fixed_record, size_metrics
from mnnstudy.training.subproblems import Subproblem, SubproblemsTask, members_of
from mnnstudy.training.task import StageTask, Weights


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


class SpecialistTask(StageTask):
    network: SpecialistNetwork

    @staticmethod
    def build_network(spec: Any, data: DataInfo, weights: Weights) -> SpecialistNetwork:
        flat = FlatNetwork(spec.backbone, data)
        return SpecialistNetwork(flat, weights["affiliation"], weights["nearest"], spec.threshold)

    def final_metrics(self) -> dict[str, float]:
        return size_metrics(self.network.affiliation)

    def hierarchy(self) -> HierarchyRecord:
        network = self.network
        threshold = network.threshold if 0 < network.threshold < 1 else 0
        return fixed_record(self.data.classes, network.affiliation, network.nearest, threshold)


class SpecialiseTask(SpecialistTask, SubproblemsTask):
    def specialise(self, network: SpecialistNetwork) -> None:
        """Have each branch learn its own classes, on the frozen trunk."""
        self.network = self.engine.place(network)
        groups = zip(network.branches, members_of(network.affiliation), strict=True)
        self.set_subproblems([Subproblem(net, own, own) for net, own in groups], network.trunk)
