"""What the store says of its studies: status, results, and the best settings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mnnstudy.analysis.tables import STUDY_TABLES, default_metric, methods_table, stacked
from mnnstudy.analysis.view import StudyView
from mnnstudy.errors import DamagedError, UserError, suggestion
from mnnstudy.spec.metrics import METRICS
from mnnstudy.store.records import RunRecord
from mnnstudy.store.stage import stage_name
from mnnstudy.store.store import Store
from mnnstudy.study.locate import Catalogue, StudyRef


def read_view(store: Store, name: str) -> StudyView:
    folder = store.study(name)
    manifest, runs = folder.manifest(), folder.runs()
    assert manifest is not None, "a study is in the store once it has a manifest"
    if any(run.state == "running" for run in runs) and not folder.is_claimed():  # its driver died
        runs = [run.model_copy(update={"state": "pending"}) if run.is_open else run for run in runs]
    return StudyView.of(manifest, runs)


def read_views(studies: Sequence[StudyRef], store: str | Path | None) -> list[StudyView]:
    opened = Store.open(store)
    return [read_view(opened, name) for name in Catalogue.of(opened).names(studies)]


def results(
    *studies: StudyRef,
    table: str = "trials",
    metric: str | None = None,
    store: str | Path | None = None,
) -> pd.DataFrame:
    """A table of one or more studies: `trials`, `runs`, `effects`, `ablation`, `methods` or `cost`.

    `metric` is what `effects`, `ablation` and `methods` compare: the objective, or for
    `methods` test accuracy.
    """
    return results_of(read_views(studies, store), table, metric)


def results_of(views: Sequence[StudyView], table: str, metric: str | None) -> pd.DataFrame:
    for word, known in ((table, [*STUDY_TABLES, "methods"]), (metric or "val_accuracy", METRICS)):
        if word not in known:
            raise UserError(f"'{word}' is not known. {suggestion(word, known)}")
    if table == "methods":
        return methods_table(views, metric or default_metric(views))
    tables = {view.name: STUDY_TABLES[table](view, metric or view.objectives[0]) for view in views}
    return tables[views[0].name] if len(views) == 1 else stacked(tables)


@dataclass(frozen=True)
class Status:
    name: str
    is_running: bool
    states: dict[str, int]
    # For each run that is running or did not finish: its name, its state, and why.
    remarks: list[tuple[str, str, str]]
    damage: str = ""  # the file that cannot be read, and the remedy


def status(*studies: StudyRef, store: str | Path | None = None) -> list[Status]:
    """Where these studies stand, or with none named, every study in the store."""
    opened = Store.open(store)
    found = []
    for name in Catalogue.of(opened).names(studies) if studies else opened.study_names():
        try:
            view = read_view(opened, name)
        except DamagedError as error:
            found.append(Status(name, opened.study(name).is_claimed(), {}, [], str(error)))
            continue
        remarks = [
            (
                view.name_of(run),
                str(run.state),
                run.reason or _position(opened, run),
            )
            for run in view.ordered
            if run.state not in ("finished", "pending")
        ]
        states = Counter(str(run.state) for run in view.records)
        found.append(Status(name, opened.study(name).is_claimed(), dict(states), remarks))
    return found


def _position(store: Store, run: RunRecord) -> str:
    key = next((key for key in run.stages if not store.has_weights(key)), run.stages[-1])
    checkpoint = store.checkpoint_record(key)
    past = f", past epoch {len(checkpoint.epochs)}" if checkpoint else ""
    return f"in its {stage_name(key)} stage{past}"
