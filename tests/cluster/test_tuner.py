import os
import time
from types import SimpleNamespace

from mnnstudy.cluster.allocation import allocate
from mnnstudy.cluster.local import start_local_ray
from mnnstudy.driver.logs import logging_to
from mnnstudy.isolation import in_child
from mnnstudy.spec.study import Resources
from mnnstudy.store.records import Epoch
from tests.support import wait_for


class Pairs:
    """Two stages that must run at the same time, and two more once both of those have ended."""

    def __init__(self):
        self.given, self.ended, self.workers = 0, 0, [set(), set()]

    def next_stage(self):
        if self.given == 4 or (self.given == 2 and self.ended < 2):
            return None
        self.given += 1
        return SimpleNamespace(pair=(self.given - 1) // 2)

    def is_finished(self):
        return self.ended == 4

    def epochs_ended(self, stage, epochs):
        self.workers[stage.pair].add(epochs[0].metrics["pid"])
        goes_on = len(self.workers[stage.pair]) < 2
        self.ended += not goes_on
        return goes_on


@in_child
def run_pairs(store):
    def idle(*_):
        while True:
            time.sleep(0.05)
            yield Epoch(number=1, time=0, metrics={"pid": os.getpid()})

    allocation = allocate(Resources(cpus=0.5, gpus=0), runs=2)
    queue, folder = Pairs(), store.study("pairs")
    with folder.lock(), logging_to(folder):
        scratch = start_local_ray(allocation)
        from ray._private.utils import push_error_to_driver
        from ray._private.worker import global_worker

        from mnnstudy.cluster.trainable import Setup
        from mnnstudy.cluster.tuner import run_stages

        run_stages(queue, Setup(store, allocation, True, train=idle), scratch)
        push_error_to_driver(global_worker, "test", "A node has died.")
        wait_for(lambda: "A node has died." in folder.log.read_text(), seconds=30)
    return queue


def test_workers_outlast_a_wait_and_rays_notices_go_to_the_log(store, capfd):
    queue = run_pairs(store)
    assert len(queue.workers[0]) == 2
    assert queue.workers[1] == queue.workers[0]
    assert capfd.readouterr() == ("", "")
