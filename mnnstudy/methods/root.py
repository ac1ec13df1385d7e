"""The root stage: a flat network with the centre loss. It is also all of the method `flat`."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mnnstudy.data.batches import Batches
from mnnstudy.methods.evaluation import Predictions, batch_accuracy, predict_flat
from mnnstudy.methods.task import Context, StageTask
from mnnstudy.models.centers import center_loss, move_centers
from mnnstudy.models.network import FlatNetwork, ModularNetwork
from mnnstudy.spec.stages import JointSpec, RootSpec
from mnnstudy.training.engine import Engine
from mnnstudy.training.optimizers import SGD
from mnnstudy.training.seeds import derive_seed


def new_flat_network(backbone: str, context: Context) -> FlatNetwork:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(context.seed, "weights"))
        return FlatNetwork(backbone, context.data.shape[2], len(context.data.classes))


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


class RootTask(StageTask):
    network: FlatNetwork

    def __init__(self, spec: RootSpec, context: Context) -> None:
        super().__init__(spec, context)
        self.spec = spec
        self.network = self.engine.place(new_flat_network(spec.backbone, context))
        self.optimizer = SGD(self.network.parameters(), spec.fit)

    def begin_epoch(self, epoch: int) -> None:
        self.network.train()

    def step(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        root = RootPass(self.engine, self.network, images)
        loss = root.loss(labels, self.network.centers, self.spec)
        self.engine.backward(loss)
        self.optimizer.step()
        move_centers(root.features, labels, self.network.centers)
        return loss, batch_accuracy(root.logits, labels)

    def end_epoch(self, epoch: int) -> dict[str, float]:
        return self.predict(self.validation).validation_scores(self.validation.labels)

    def predict(self, split: Batches) -> Predictions:
        return predict_flat(self.engine, self.network, split)
