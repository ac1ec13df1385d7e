"""HD-CNN (Yan et al., 2015) and our stand-in for HCVI: branches that know their own classes alone.

Axes: B sample, N class, K branch.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mnnstudy.models.committees import SpecialistNetwork
from mnnstudy.models.network import FlatNetwork
from mnnstudy.models.routing import mixture, route
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import ClustersSpec, FineSpec, FinetuneSpec
from mnnstudy.store.records import HierarchyRecord
from mnnstudy.training import grouping
from mnnstudy.training.evaluation import batch_accuracy, outputs
from mnnstudy.training.loop import derive_seed
from mnnstudy.training.optimizers import SGD
from mnnstudy.training.subproblems import Subproblem, SubproblemsTask, members_of
from mnnstudy.training.task import Context, StageTask, Weights


def _threshold(spec: FineSpec | ClustersSpec) -> float:
    if isinstance(spec, ClustersSpec):
        return 1.0
    return 1 / (spec.beta * spec.K) if spec.beta else -1.0


class _SpecialistTask(StageTask):
    network: SpecialistNetwork

    @staticmethod
    def build_network(
        spec: FineSpec | ClustersSpec, data: DataInfo, weights: Weights
    ) -> SpecialistNetwork:
        flat = FlatNetwork(spec.backbone, data)
        return SpecialistNetwork(flat, weights["affiliation"], weights["nearest"], _threshold(spec))

    def final_metrics(self) -> dict[str, float]:
        return grouping.size_metrics(self.network.affiliation)

    def hierarchy(self) -> HierarchyRecord:
        network = self.network
        threshold = network.threshold if 0 < network.threshold < 1 else 0
        return grouping.fixed_record(
            self.data.classes, network.affiliation, network.nearest, threshold
        )


class SpecialiseTask(_SpecialistTask, SubproblemsTask):
    """Groups the classes, and trains a branch for each group on the frozen trunk."""

    def __init__(self, spec: FineSpec | ClustersSpec, context: Context) -> None:
        super().__init__(spec, context)
        flat = self.engine.place(context.parent_flat(spec.backbone))
        seed = derive_seed(context.seed, "groups")
        if isinstance(spec, FineSpec):
            held_out = context.held_out()
            logits_BN, labels = outputs(self.engine, flat, held_out), held_out.labels
            nearest_N = grouping.spectral(grouping.confusion(logits_BN, labels), spec.K, seed)
            affiliation_NK = with_overlap(logits_BN.softmax(dim=1), labels, nearest_N, spec.gamma)
        else:
            features = F.normalize(outputs(self.engine, _Features(flat), self.train))
            means = grouping.class_means(features, self.train.labels, len(self.data.classes))
            nearest_N = grouping.by_validity(means, spec.max_groups, seed)
            affiliation_NK = F.one_hot(nearest_N)
        network = SpecialistNetwork(flat.cpu(), affiliation_NK, nearest_N, _threshold(spec))
        if isinstance(spec, FineSpec) and spec.fit.epochs:  # HD-CNN begins their last layer anew
            with context.initialising(spec.name):
                for branch in network.branches:
                    branch.get_submodule("classifier").reset_parameters()  # type: ignore[operator]
        self.network = self.engine.place(network)
        groups = zip(network.branches, members_of(affiliation_NK), strict=True)
        self.set_subproblems(
            [Subproblem(branch, own, own) for branch, own in groups], network.trunk
        )


class _Features(nn.Module):
    def __init__(self, flat: FlatNetwork) -> None:
        super().__init__()
        self.flat = flat

    def forward(self, images: Tensor) -> Tensor:
        return self.flat.root.features(self.flat.trunk(images))


def with_overlap(
    probabilities_BN: Tensor, labels_B: Tensor, nearest_N: Tensor, gamma: float
) -> Tensor:
    """A class also joins each group that gets 1 / (gamma K) of the belief in its images."""
    disjoint_NK = F.one_hot(nearest_N).float()
    belief_NK = grouping.class_means(probabilities_BN, labels_B, len(nearest_N)) @ disjoint_NK
    return (belief_NK >= 1 / (gamma * disjoint_NK.shape[1])).float().maximum(disjoint_NK)


class FinetuneTask(_SpecialistTask):
    """HD-CNN's last stage: everything trains on the weighted mean of all branches."""

    def __init__(self, spec: FinetuneSpec, context: Context) -> None:
        super().__init__(spec, context)
        self._consistency = spec.consistency
        self.network = self.build_network(spec, self.data, context.parents[0])
        self.network.load_state_dict(context.parents[0])
        self.optimizer = SGD(self.engine.place(self.network).parameters(), spec.fit)
        self._shares_K = F.normalize(
            self.network.affiliation[self.train.labels].sum(dim=0), p=1, dim=0
        )

    def begin_epoch(self, epoch: int) -> None:
        self.network.train()

    def step(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        network = self.network
        with self.engine.autocast():
            maps = network.trunk(images)
            root_logits_BN = network.root(maps).float()
        branches = self.engine.fan_out(network.branches, [maps] * len(network.branches))
        belief_KB = route(root_logits_BN, network.affiliation, 0).probability_KB
        logits_BN = mixture(torch.stack(branches).float(), belief_KB, network.affiliation)
        loss = F.cross_entropy(logits_BN, labels, label_smoothing=self.fit.label_smoothing)
        loss = loss + self._consistency * inconsistency(belief_KB, self._shares_K)
        self.engine.backward(loss)
        self.optimizer.step()
        return loss, batch_accuracy(logits_BN, labels)


def inconsistency(belief_KB: Tensor, shares_K: Tensor) -> Tensor:
    """How far the root's mean belief in each group has left that group's share of the images."""
    return 0.5 * (shares_K - belief_KB.mean(dim=1)).square().sum()
