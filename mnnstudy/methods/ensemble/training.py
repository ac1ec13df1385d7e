"""The members, and the network that averages them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mnnstudy.methods.ensemble import EnsembleSpec, MemberSpec
from mnnstudy.methods.flat import RootSpec
from mnnstudy.methods.flat.training import RootTask
from mnnstudy.models.network import FlatNetwork, RoutedNetwork
from mnnstudy.models.routing import Routing, as_logits
from mnnstudy.spec.costs import BackboneCost, Cost
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.training.loop import generator
from mnnstudy.training.task import Context, UntrainedTask, Weights


class _NoRoot(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.new_zeros(len(images), 0)


class EnsembleNetwork(RoutedNetwork):
    """Whole networks that all answer, with the mean of their probabilities."""

    root_is_classifier = False

    def __init__(self, members: Sequence[FlatNetwork]) -> None:
        super().__init__()
        self.trunk, self.root, self.branches = nn.Identity(), _NoRoot(), nn.ModuleList(members)

    def route(self, root_outputs: Tensor) -> Routing:
        everyone_KB = root_outputs.new_ones(len(self.branches), len(root_outputs))
        return Routing(everyone_KB / len(self.branches), everyone_KB)

    def combine(self, logits_KBN: Tensor, routing: Routing, root_outputs: Tensor) -> Tensor:
        return as_logits(logits_KBN.softmax(dim=2).mean(dim=0))

    def costs(self, load_K: Sequence[float], backbone: BackboneCost) -> tuple[Cost, Cost]:
        return len(load_K) * backbone.whole, len(load_K) * backbone.whole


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
