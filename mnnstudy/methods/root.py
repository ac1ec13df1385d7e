"""The root stage: a flat network with the centre loss. It is also all of the method `flat`."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mnnstudy.models.centers import center_loss, move_centers
from mnnstudy.models.network import FlatNetwork, ModularNetwork
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import JointSpec, RootSpec, StageSpec
from mnnstudy.training.engine import Engine
from mnnstudy.training.evaluation import batch_accuracy
from mnnstudy.training.optimizers import SGD
from mnnstudy.training.task import Context, StageTask, Weights


class RootPass:
    """A batch's way through the trunk and the root."""

    def __init__(
        self, engine: Engine, network: FlatNetwork | ModularNetwork, images: Tensor
    ) -> None:
        with engine.autocast():
            self.maps = network.trunk(images)
            features = network.root.features(self.maps)
            self.logits = network.root.classifier(features).float()
        self.features = features.float()

    def loss(self, labels: Tensor, centers: Tensor, spec: RootSpec | JointSpec) -> Tensor:
        """Eq. 11."""
        loss = F.cross_entropy(self.logits, labels, label_smoothing=spec.fit.label_smoothing)
        if spec.center_weight:
            loss = loss + spec.center_weight * center_loss(self.features, labels, centers)
        return loss


class FlatTask(StageTask):
    """Trains a new flat network, and with it `helpers`, which serve the loss and are not stored."""

    network: FlatNetwork

    def __init__(
        self, spec: StageSpec, context: Context, *purpose: str, helpers: nn.Module | None = None
    ) -> None:
        super().__init__(spec, context)
        self.network = self.engine.place(context.new_flat(spec.backbone, *purpose))
        self._helpers = self.engine.place(helpers or nn.Identity())
        self.optimizer = SGD([*self.network.parameters(), *self._helpers.parameters()], spec.fit)

    @staticmethod
    def build_network(spec: StageSpec, data: DataInfo, weights: Weights) -> FlatNetwork:
        return FlatNetwork(spec.backbone, data)

    def state(self) -> dict[str, Tensor]:
        return super().state() | self._helpers.state_dict(prefix="helpers.")

    def begin_epoch(self, epoch: int) -> None:
        self.network.train()


class RootTask(FlatTask):
    def __init__(self, spec: RootSpec, context: Context, *purpose: str) -> None:
        super().__init__(spec, context, *purpose)
        self.spec = spec
        self.images = torch.arange(len(self.train))
        if spec.holds_out:
            self.images = self.images[~context.is_held_out]

    def order(self, random: torch.Generator) -> Tensor:
        return self.batched(self.images, random)

    def step(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        root = RootPass(self.engine, self.network, images)
        loss = root.loss(labels, self.network.centers, self.spec)
        self.engine.backward(loss)
        self.optimizer.step()
        move_centers(root.features, labels, self.network.centers)
        return loss, batch_accuracy(root.logits, labels)
