"""An ensemble of whole networks. Each member is a stage, so they train side by side."""

import torch

from mnnstudy.methods.root import RootTask
from mnnstudy.models.committees import EnsembleNetwork
from mnnstudy.models.network import FlatNetwork
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import EnsembleSpec, MemberSpec, RootSpec
from mnnstudy.training.loop import generator
from mnnstudy.training.task import Context, UntrainedTask, Weights


class MemberTask(RootTask):
    def __init__(self, spec: MemberSpec, context: Context) -> None:
        super().__init__(RootSpec(spec.backbone, spec.fit, 0.0), context, spec.name)
        self.name = spec.name
        if spec.bootstrap:
            count, random = len(self.train), generator(context.seed, spec.name, "bootstrap")
            self.images = torch.randint(count, (count,), generator=random)


class EnsembleTask(UntrainedTask):
    def __init__(self, spec: EnsembleSpec, context: Context) -> None:
        super().__init__(spec, context)
        members = [context.parent_flat(spec.backbone, place) for place in range(spec.members)]
        self.network = self.engine.place(EnsembleNetwork(members))

    @staticmethod
    def build_network(spec: EnsembleSpec, data: DataInfo, weights: Weights) -> EnsembleNetwork:
        return EnsembleNetwork([FlatNetwork(spec.backbone, data) for _ in range(spec.members)])
