"""Train one run, and say where its time went: the steps, and all that is not a step.

    python benchmarks/overhead.py dataset=cifar100 recipe=fast

It takes the settings of `mnnstudy train`, and trains in a store that it then removes. Give
`method` several times to train each of them, without the stages that an earlier one has trained.
"""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import wraps
from tempfile import TemporaryDirectory

import torch

import mnnstudy
from mnnstudy.driver.observer import Observer
from mnnstudy.isolation import own_process
from mnnstudy.runtime import execute
from mnnstudy.runtime.checkpoints import Checkpoints
from mnnstudy.training.task import StageTask

seconds: Counter[str] = Counter()


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(name: str, function: Callable) -> Callable:
    @wraps(function)
    def call(*arguments):
        started = now()
        result = function(*arguments)
        seconds[name] += now() - started
        return result

    return call


class Clock(Observer):
    def stage_started(self, stage, label):
        self.started = now()

    def stage_ended(self, stage):
        seconds["stages"] += now() - self.started


def main() -> None:
    own_process()
    for owner, function, name in (
        (execute, "context_of", "building"),
        (execute, "new_task", "building"),
        (StageTask, "end_epoch", "evaluation"),
        (execute, "_score", "evaluation"),
        (Checkpoints, "save_if_due", "checkpoints"),
        (execute, "_publish", "publishing"),
    ):
        setattr(owner, function, timed(name, getattr(owner, function)))
    settings = [each for each in sys.argv[1:] if not each.startswith("method=")]
    methods = [each for each in sys.argv[1:] if each.startswith("method=")] or ["method=mnn-ch"]
    with TemporaryDirectory() as store:
        for method in methods:
            seconds.clear()
            started = now()
            ending = mnnstudy.train(method, *settings, store=store, observer=Clock())
            print(json.dumps(ending))
            whole = seconds.pop("stages")
            seconds["steps"] = whole - seconds.total()
            shares = (f"{name} {s:.1f} s ({s / whole:.1%})" for name, s in seconds.most_common())
            print(f"{method}: {now() - started:.1f} s, in stages {whole:.1f} s:", ", ".join(shares))


if __name__ == "__main__":
    main()
