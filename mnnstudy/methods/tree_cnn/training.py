"""One increment: where its new classes go, and what then trains.

Axes: N class, C child.
"""

from copy import deepcopy

from torch import Tensor

from mnnstudy.methods.tree_cnn import AttachSpec
from mnnstudy.models.tree import TreeNode
from mnnstudy.training.growth import GrowthTask
from mnnstudy.training.subproblems import Subproblem
from mnnstudy.training.task import Context


class AttachTask(GrowthTask):
    """The root has an output for each child: that of the child's first class."""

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
            top = TreeNode([], context.new_flat(spec.backbone))
            groups = [[label] for label in self.new]
        children = [self._child(classes, top) for classes in groups]
        changed = [child for child in children if child not in top.children]
        # A child keeps the output that it had.
        slots = [min(classes, key=lambda label: label not in top.outputs) for classes in groups]
        targets = {
            label: slot for classes, slot in zip(groups, slots, strict=True) for label in classes
        }
        assert top.net is not None
        self._set_tree(TreeNode(sorted(targets), top.net, sorted(slots), children))
        subproblems = [
            Subproblem(each.net, each.classes, each.classes) for each in changed if each.net
        ]
        self.set_subproblems(
            [Subproblem(top.net, list(targets), slots, list(targets.values())), *subproblems]
        )

    def _child(self, classes: list[int], top: TreeNode) -> TreeNode:
        earlier = [child for child in top.children if set(child.classes) <= set(classes)]
        if earlier and earlier[0].classes == classes:
            return earlier[0]
        start = next((child.net for child in earlier if child.net), top.net)
        return TreeNode(classes, deepcopy(start) if len(classes) > 1 else None)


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
            merged = [each for other in likely[1:] for each in groups.pop(other)]
            groups[likely[0]] += [label, *merged]
        else:
            founded.append([label])
    return [sorted(classes) for classes in (*groups.values(), *founded)]
