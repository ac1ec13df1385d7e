"""In the style of VT-CNN (Liu et al., 2018): a flat network that first learns coarse classes."""

from torch import Tensor, nn
from torch.nn import functional as F

from mnnstudy.methods.root import FlatTask
from mnnstudy.models.layers import Residual
from mnnstudy.spec.backbones import BACKBONES
from mnnstudy.spec.stages import LevelsSpec
from mnnstudy.store.records import HierarchyRecord
from mnnstudy.training import grouping
from mnnstudy.training.evaluation import batch_accuracy, outputs
from mnnstudy.training.loop import derive_seed
from mnnstudy.training.task import Context


class LevelsTask(FlatTask):
    """Its parent gives only the confusions. It starts afresh, from the same first weights."""

    def __init__(self, spec: LevelsSpec, context: Context) -> None:
        self.spec = spec
        engine, held_out = context.engine, context.held_out()
        logits = outputs(engine, engine.place(context.parent_flat(spec.backbone)), held_out)
        seed = derive_seed(context.seed, "communities")
        groups = grouping.communities(
            logits.softmax(dim=1), held_out.labels, spec.top_classes, seed
        )
        self.coarse_labels = groups.to(engine.device)
        layers = BACKBONES[spec.backbone].head
        depth = max(1, len(layers) // 3)  # for VGG16, its third block
        with context.initialising(spec.name):
            self.coarse = nn.Linear(layers[depth - 1].filters, len(context.data.classes))
        super().__init__(spec, context, helpers=self.coarse)
        body = self.network.root.body
        self._cut = [n + 1 for n, each in enumerate(body) if isinstance(each, nn.ReLU | Residual)][
            depth - 1
        ]
        self._groups = int(groups.max()) + 1
        self.coarse_weight = logits.new_zeros(())

    def begin_epoch(self, epoch: int) -> None:
        super().begin_epoch(epoch)
        self.coarse_weight.fill_(self.spec.coarse_weight * max(0, 1 - 2 * epoch / self.fit.epochs))

    def step(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        root = self.network.root
        with self.engine.autocast():
            maps = root.body[: self._cut](self.network.trunk(images))
            coarse_logits = self.coarse(maps.mean(dim=(2, 3)))[:, : self._groups].float()
            logits = root.classifier(root.pooled(root.body[self._cut :](maps))).float()
        fine, coarse = (
            F.cross_entropy(*pair, label_smoothing=self.fit.label_smoothing)
            for pair in ((logits, labels), (coarse_logits, self.coarse_labels[labels]))
        )
        loss = fine.lerp(coarse, self.coarse_weight)
        self.engine.backward(loss)
        self.optimizer.step()
        return loss, batch_accuracy(logits, labels)

    def final_metrics(self) -> dict[str, float]:
        return grouping.size_metrics(F.one_hot(self.coarse_labels))

    def hierarchy(self) -> HierarchyRecord:
        groups = self.coarse_labels
        return grouping.fixed_record(self.data.classes, F.one_hot(groups), groups)
