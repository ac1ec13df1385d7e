"""Time the dashboard of a large study: building it, its size, and how soon it answers in Chromium.

    python benchmarks/dashboard.py STORE

Training 500 runs of 200 epochs would take GPU-days, so the runs are made up. They go to MLflow
through the real writer, which takes some minutes; a STORE that has them is used again.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from made_up import RANDOM, made_up_run
from playwright.sync_api import sync_playwright

from mnnstudy.spec.datasets import NAMED_DATASETS
from mnnstudy.spec.method import Settings
from mnnstudy.spec.settings import describe_changes
from mnnstudy.spec.trial import resolve
from mnnstudy.store import records
from mnnstudy.store.store import Store
from mnnstudy.tracking.mirror import Entry
from mnnstudy.tracking.writer import Writer

TRIALS, SEEDS, EPOCHS = 250, 2, 200


def fill(store: Store) -> None:
    study = records.StudyRecord(
        name="large",
        file="",
        overrides=[],
        seeds=list(range(SEEDS)),
        roles=[],
        space={},
        objectives=["val_accuracy"],
        recipes={},
        precision="fp32",
    )
    store.create()
    writer = Writer(store, study)
    for number in range(TRIALS):
        branches = int(RANDOM.integers(5, 21))
        point: Settings = {"K": branches, "gamma": RANDOM.uniform(1, 6)}
        point |= {"lambda": 10 ** RANDOM.uniform(-4, -1), "center_loss": bool(number % 2)}
        trial = resolve({"dataset": "cifar100"} | point, NAMED_DATASETS.__getitem__)
        label = f"search {number}: {describe_changes(point, digits=3)}"
        role = records.Role(design="search", label=label, changes=point, trial=trial.id)
        for seed in range(SEEDS):
            run = made_up_run(store, trial, seed, [f"joint-{number}-{seed}"], EPOCHS)
            writer.write(Entry(run, {number: role}))
    store.study(study.name).save_manifest(study)


def time_the_page(file: Path) -> None:
    drawn = """() => new Promise((done) => requestAnimationFrame(() => setTimeout(
        () => requestAnimationFrame(() => setTimeout(done)))))"""
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=quiet
        ).new_page()
        actions = {"open": lambda: page.goto(file.as_uri())}
        for tab in ("Search", "Cost", "Training", "Hierarchy"):
            actions[f"{tab} tab"] = page.locator("nav a", has_text=tab).click
        actions["another run"] = lambda: page.locator("main:visible select").first.select_option(
            index=321
        )
        actions["slider"] = lambda: page.get_by_label("Epoch").fill("2")
        for name, action in actions.items():
            started = time.perf_counter()
            action()
            page.evaluate(drawn)
            print(f"{name}: {time.perf_counter() - started:.2f} s")


def main() -> None:
    store = Store.open(sys.argv[1])
    if not store.study_names():
        fill(store)
    started = time.perf_counter()
    command = [sys.executable, "-m", "mnnstudy", "dashboard", "large", "--store", sys.argv[1]]
    file = Path(subprocess.check_output(command, text=True).strip())
    print(f"built in {time.perf_counter() - started:.1f} s, {file.stat().st_size / 1e6:.1f} MB")
    time_the_page(file)


if __name__ == "__main__":
    main()
