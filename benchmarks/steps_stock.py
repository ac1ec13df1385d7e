"""The baselines of `steps.py`: MNN-CH's steps in PyTorch's own layers and optimisers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mnnstudy.methods.flat.training import center_loss, move_centers
from mnnstudy.models.layers import Convolution
from mnnstudy.models.routing import combine, route
from mnnstudy.runtime.gpus import find_gpus
from mnnstudy.training.cuda import CudaEngine, EagerCudaEngine
from mnnstudy.training.engine import Engine


@dataclass(frozen=True)
class Way:
    name: str
    channels_last: bool = True
    tuned: bool = False  # bf16 if the GPU has it, fused optimisers, torch.compile and a CUDA graph
    streams: bool = False  # one for each branch


PAPER = Way("the paper's way", channels_last=False)
CHANNELS_LAST = Way("channels-last")
STOCK = Way("bf16, compile, graph", tuned=True)
STREAMS = Way("and streams", tuned=True, streams=True)


@contextmanager
def stock_step(
    way: Way, stage: str, network: nn.Module, images: Tensor, labels: Tensor
) -> Iterator[Callable[[], None]]:
    """As in the paper, every branch sees the whole batch in the joint stage, and is masked."""
    layout = torch.channels_last if way.channels_last else torch.contiguous_format
    network, images = _plain(network, way).to(memory_format=layout), images.to(memory_format=layout)
    trained = network.branches if stage == "branches" else network
    network.eval()
    trained.train()
    weights = [each for name, each in trained.named_parameters() if "hierarchy" not in name]
    fused = {"fused": True} if way.tuned else {}
    optimizers = [torch.optim.SGD(weights, 1e-4, momentum=0.9, weight_decay=5e-4, **fused)]
    if stage == "joint":
        prototypes = network.hierarchy.parameters()
        optimizers.append(torch.optim.Adam(prototypes, 1e-3, capturable=way.tuned, **fused))

    precision = find_gpus().precision if way.tuned else "fp32"
    plain = EagerCudaEngine if images.is_cuda else Engine
    engine = (CudaEngine if way.streams else plain)(precision)
    ready = (lambda f: torch.compile(f, dynamic=False)) if way.tuned else (lambda f: f)
    trunk, features_of = ready(network.trunk), ready(network.root.features)
    branches: Sequence[nn.Module] = [ready(each) for each in getattr(network, "branches", ())]

    def branches_loss() -> Tensor:
        with torch.no_grad(), engine.autocast():
            maps = trunk(images)
        logits = torch.cat(engine.fan_out(branches, maps.chunk(len(branches)))).float()
        return F.cross_entropy(logits, labels) * len(branches)

    def whole_loss() -> Tensor:
        with engine.autocast():
            maps = trunk(images)
            features = features_of(maps).float()
            root = network.root.classifier(features).float()
        loss = F.cross_entropy(root, labels) + 5e-3 * center_loss(features, labels, network.centers)
        if branches:
            centers, hierarchy = network.centers.clone(), network.hierarchy
            active = route(root, hierarchy(centers), hierarchy.threshold).active_KB
            logits = torch.stack(engine.fan_out(branches, [maps] * len(branches))).float()
            loss = loss + F.cross_entropy(combine(logits, active, constant_count=True), labels)
        move_centers(features, labels, network.centers)
        return loss

    def step() -> None:
        engine.backward(branches_loss() if stage == "branches" else whole_loss())
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    runner = CudaEngine(precision) if way.tuned else engine
    with runner.training(static_shapes=True):
        yield runner.repeatable(step)


def _plain(network: nn.Module, way: Way) -> nn.Module:
    network = deepcopy(network)
    for layer in (each for each in network.modules() if isinstance(each, Convolution)):
        layer.skips_padding = False
    for block in (each for each in network.modules() if isinstance(each, nn.Sequential)):
        pools = [n for n, layer in enumerate(block) if isinstance(layer, nn.MaxPool2d)]
        for place in pools if way is PAPER else ():  # it has ReLU, and then the pool
            block[place], block[place + 1] = block[place + 1], block[place]
    return network
