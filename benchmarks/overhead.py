"""Train one run, and say where its time went: the steps, and all that is not a step.

    python benchmarks/overhead.py dataset=cifar100 recipe=fast

It takes the settings of `mnnstudy train`, and trains in a store that it then removes.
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
from mnnstudy.methods import execute
from mnnstudy.methods.task import StageTask
from mnnstudy.study.observer import Observer
from mnnstudy.training.checkpoints import Checkpoints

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
    for owner, function, name in (
        (execute, "context_of", "building"),
        (execute, "new_task", "building"),
        (StageTask, "end_epoch", "evaluation"),
        (execute, "_score", "evaluation"),
        (Checkpoints, "save_if_due", "checkpoints"),
        (execute, "_publish", "publishing"),
    ):
        setattr(owner, function, timed(name, getattr(owner, function)))
    with TemporaryDirectory() as store:
        print(json.dumps(mnnstudy.train(*sys.argv[1:], store=store, observer=Clock())))
    whole = seconds.pop("stages")
    seconds["steps"] = whole - seconds.total()
    shares = (f"{name} {each:.1f} s ({each / whole:.1%})" for name, each in seconds.most_common())
    print(f"{whole:.1f} s:", ", ".join(shares))


if __name__ == "__main__":
    main()
