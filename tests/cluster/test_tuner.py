import os
import time
from types import SimpleNamespace

import ray
from ray._private.utils import push_error_to_driver

from mnnstudy.cluster.allocation import Allocation
from mnnstudy.cluster.gpus import Gpus
from mnnstudy.cluster.lean import lean_ray
from mnnstudy.cluster.local import local_ray
from mnnstudy.cluster.trainable import Setup
from mnnstudy.cluster.tuner import run_stages
from mnnstudy.store.records import Epoch
from mnnstudy.study.logs import logging_to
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


def test_workers_outlast_a_wait_and_rays_notices_go_to_the_log(store, capfd):
    def idle(stage, store, allocation):
        while True:
            time.sleep(0.05)
            yield Epoch(number=1, time=0, metrics={"pid": os.getpid()})

    allocation = Allocation(cpus=0.5, gpus=0, slots=2, devices=Gpus(), memory=0)
    board, folder = Pairs(), store.study("pairs")
    with folder.claim(), logging_to(folder), lean_ray(), local_ray(allocation) as scratch:
        run_stages(board, Setup(store, allocation, True, train=idle), scratch)
        push_error_to_driver(ray._private.worker.global_worker, "test", "A node has died.")
        wait_for(lambda: "raylet: A node has died." in folder.log.read_text(), seconds=30)

    assert len(board.workers[0]) == 2
    assert board.workers[1] == board.workers[0]
    assert capfd.readouterr() == ("", "")
