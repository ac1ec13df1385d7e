"""A process's time from its start to its end, and its peak memory."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

MNNSTUDY = (sys.executable, "-m", "mnnstudy")

# A child's peak begins at its parent's size, so a small process stands between the two.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def timed(command: Sequence[str | Path]) -> tuple[float, float]:
    """Seconds and MiB."""
    launch = [sys.executable, "-c", _LAUNCHER, *command]
    done = subprocess.run(launch, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seconds, memory = map(float, done.stdout.split())
    return seconds, memory


def report(
    name: str, command: Sequence[str | Path], before: Callable[[], object] = lambda: None
) -> None:
    """Print the medians of three tries."""
    tries = []
    for _ in range(3):
        before()
        tries.append(timed(command))
    seconds, memory = map(median, zip(*tries, strict=True))
    print(f"{name:36}{seconds:7.2f} s{memory:7.0f} MiB", flush=True)
