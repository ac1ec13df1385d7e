"""What MNN-CH's branch and joint stages share: their network, its scores and its history."""

import torch
from torch import Tensor

from mnnstudy.data.batches import Batches
from mnnstudy.methods.evaluation import Predictions, accuracy, predict_modular
from mnnstudy.methods.first_hierarchy import first_hierarchy
from mnnstudy.methods.root import new_flat_network
from mnnstudy.methods.task import Context, StageTask
from mnnstudy.models.network import ModularNetwork
from mnnstudy.spec.stages import BranchesSpec, JointSpec
from mnnstudy.store.records import HierarchyRecord, Snapshot


class ModularTask(StageTask):
    network: ModularNetwork

    def __init__(self, spec: BranchesSpec | JointSpec, context: Context) -> None:
        super().__init__(spec, context)
        self.network = self.engine.place(_network(spec, context))
        names = [group.name for group in spec.hierarchy.groups]
        self._superclasses = names or [str(k + 1) for k in range(spec.hierarchy.K)]
        shape = (spec.fit.epochs + 1, len(self.data.classes), spec.hierarchy.K)
        self._affiliations = torch.zeros(shape, dtype=torch.uint8)
        self._nearest = torch.zeros(shape[:2], dtype=torch.int32)
        self._remember(0)

    def state(self) -> dict[str, Tensor]:
        history = {"history.affiliations": self._affiliations, "history.nearest": self._nearest}
        return super().state() | history

    def end_epoch(self, epoch: int) -> dict[str, float]:
        self._remember(epoch + 1)
        predictions, labels = self.predict(self.validation), self.validation.labels
        scores = predictions.validation_scores(labels) | predictions.routing_scores(labels)
        return scores | self._hierarchy_metrics()

    def predict(self, split: Batches) -> Predictions:
        return predict_modular(self.engine, self.network, split)

    def final_metrics(self) -> dict[str, float]:
        everyone = predict_modular(self.engine, self.network, self.validation, all_branches=True)
        score = accuracy(everyone.logits_BN, self.validation.labels)
        return {"all_branches_val_accuracy": score} | self._hierarchy_metrics()

    def hierarchy(self) -> HierarchyRecord:
        hierarchy = self.network.hierarchy
        return HierarchyRecord(
            classes=list(self.data.classes),
            superclasses=self._superclasses,
            affiliation=hierarchy.affiliation.int().tolist(),
            similarity=hierarchy.similarity.double().round(decimals=6).tolist(),
            threshold=hierarchy.threshold,
            temperature=hierarchy.temperature.item(),
            history=[self._snapshot(done) for done in range(self.fit.epochs + 1)],
        )

    def _hierarchy_metrics(self) -> dict[str, float]:
        sizes = self.network.hierarchy.affiliation.sum(dim=0).tolist()
        return {
            "superclasses_per_class": sum(sizes) / len(self.data.classes),
            "classes_per_superclass": sum(sizes) / len(sizes),
            "empty_branches": sizes.count(0),
        }

    def _remember(self, epochs_done: int) -> None:
        self._affiliations[epochs_done] = self.network.hierarchy.affiliation
        self._nearest[epochs_done] = self.network.hierarchy.similarity.argmax(dim=1)

    def _snapshot(self, epochs_done: int) -> Snapshot:
        members = ["".join(map(str, row)) for row in self._affiliations[epochs_done].T.tolist()]
        return Snapshot(
            epoch=epochs_done, nearest=self._nearest[epochs_done].tolist(), members=members
        )


def _network(spec: BranchesSpec | JointSpec, context: Context) -> ModularNetwork:
    """The parent's network. If that is a root, the hierarchy and the branches are grown on it."""
    [weights] = context.parents
    flat = new_flat_network(spec.backbone, context)
    flat.load_state_dict({name: weights[name] for name in flat.state_dict()})
    network = ModularNetwork(flat, first_hierarchy(flat.centers, spec.hierarchy, context.seed))
    if "hierarchy.prototypes" in weights:
        network.load_state_dict(weights)
    return network
