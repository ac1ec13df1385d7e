"""A random forest on the flattened pixels, fitted by scikit-learn."""

import math
from dataclasses import dataclass

from mnnstudy.spec.costs import Cost, Costs, Size
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.kinds import Number
from mnnstudy.spec.method import Method, Setting
from mnnstudy.spec.stages import NO_BACKBONE, NO_FIT, StageSpec


@dataclass(frozen=True)
class ForestSpec(StageSpec):
    kind, task = "forest", ".training:ForestTask"
    trees: int

    def size(self, data: DataInfo, costs: Costs) -> Size:
        images = data.train_size
        sorted_values = images * math.log2(images) * math.prod(data.shape) ** 0.5
        # A tree has a node of six numbers for every five images, and sorting a value takes as
        # long as 200 multiply-adds.
        stored = Cost(parameters=6 * self.trees * images / 5)
        return Size(stored, Cost(), Cost(), fixed_work=200 * self.trees * sorted_values)


METHOD = Method(
    lambda read: [ForestSpec(NO_BACKBONE, NO_FIT, read("trees"))],
    settings={"trees": Setting(Number(int, ge=1, le=10_000), 500)},
)
