"""Training stages in the test's own process."""

import torch

from mnnstudy.methods import tasks
from mnnstudy.methods.execute import context_of, execute
from mnnstudy.store.stage import Numerics, stages_of
from mnnstudy.training.engine import Engine
from tests.support import TINY, trial_of


def last_stage(store, settings="", engine=None, seed=0, trains=False, capacity=None):
    """A tiny run's last stage, or with `trains` its last that has epochs, with the rest trained.

    `capacity` turns capacity dispatch on or off. By default a GPU has it.
    """
    engine = engine or Engine()
    capacity = engine.device.type == "cuda" if capacity is None else capacity
    trial = trial_of(f"{TINY} {settings}", store)
    stages = stages_of(trial, seed, Numerics(engine.precision, capacity))
    *parents, last = [stage for stage in stages if stage.spec.fit.epochs or not trains]
    for stage in parents:
        if not store.stage(stage.key):
            list(execute(stage, store, engine))
    return last


def new_task(store, settings="", engine=None, **options):
    engine = engine or Engine()
    stage = last_stage(store, settings, engine, **options)
    return tasks.new_task(stage.spec, context_of(stage, store, engine))


def trained(store, settings="", engine=None, **options):
    """The record of a tiny run's last stage."""
    stage = last_stage(store, settings, engine, **options)
    list(execute(stage, store, engine or Engine()))
    return store.stage(stage.key)


def batches(task):
    random = torch.Generator().manual_seed(0)
    return task.train.augmented(task.order(random), "none", 0, random)


def run_in_process(monkeypatch, store, file, *overrides, fail=lambda stage: None):
    """A study whose stages train here, one by one, in place of on Ray. All else is as it ships.

    This makes many small studies affordable, and their order certain. `fail` may return a failure
    for a stage.
    """

    from mnnstudy.study import session

    def train(definition, driver, allocation, observer):
        while stage := driver.next_stage():
            if failure := fail(stage):
                driver.stage_failed(stage, failure)
            elif all(
                driver.epochs_ended(stage, [each]) for each in execute(stage, store, Engine())
            ):
                driver.stage_ended(stage)
        assert driver.is_finished()

    monkeypatch.setattr(session, "_train", train)
    return session.run_file(file, ["resources={gpus: 0, cpus: 1}", *overrides], store.root)
