"""Time MNN-CH's joint step, ours beside the paper's way: VGG16, K=10, batch 128, 7 active branches.

    python benchmarks/joint_step.py

It uses the GPU if there is one. The paper's way is fp32 with PyTorch's defaults, and a loop over
branches that each see the whole batch and are masked.
"""

import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from statistics import median

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mnnstudy.cluster.gpus import find_gpus
from mnnstudy.methods.joint import JointTask
from mnnstudy.methods.probe import noise_context
from mnnstudy.models.centers import center_loss, move_centers
from mnnstudy.models.routing import combine, route
from mnnstudy.spec.datasets import NAMED_DATASETS
from mnnstudy.spec.trial import resolve
from mnnstudy.training.engine import engine_for
from mnnstudy.training.loop import Stepper

BATCH = 128


def papers_step(task: JointTask, images: Tensor, labels: Tensor) -> Callable[[], None]:
    network = deepcopy(task.network).to(memory_format=torch.contiguous_format).train()
    for block in (each for each in network.modules() if isinstance(each, nn.Sequential)):
        for place in [n for n, layer in enumerate(block) if isinstance(layer, nn.MaxPool2d)]:
            block[place], block[place + 1] = block[place + 1], block[place]  # ReLU, then the pool
    weights = [each for name, each in network.named_parameters() if "hierarchy" not in name]
    optimizers = [
        torch.optim.SGD(weights, 1e-4, momentum=0.9, weight_decay=5e-4),
        torch.optim.Adam(network.hierarchy.parameters(), 1e-3),
    ]
    images = images.contiguous()

    def step() -> None:
        maps = network.trunk(images)
        features = network.root.features(maps)
        root = network.root.classifier(features)
        routing = route(root, network.hierarchy(network.centers), network.hierarchy.threshold)
        logits = torch.stack([branch(maps) for branch in network.branches])
        loss = F.cross_entropy(combine(logits, routing.active_KB, constant_count=True), labels)
        loss += F.cross_entropy(root, labels) + 5e-3 * center_loss(
            features, labels, network.centers
        )
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        move_centers(features, labels, network.centers)

    return step


def milliseconds(step: Callable[[], None], gpu: bool) -> float:
    """The median of three timings, after warming up."""
    steps, timings = 50 if gpu else 1, []
    for _ in range(4):
        started = time.perf_counter()
        for _ in range(steps):
            step()
        if gpu:
            torch.cuda.synchronize()
        timings.append(1000 * (time.perf_counter() - started) / steps)
    return median(timings[1:])


def main() -> None:
    gpu = find_gpus().count > 0
    engine = engine_for(gpu, find_gpus().precision)
    trial = resolve({"dataset": "cifar100", "lr": 1e-4}, NAMED_DATASETS.__getitem__)
    spec = trial.stages[-1]
    task = JointTask(spec, noise_context(spec, replace(trial.data, train_size=BATCH), engine))
    images, labels = next(
        task.train.augmented(torch.arange(BATCH)[None], "none", 0, torch.Generator())
    )

    baseline = milliseconds(papers_step(task, images, labels), gpu)
    task.begin_epoch(spec.fit.epochs - 1)
    # Routing on noise means nothing, so the load is set: 7 of 10, with the GPU's spare room.
    task.capacities = (112 if gpu else 90,) * 10
    stepper = Stepper(task, images, labels)
    ours = milliseconds(lambda: stepper(images, labels), gpu)
    print(f"{engine.hardware}, torch {torch.__version__}")
    print(f"the paper's way {baseline:.1f} ms, ours {ours:.1f} ms: {baseline / ours:.2f}x")


if __name__ == "__main__":
    main()
