"""Training stages in the test's own process."""

import torch

import mnnstudy
from mnnstudy.methods.execute import TASKS, context_of, execute
from mnnstudy.store.stage import stages_of
from mnnstudy.training.engine import Engine
from tests.support import TINY, trial_of


class StaticEngine(Engine):
    """The CPU with the GPU's fixed shapes, and so with capacity dispatch."""

    static_shapes = True
    evaluation_multiple = 128


def last_stage(store, settings="", engine=None, seed=0):
    """A tiny run's last stage, with those before it trained."""
    engine = engine or Engine()
    *parents, last = stages_of(trial_of(f"{TINY} {settings}", store), seed, engine.precision)
    for stage in parents:
        if not store.stage(stage.key):
            list(execute(stage, store, engine))
    return last


def new_task(store, settings="", engine=None):
    engine = engine or Engine()
    stage = last_stage(store, settings, engine)
    return TASKS[stage.spec.name](stage.spec, context_of(stage, store, engine))


def trained(store, settings="", engine=None):
    """The record of a tiny run's last stage."""
    stage = last_stage(store, settings, engine)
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

    def train(definition, driver, allocation, observer):
        while stage := driver.next_stage():
            if failure := fail(stage):
                driver.stage_failed(stage, failure)
            elif all(
                driver.epochs_ended(stage, [each]) for each in execute(stage, store, Engine())
            ):
                driver.stage_ended(stage)
        assert driver.is_finished()

    monkeypatch.setattr("mnnstudy.study.running._train", train)
    return mnnstudy.run(file, "resources={gpus: 0, cpus: 1}", *overrides, store=store.root)
