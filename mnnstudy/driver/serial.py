"""Stages trained one by one in the driver's own process, without Ray, as for a debugger."""

from contextlib import closing

from mnnstudy.cluster.allocation import Allocation
from mnnstudy.cluster.queue import StageQueue
from mnnstudy.runtime.engines import training_engine
from mnnstudy.runtime.execute import execute
from mnnstudy.store.store import Store
from mnnstudy.training.engine import using_threads


def run_stages(queue: StageQueue, store: Store, allocation: Allocation) -> None:
    """An error in a stage is raised as it is. Each has a worker's threads, and so its numbers."""
    while stage := queue.next_stage():
        engine = training_engine(allocation.gpus > 0, stage.precision, queue.note)
        with using_threads(allocation.threads), closing(execute(stage, store, engine)) as epochs:
            is_whole = all(queue.epochs_ended(stage, [epoch]) for epoch in epochs)
        if is_whole:
            queue.stage_ended(stage)
