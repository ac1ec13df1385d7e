"""What Error-Driven and Tree-CNN share: a tree that grows as classes come.

Each increment is a stage. It decides where its new classes go, then trains what that changes.
"""

import torch
from torch import Tensor

from mnnstudy.models.tree import TreeNetwork, TreeNode
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import GrowthSpec
from mnnstudy.store.records import HierarchyRecord
from mnnstudy.training import grouping
from mnnstudy.training.evaluation import outputs
from mnnstudy.training.loop import generator
from mnnstudy.training.subproblems import SubproblemsTask
from mnnstudy.training.task import Context, Weights


class GrowthTask(SubproblemsTask):
    network: TreeNetwork

    def __init__(self, spec: GrowthSpec, context: Context) -> None:
        super().__init__(spec, context)
        self._classes = len(self.data.classes)
        order = torch.randperm(self._classes, generator=generator(context.seed, "class order"))
        self.new: list[int] = sorted(order.tensor_split(spec.increments)[spec.number - 1].tolist())
        if context.parents:
            self._set_tree(self.build_network(spec, self.data, context.parents[0]).top)

    @staticmethod
    def build_network(spec: GrowthSpec, data: DataInfo, weights: Weights) -> TreeNetwork:
        return TreeNetwork.from_weights(spec.backbone, data, weights)

    def final_metrics(self) -> dict[str, float]:
        return grouping.size_metrics(self.network.affiliation)

    def hierarchy(self) -> HierarchyRecord | None:
        """The leaves, once every class has come."""
        affiliation_NK = self.network.affiliation
        if not affiliation_NK.any(dim=1).all():
            return None
        return grouping.fixed_record(
            self.data.classes, affiliation_NK, affiliation_NK.argmax(dim=1)
        )

    def _set_tree(self, top: TreeNode) -> None:
        self.network = self._tree(top)

    def _tree(self, top: TreeNode) -> TreeNetwork:
        return self.engine.place(TreeNetwork(top, self._classes))

    def _class_means(self, module: torch.nn.Module, classes: list[int]) -> Tensor:
        """For each of these classes, which the module has never seen, its mean output."""
        images = self.train.of_classes(classes)
        return grouping.class_means(
            outputs(self.engine, module, images), images.labels, self._classes
        )[classes]
