"""One worker's resident memory after each of 50 runs of MNN-CH, each with its own root.

python benchmarks/worker_memory.py [KEY=VALUE ...]
"""

import sys
import tempfile
from pathlib import Path

import psutil

import mnnstudy
from mnnstudy.store.records import RunRecord

STUDY = f"""
base: {{dataset: digits, backbone: small, root.epochs: 1, joint.epochs: 1}}
grid: {{K: [3, 5]}}
seeds: 25
resources: {{cpus: {psutil.cpu_count()}}}
"""


class Gauge(mnnstudy.Observer):
    def __init__(self) -> None:
        self.readings: list[tuple[int, float, float]] = []

    def run_ended(self, run: RunRecord, label: str) -> None:
        [driver] = psutil.Process().children()
        children = driver.children(recursive=True)
        worker = next((each for each in children if each.name().startswith("ray::Stage")), None)
        if worker is None:  # Tune ends it with the last run
            return
        sizes = (each.memory_info().rss / 2**20 for each in (worker, driver))
        self.readings.append((worker.pid, *sizes))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "memory.yaml")).write_text(STUDY)
        mnnstudy.run(file, *sys.argv[1:], store=folder, observer=(gauge := Gauge()))
    assert len({pid for pid, *_ in gauge.readings}) == 1, "the worker was replaced"
    for number, (_, worker, driver) in enumerate(gauge.readings, 1):
        if number == 1 or number % 5 == 0:
            print(f"after run {number}: worker {worker:.0f} MiB, driver {driver:.0f} MiB")


if __name__ == "__main__":
    main()
