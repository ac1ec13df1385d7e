"""A random forest on the flattened pixels, fitted by scikit-learn."""

from typing import Any

import numpy as np
import torch

from mnnstudy.models.forest import Forest
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import ForestSpec
from mnnstudy.training.loop import derive_seed
from mnnstudy.training.task import Context, UntrainedTask, Weights


class ForestTask(UntrainedTask):
    def __init__(self, spec: ForestSpec, context: Context) -> None:
        from sklearn.ensemble import RandomForestClassifier

        super().__init__(spec, context)
        batches = self.train.in_order(self.engine.evaluation_values)
        values = torch.cat([images.flatten(1).cpu() for images in batches]).numpy()
        seed, threads = derive_seed(context.seed, "forest"), torch.get_num_threads()
        self.fitted = RandomForestClassifier(spec.trees, random_state=seed, n_jobs=threads)
        self.fitted.fit(values, self.train.labels.cpu().numpy())
        tensors = _tensors([each.tree_ for each in self.fitted.estimators_])
        self.network = self.engine.place(self.build_network(spec, self.data, tensors))

    @staticmethod
    def build_network(spec: ForestSpec, data: DataInfo, weights: Weights) -> Forest:
        return Forest(weights, len(data.classes))


def _tensors(trees: list[Any]) -> Weights:
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    successors = []
    for root, tree in zip(roots, trees, strict=True):
        children = np.stack([tree.children_left, tree.children_right], axis=1)
        successors.append(
            root + np.where(children < 0, np.arange(tree.node_count)[:, None], children)
        )
    whole = {
        "roots": roots,
        "features": np.concatenate([tree.feature.clip(0) for tree in trees]),
        "successors": np.concatenate(successors),
        "labels": np.concatenate([tree.value[:, 0].argmax(axis=1) for tree in trees]),
    }
    thresholds = torch.from_numpy(np.concatenate([tree.threshold for tree in trees]))
    return {name: torch.from_numpy(each).int() for name, each in whole.items()} | {
        "thresholds": thresholds
    }
