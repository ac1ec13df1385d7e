"""How much arithmetic, disk and memory a stage takes, known before it runs."""

import math
from dataclasses import dataclass
from functools import cached_property

from mnnstudy.models.cost import GPU_EVALUATION_VALUES, Cost, part_costs, trunk_values
from mnnstudy.spec import stages
from mnnstudy.spec.backbones import BACKBONES
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import HierarchySpec, StageSpec
from mnnstudy.store.stage import Stage

# Calling a head costs about this many multiply-adds a step, however few samples it gets.
_HEAD_OVERHEAD = 2e7
# A tree takes as long as this many for each value that it sorts, and has a node for so many images.
_FOREST_WORK = 200
_IMAGES_PER_NODE = 5
_BYTES = 4  # of a value
# Allowances on a GPU: CUDA's context with its kernels, cuDNN's workspace, and each stream's cuBLAS.
_CONTEXT_BYTES, _CUDNN_BYTES, _CUBLAS_BYTES = 6e8, 2.5e8, 2 * 2**25


@dataclass(frozen=True)
class Size:
    """Of a stage's networks. Where training decides it, this is a guess."""

    stored: Cost
    trained: Cost
    step: Cost  # what an image of a batch passes through while it trains
    heads: float = 1  # that a step calls
    passes: float = 1  # over the training split, in an epoch
    gathered: float = 0  # the values that evaluation copies to the branches for an image, at most


def size_of(spec: StageSpec, data: DataInfo) -> Size:
    classes = len(data.classes)
    if isinstance(spec, stages.ForestSpec):
        nodes = spec.trees * data.train_size / _IMAGES_PER_NODE
        return Size(Cost(parameters=6 * nodes), Cost(), Cost())
    trunk, head = part_costs(spec.backbone, data.shape, classes)
    net, frozen = trunk + head, 1 / 3 * trunk  # without its backward pass
    maps, pixels = trunk_values(spec.backbone, data.shape), math.prod(data.shape)
    match spec:
        case stages.BranchesSpec(hierarchy=hierarchy):
            K, active = hierarchy.K, expected_active(hierarchy, data)
            return Size(net + K * head, K * head, frozen + head, passes=active, gathered=K * maps)
        case stages.JointSpec(hierarchy=hierarchy):
            K, active = hierarchy.K, hierarchy.K if spec.dense else expected_active(hierarchy, data)
            whole = net + K * head
            return Size(whole, whole, net + active * head, heads=1 + K, gathered=K * maps)
        case stages.FinetuneSpec(K=K):
            whole = net + K * head
            return Size(whole, whole, whole, heads=1 + K, gathered=K * maps)
        case stages.FineSpec(K=K):
            passes = max(1, 0.4 * K)
            return Size(net + K * head, K * head, frozen + head, passes=passes, gathered=K * maps)
        case stages.ClustersSpec():
            heads = classes**0.5 * head
            return Size(net + heads, heads, frozen + head, gathered=2 * maps)
        case stages.EnsembleSpec():
            return Size(spec.members * net, Cost(), Cost(), gathered=spec.members * pixels)
        case stages.ExpertsSpec():
            passes, trained = min(classes, spec.classes / spec.own_share), bool(spec.fit.epochs)
            gathered = (spec.top_n * spec.classes + classes / 10) * pixels  # with spare room
            experts = classes * trained * net
            return Size((1 + classes) * net, experts, net, passes=passes, gathered=gathered)
        case stages.GrowthSpec():
            seen = spec.number / spec.increments
            nets = 1 + math.sqrt(seen * classes)
            depth = 1 + math.log2(nets) if isinstance(spec, stages.SplitSpec) else 2
            return Size(nets * net, nets * net, net, passes=seen * depth)
        case stages.StudentSpec():
            teacher = sum(part_costs(spec.teacher, data.shape, classes), Cost())
            return Size(net, net, net + 1 / 3 * teacher)
    return Size(net, net, net)


@dataclass(frozen=True)
class Work:
    stage: Stage
    data: DataInfo

    @cached_property
    def size(self) -> Size:
        return size_of(self.stage.spec, self.data)

    @property
    def amount(self) -> float:
        spec, images = self.stage.spec, self.data.train_size
        if isinstance(spec, stages.ForestSpec):
            sorted_values = images * math.log2(images) * math.prod(self.data.shape) ** 0.5
            return _FOREST_WORK * spec.trees * sorted_values
        return spec.fit.epochs * epoch_work(spec, self.data)

    @property
    def bytes(self) -> float:
        """Of its weights."""
        return _BYTES * self.size.stored.parameters

    @property
    def training_bytes(self) -> float:
        """On the device: weights, momentum, and a step's gradients and activations."""
        size, batch = self.size, min(self.stage.spec.fit.batch_size, self.data.train_size)
        activations = 2 * batch * size.step.activations * self._activation_bytes
        return self.bytes + _BYTES * (size.trained.parameters + size.step.parameters) + activations

    @property
    def _activation_bytes(self) -> int:
        return 2 if self.stage.precision == "bf16" else _BYTES

    @property
    def gpu_bytes(self) -> float:
        """All that its process takes of a GPU. A graph keeps a step's memory during evaluation."""
        spec, data, size = self.stage.spec, self.data, self.size
        images = min(data.train_size, max(1, GPU_EVALUATION_VALUES // math.prod(data.shape)))
        # A layer's input and output, of which the first layers' are the largest.
        layout = BACKBONES.get(spec.backbone)  # a forest has none
        working = 2 * layout.trunk[0].filters * math.prod(data.shape[:2]) if layout else 0
        evaluation = self._activation_bytes * images * (size.gathered + working)
        workspaces = _CUDNN_BYTES + _CUBLAS_BYTES * (1 + min(size.heads, 25))
        return _CONTEXT_BYTES + workspaces + self.training_bytes + evaluation

    @property
    def checkpoint_bytes(self) -> float:
        """In the machine's own memory, while one is written."""
        return 2 * _BYTES * self.size.trained.parameters


def epoch_work(spec: StageSpec, data: DataInfo) -> float:
    """In multiply-adds of the forward pass. Only ratios of these are used."""
    size, batch = size_of(spec, data), min(spec.fit.batch_size, data.train_size)
    steps = size.passes * (data.train_size // batch)
    return steps * (batch * size.step.multiply_adds + size.heads * _HEAD_OVERHEAD)


def expected_active(hierarchy: HierarchySpec, data: DataInfo) -> float:
    """A guess at the branches per sample, which only training settles.

    On CIFAR-100, about 0.4 of the branches are active at gamma 1.2, and most at gamma 4.
    """
    members = sum(len(group.classes) for group in hierarchy.groups)
    if overlap := hierarchy.overlap or members / len(data.classes):
        return min(hierarchy.K, 1.25 * overlap)  # an unsure root wakes a few more
    return max(1, hierarchy.K * min(0.85, 0.38 * hierarchy.gamma**0.55))
