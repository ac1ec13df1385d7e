"""Compare the time that `plan` predicts with the time that `run` takes, in a fresh store.

python benchmarks/plan_accuracy.py STUDY [KEY=VALUE ...]
"""

import json
import subprocess
import sys
import tempfile
import time


def mnnstudy(*arguments: str) -> str:
    command = [sys.executable, "-m", "mnnstudy", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def main() -> None:
    with tempfile.TemporaryDirectory() as store:
        study = [*sys.argv[1:], "--store", store]
        plan = json.loads(mnnstudy("plan", *study, "--json"))
        started = time.perf_counter()
        mnnstudy("run", *study)
        taken = time.perf_counter() - started
    print(
        f"{plan['name']}: {plan['stages']} stages, {plan['slots']} at a time on {plan['hardware']}"
    )
    print(
        f"predicted {plan['seconds']:.0f} s, took {taken:.0f} s: {plan['seconds'] / taken - 1:+.0%}"
    )


if __name__ == "__main__":
    main()
