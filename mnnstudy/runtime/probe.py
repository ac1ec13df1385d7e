"""Time a few epochs of a stage on noise, to learn how fast this machine trains it."""

import time
from dataclasses import replace

import numpy as np

from mnnstudy.data.cache import Prepared
from mnnstudy.data.dataset import Split
from mnnstudy.methods.flat import RootSpec
from mnnstudy.runtime.loading import new_task
from mnnstudy.spec.datasets import DataInfo
from mnnstudy.spec.stages import StageSpec
from mnnstudy.training.engine import Engine, using_threads
from mnnstudy.training.loop import train
from mnnstudy.training.task import Context

_EPOCHS = 3  # the first only warms up


def seconds_per_epoch(spec: StageSpec, data: DataInfo, engine: Engine, threads: int) -> float:
    spec = replace(spec, fit=replace(spec.fit, epochs=_EPOCHS, lr=1e-6))
    with using_threads(threads):
        task = new_task(spec, noise_context(spec, data, engine))
        ends = [time.perf_counter() for _ in train(task, seed=0)]
    return (ends[-1] - ends[0]) / (_EPOCHS - 1)


def noise_context(spec: StageSpec, data: DataInfo, engine: Engine) -> Context:
    """Random images of the number and shape that `data` gives, and an untrained parent."""
    random = np.random.default_rng(0)
    splits = {
        name: Split(
            random.integers(256, size=(size, *data.shape), dtype=np.uint8),
            random.integers(len(data.classes), size=size),
        )
        for name, size in (("train", data.train_size), ("val", max(1, data.train_size // 4)))
    }
    channels = data.shape[2]
    noise = Prepared(data.classes, splits, [128.0] * channels, [64.0] * channels)
    batches = {name: engine.batches(noise, name) for name in splits}
    parent = RootSpec(spec.backbone, spec.fit, 0.0)
    context = Context(engine, 0, data, batches, (), (parent,), engine.device.type == "cuda")
    return replace(context, parents=(context.new_flat(spec.backbone).state_dict(),))
