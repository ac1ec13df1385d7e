"""SMNN (Chowdhury and Zhao, 2019): the experts that correct a router."""

import torch

from mnnstudy.models.committees import SelectiveNetwork
from mnnstudy.models.network import FlatNetwork
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import ExpertsSpec
from mnnstudy.store.records import HierarchyRecord
from mnnstudy.training import grouping
from mnnstudy.training.subproblems import Subproblem, SubproblemsTask, members_of
from mnnstudy.training.task import Context, Weights


class ExpertsTask(SubproblemsTask):
    network: SelectiveNetwork

    def __init__(self, spec: ExpertsSpec, context: Context) -> None:
        super().__init__(spec, context)
        if "affiliation" in (weights := context.parents[0]):  # trained experts, under another rule
            network = self.build_network(spec, self.data, weights)
            network.load_state_dict(weights)
        else:
            network = _network(spec, context.parent_flat(spec.backbone))
        self.network = self.engine.place(network)
        everything = list(range(len(self.data.classes)))  # Eq. 1 reads the outputs of neighbours
        experts = zip(network.branches, members_of(network.affiliation), strict=True)
        subproblems = [
            Subproblem(net, own, everything, own_share=spec.own_share) for net, own in experts
        ]
        self.set_subproblems(subproblems if spec.fit.epochs else [])

    @staticmethod
    def build_network(spec: ExpertsSpec, data: DataInfo, weights: Weights) -> SelectiveNetwork:
        return _network(spec, FlatNetwork(spec.backbone, data))

    def final_metrics(self) -> dict[str, float]:
        return grouping.size_metrics(self.network.affiliation)

    def hierarchy(self) -> HierarchyRecord:
        classes = self.data.classes
        return grouping.fixed_record(classes, self.network.affiliation, torch.arange(len(classes)))


def _network(spec: ExpertsSpec, router: FlatNetwork) -> SelectiveNetwork:
    return SelectiveNetwork(router, spec.classes, spec.top_n, spec.correction)
