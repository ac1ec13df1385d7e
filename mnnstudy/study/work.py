"""How much arithmetic and disk a stage takes, known before it runs."""

from dataclasses import dataclass

from mnnstudy.models.cost import network_cost
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import BranchesSpec, HierarchySpec, RootSpec, StageSpec
from mnnstudy.store.stage import Stage

# Calling a head costs about this many multiply-adds a step, however few samples it gets.
_HEAD_OVERHEAD = 2e7


@dataclass(frozen=True)
class Work:
    stage: Stage
    data: DataInfo

    @property
    def amount(self) -> float:
        return self.stage.spec.fit.epochs * epoch_work(self.stage.spec, self.data)

    @property
    def bytes(self) -> float:
        """Of its weights."""
        spec = self.stage.spec
        branches = 0 if isinstance(spec, RootSpec) else spec.hierarchy.K
        return 4 * network_cost(spec.backbone, self.data, branches).parameters


def epoch_work(spec: StageSpec, data: DataInfo) -> float:
    """In multiply-adds of the forward pass. Only ratios of these are used."""
    batch = min(spec.fit.batch_size, data.train_size)
    steps = data.train_size // batch
    one_net = network_cost(spec.backbone, data).multiply_adds
    if isinstance(spec, RootSpec):
        return steps * (batch * one_net + _HEAD_OVERHEAD)
    active = expected_active(spec.hierarchy, data)
    if isinstance(spec, BranchesSpec):
        head = network_cost(spec.backbone, data, 1).multiply_adds - one_net
        return steps * active * (batch * (head + (one_net - head) / 3) + _HEAD_OVERHEAD)
    routed = network_cost(spec.backbone, data, spec.hierarchy.K if spec.dense else active)
    return steps * (batch * routed.multiply_adds + (1 + spec.hierarchy.K) * _HEAD_OVERHEAD)


def expected_active(hierarchy: HierarchySpec, data: DataInfo) -> float:
    """A guess at the branches per sample, which only training settles.

    On CIFAR-100, about 0.4 of the branches are active at gamma 1.2, and most at gamma 4.
    """
    members = sum(len(group.classes) for group in hierarchy.groups)
    if overlap := hierarchy.overlap or members / len(data.classes):
        return min(hierarchy.K, 1.25 * overlap)  # an unsure root wakes a few more
    return max(1, hierarchy.K * min(0.85, 0.38 * hierarchy.gamma**0.55))
