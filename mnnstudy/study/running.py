"""Run, resume or extend a study. All three are the same: train what the store lacks."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mnnstudy.analysis.tables import trials_table
from mnnstudy.analysis.view import StudyView
from mnnstudy.cluster.allocation import Allocation, allocate
from mnnstudy.errors import StudyStoppedError, UserError
from mnnstudy.store.files import DISK_FULL
from mnnstudy.store.store import Store
from mnnstudy.study.cleanup import free_checkpoints, free_weights
from mnnstudy.study.definition import Definition, define
from mnnstudy.study.driver import Driver
from mnnstudy.study.forecast import Forecast
from mnnstudy.study.ledger import Ledger
from mnnstudy.study.locate import StudyRef
from mnnstudy.study.logs import logging_to
from mnnstudy.study.observer import Observer
from mnnstudy.study.report import publish_dashboard

_MLFLOW_PATIENCE = 30  # seconds without a successful write, at the end of a study
_MLFLOW_PATIENCE_WHEN_STOPPING = 6


@dataclass(frozen=True)
class Report:
    view: StudyView
    stages_trained: int  # by this call
    runs_failed: int
    dashboard: Path | None  # None if MLflow could not be reached
    log: Path

    @property
    def results(self) -> pd.DataFrame:
        return trials_table(self.view, self.view.objectives[0])


def run(
    study: StudyRef,
    *overrides: str,
    store: str | Path | None = None,
    observer: Observer | None = None,
) -> Report:
    """Train what the study lacks. Overrides are as on the command line: `"seeds=5"`."""
    opened = Store.open(store)
    definition = define(study, overrides, opened)
    allocation = allocate(definition.spec.resources, definition.planned_runs)
    opened.create()
    folder = definition.folder
    try:
        with folder.claim(), logging_to(folder.log):
            if {run.id: run for run in folder.runs()} != definition.runs:  # a driver has just left
                definition = define(study, overrides, opened)
            return _run(definition, allocation, observer or Observer())
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        raise StudyStoppedError.disk_full() from None
    except StudyStoppedError as error:
        error.add_note(f"The log is at {folder.log}")
        raise


def _run(definition: Definition, allocation: Allocation, observer: Observer) -> Report:
    manifest = definition.manifest(allocation.precision)
    forecast = Forecast(definition, manifest.precision)
    _preflight(definition, forecast, allocation, manifest.precision, observer)

    ledger = Ledger(definition.store, manifest, definition.runs)
    try:
        driver = Driver(definition, ledger, forecast, allocation, observer)
        if driver.has_ready_stage():
            _train(definition, driver, allocation, observer)
        behind = ledger.mirror.close(_MLFLOW_PATIENCE)
    except BaseException:
        with suppress(OSError):
            ledger.release_running()
        ledger.mirror.close(_MLFLOW_PATIENCE_WHEN_STOPPING, _MLFLOW_PATIENCE_WHEN_STOPPING)
        raise

    free_checkpoints(definition.store, manifest.name)  # one may land just after its run was pruned
    if definition.spec.keep == "best":
        free_weights(definition.store, definition.spec, is_over=True)
    if behind:
        observer.note(f"MLflow is behind the store ({behind}). The same command will catch it up.")
    return Report(
        view=ledger.view(),
        stages_trained=driver.stages_trained,
        runs_failed=sum(run.state == "failed" for run in driver.schedule.ended.values()),
        dashboard=None if behind else publish_dashboard(definition.store, manifest.name),
        log=definition.folder.log,
    )


def _preflight(
    definition: Definition,
    forecast: Forecast,
    allocation: Allocation,
    precision: str,
    observer: Observer,
) -> None:
    if not forecast.missing:
        return
    if precision == "bf16" != allocation.precision:
        raise UserError(
            f"The study '{definition.spec.name}' trains in bf16, and no GPU here has that."
            " Go on where it began, or give it a new name."
        )
    needed, free = forecast.disk_bytes(forecast.missing, allocation.slots), forecast.free_bytes()
    if needed > free:
        shortage = (
            f"The study needs about {needed / 1e9:.3g} GB, and the store's disk has"
            f" {free / 1e9:.3g} GB free. Add 'keep: best', run `mnnstudy gc`, or move the store."
        )
        if forecast.disk_bytes(forecast.certain, allocation.slots) > free:
            raise UserError(shortage)
        observer.note(shortage)  # a search that is pruned or cut short may yet fit
    for dataset in definition.designs.datasets:
        definition.cache.prepare(dataset)


def _train(
    definition: Definition, driver: Driver, allocation: Allocation, observer: Observer
) -> None:
    spec = definition.spec
    observer.note(
        f"{spec.name}: training {allocation.slots} at a time, each on {allocation.hardware}."
    )
    # A finished study needs no Ray, so it is imported only now. That resets its loggers.
    from mnnstudy.cluster.local import local_ray
    from mnnstudy.cluster.tuner import run_stages

    with logging_to(definition.folder.log), local_ray(allocation) as scratch:
        prunes = spec.search is not None and spec.search.pruner != "none"
        run_stages(driver, definition.store, allocation, scratch, prunes)
