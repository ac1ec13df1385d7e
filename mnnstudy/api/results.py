"""The results of studies, from the store."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mnnstudy.analysis.tables import STUDY_TABLES, default_metric, footnoted, methods_table, stacked
from mnnstudy.analysis.view import StudyView, footnote
from mnnstudy.errors import UserError, suggestion
from mnnstudy.planning.locate import Catalogue, StudyRef
from mnnstudy.spec.metrics import METRICS
from mnnstudy.store.store import Store


def read_view(store: Store, name: str) -> StudyView:
    folder = store.study(name)
    manifest, runs = folder.manifest(), folder.runs()
    assert manifest is not None, "a study is in the store once it has a manifest"
    if any(run.state == "running" for run in runs) and not folder.is_locked():  # its driver died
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
        found = methods_table(views, metric or default_metric(views))
    else:
        each = {
            view.name: STUDY_TABLES[table](view, metric or view.objectives[0]) for view in views
        }
        found = each[views[0].name] if len(views) == 1 else stacked(each)
    return footnoted(found, footnote(views))
