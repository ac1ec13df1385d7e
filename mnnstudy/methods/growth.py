"""Error-Driven (Xiao et al., 2014) and Tree-CNN (Roy et al., 2020): trees grown as classes come.

Each increment is a stage. It decides where its new classes go, then trains what that changes.
Axes: B sample, N class, C child.
"""

from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor

from mnnstudy.data.batches import Batches
from mnnstudy.methods import grouping
from mnnstudy.methods.evaluation import Predictions, accuracy, outputs, predict
from mnnstudy.methods.lessons import Lesson, LessonsTask
from mnnstudy.methods.task import Context, Weights
from mnnstudy.models.network import FlatNetwork
from mnnstudy.models.routing import only
from mnnstudy.models.tree import Node, TreeNetwork, mask
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import AttachSpec, GrowthSpec, SplitSpec
from mnnstudy.store.records import HierarchyRecord
from mnnstudy.training.seeds import derive_seed, generator

MIN_CLASSES_TO_SPLIT = 4


class _GrowthTask(LessonsTask):
    network: TreeNetwork

    def __init__(self, spec: GrowthSpec, context: Context) -> None:
        super().__init__(spec, context)
        self._classes = len(self.data.classes)
        order = torch.randperm(self._classes, generator=generator(context.seed, "class order"))
        self.new: list[int] = sorted(order.tensor_split(spec.increments)[spec.number - 1].tolist())
        if context.parents:
            self._plant(self.blank(spec, self.data, context.parents[0]).top)

    @staticmethod
    def blank(spec: GrowthSpec, data: DataInfo, weights: Weights) -> TreeNetwork:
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

    def _plant(self, top: Node) -> None:
        self.network = self._tree(top)

    def _tree(self, top: Node) -> TreeNetwork:
        return self.engine.place(TreeNetwork(top, self._classes))

    def _held_out(self, classes: list[int]) -> Batches:
        return self.validation.of_classes(classes)

    def _class_means(self, module: torch.nn.Module, classes: list[int]) -> Tensor:
        """For each of these classes, the module's mean output on its held-out images."""
        images = self._held_out(classes)
        return grouping.class_means(
            outputs(self.engine, module, images), images.labels, self._classes
        )[classes]


@dataclass(frozen=True)
class _Candidate:
    leaf: Node  # with its new classes: the flat alternative
    sides: list[Node]


class SplitTask(_GrowthTask):
    """Error-Driven. A leaf that gains classes is split only if that makes it more accurate."""

    def __init__(self, spec: SplitSpec, context: Context) -> None:
        super().__init__(spec, context)
        self._seed = derive_seed(context.seed, spec.name)
        self.candidates: list[_Candidate] = []
        if not context.parents:
            changed = [top := Node(self.new, context.new_flat(spec.backbone))]
        else:
            top, changed = self.network.top, self._add_classes(spec.retrain_routers)
        self._plant(top)
        changed += [side for each in self.candidates for side in each.sides]
        self.teach([Lesson(node.net, node.classes, node.classes) for node in changed if node.net])

    def _add_classes(self, retrain_routers: bool) -> list[Node]:
        """Each goes to the leaf that most of its images reach. Returns the nodes to be trained."""
        leaves = self.network.top.leaves()
        reached = self._class_means(self.network.root, self.new).argmax(dim=1).tolist()
        gains: dict[Node, list[int]] = {}
        for label, leaf in zip(self.new, reached, strict=True):
            gains.setdefault(leaves[leaf], []).append(label)
        changed: dict[Node, None] = {}
        for leaf, above in list(self.network.top.walk()):
            if gained := gains.get(leaf):
                if leaf.net and len(leaf.classes) + len(gained) >= MIN_CLASSES_TO_SPLIT:
                    self.candidates.append(
                        _Candidate(leaf, self._sides(leaf.net, leaf.classes, gained))
                    )
                leaf.net = leaf.net or deepcopy(above[-1].net)
                for node in above:  # a router that is not trained again keeps the outputs it knows
                    node.outputs = [] if retrain_routers else node.outputs or node.classes
                for node in (*above, leaf):
                    node.classes = sorted(node.classes + gained)
                changed |= dict.fromkeys((*above, leaf) if retrain_routers else [leaf])
        return list(changed)

    def _sides(self, net: FlatNetwork, old: list[int], gained: list[int]) -> list[Node]:
        """The old classes in two by their confusions, each new one with those it is taken for."""
        images = self._held_out(old + gained)
        logits_BN = only(outputs(self.engine, net, images).cpu(), mask(old, self._classes))
        confusion_NN = grouping.confusion(logits_BN, images.labels)[:, old]
        side_of_old = grouping.spectral(confusion_NN[old], 2, self._seed)
        side_of_new = (confusion_NN[gained] @ side_of_old.float() > 0.5).long()
        placed = list(
            zip(old + gained, torch.cat([side_of_old, side_of_new]).tolist(), strict=True)
        )
        sides = [sorted(label for label, side in placed if side == each) for each in (0, 1)]
        return [
            Node(classes, deepcopy(net) if len(classes) > 1 else None)
            for classes in sides
            if all(sides)
        ]

    def finish(self) -> Predictions:
        for each in self.candidates:
            images, leaf = self._held_out(each.leaf.classes), each.leaf
            flat, split = (
                predict(
                    self.engine, self._tree(Node(leaf.classes, leaf.net, children=children)), images
                )
                for children in ([], each.sides)
            )
            if len(images) and accuracy(split.logits_BN, images.labels) > accuracy(
                flat.logits_BN, images.labels
            ):
                leaf.children = each.sides  # and the flat network becomes their router
        self._plant(self.network.top)
        return predict(self.engine, self.network, self.validation)


class AttachTask(_GrowthTask):
    """Tree-CNN. The root has an output for each child: that of the child's first class."""

    def __init__(self, spec: AttachSpec, context: Context) -> None:
        super().__init__(spec, context)
        if context.parents:
            top = self.network.top
            assert top.net is not None
            before = [child.classes for child in top.children]
            slots = [next(label for label in top.outputs if label in classes) for classes in before]
            groups = attach(
                before, self.new, self._class_means(top.net, self.new)[:, slots], spec.threshold
            )
        else:
            top = Node([], context.new_flat(spec.backbone))
            groups = [[label] for label in self.new]
        children = [self._child(classes, top) for classes in groups]
        changed = [child for child in children if child not in top.children]
        # A child keeps the output that it had.
        slots = [min(classes, key=lambda label: label not in top.outputs) for classes in groups]
        targets = {
            label: slot for classes, slot in zip(groups, slots, strict=True) for label in classes
        }
        assert top.net is not None
        self._plant(Node(sorted(targets), top.net, sorted(slots), children))
        lessons = [Lesson(each.net, each.classes, each.classes) for each in changed if each.net]
        self.teach([Lesson(top.net, list(targets), slots, list(targets.values())), *lessons])

    def _child(self, classes: list[int], top: Node) -> Node:
        earlier = [child for child in top.children if set(child.classes) <= set(classes)]
        if earlier and earlier[0].classes == classes:
            return earlier[0]
        start = next((child.net for child in earlier if child.net), top.net)
        return Node(classes, deepcopy(start) if len(classes) > 1 else None)


def attach(
    children: list[list[int]], new: list[int], logits_NC: Tensor, threshold: float
) -> list[list[int]]:
    """The children once the new classes have come, given the root's mean logits for each of these.

    The surest class goes first. It joins the child whose probability is over the threshold, merges
    several such, or becomes a child of its own.
    """
    groups = dict(enumerate(map(list, children)))
    pending, founded = dict(zip(new, logits_NC, strict=True)), []
    while pending:
        alive = list(groups)
        beliefs = {label: logits[alive].softmax(dim=0) for label, logits in pending.items()}
        label = max(beliefs, key=lambda label: beliefs[label].max().item())
        del pending[label]
        ranked = beliefs[label].argsort(descending=True, stable=True).tolist()
        if likely := [alive[place] for place in ranked if beliefs[label][place] > threshold]:
            groups[likely[0]] += [
                label,
                *(each for other in likely[1:] for each in groups.pop(other)),
            ]
        else:
            founded.append([label])
    return [sorted(classes) for classes in (*groups.values(), *founded)]
