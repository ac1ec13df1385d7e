"""Read a study back from MLflow alone."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from mlflow import MlflowClient
from mlflow.entities import Run

from mnnstudy.analysis.view import StudyView
from mnnstudy.errors import UserError
from mnnstudy.spec.metrics import METRICS
from mnnstudy.spec.settings import SETTINGS, Choice
from mnnstudy.store.records import HierarchyRecord, Role, RunRecord, State
from mnnstudy.tracking import names


def all_runs(client: MlflowClient, experiment: str) -> Iterator[Run]:
    """The experiment's runs that mnnstudy wrote."""
    token = None
    while True:
        page = client.search_runs([experiment], max_results=5000, page_token=token)
        yield from (run for run in page if names.RUN_TAG in run.data.tags)
        if not (token := page.token):
            return


def read_study(client: MlflowClient, name: str) -> StudyView:
    experiment = client.get_experiment_by_name(name)
    if experiment is None or names.STUDY_TAG not in experiment.tags:
        raise UserError(f"MLflow has no study '{name}'. Run it first, or check --store.")
    about = json.loads(experiment.tags[names.STUDY_TAG])
    runs = list(all_runs(client, experiment.experiment_id))
    roles = {
        (int(place), role["trial"]): Role(**role)
        for run in runs
        for place, role in json.loads(run.data.tags[names.ROLES_TAG]).items()
    }
    return StudyView(
        name=name,
        objectives=about["objectives"],
        seeds=about["seeds"],
        roles=[roles[place] for place in sorted(roles)],
        records=[_record(run) for run in runs],
    )


def read_hierarchy(client: MlflowClient, mlflow_run_id: str) -> HierarchyRecord | None:
    if not client.list_artifacts(mlflow_run_id, str(Path(names.HIERARCHY_FILE).parent)):
        return None
    fields: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in (names.HIERARCHY_FILE, names.HISTORY_FILE):
            file = Path(client.download_artifacts(mlflow_run_id, name, folder))
            fields |= json.loads(file.read_bytes())
    return HierarchyRecord(**fields)


def _record(run: Run) -> RunRecord:
    tags, params = run.data.tags, run.data.params
    settings = {
        name: params[name] if isinstance(setting.kind, Choice) else json.loads(params[name])
        for name, setting in SETTINGS.items()
        if name in params
    }
    # The state is one of the first things written, and counts only once all the rest is.
    whole = names.WRITTEN_TAG in tags
    return RunRecord(
        trial=tags["trial"],
        seed=int(tags[names.RUN_TAG].rpartition("-")[2]),
        settings=settings,
        data=tags["data"],
        code=tags["code"],
        stages=tags[names.STAGES_TAG].split(),
        state=cast(State, tags["state"]) if whole else "running",
        metrics={name: value for name, value in run.data.metrics.items() if name in METRICS},
        reason=tags.get("reason") or None,
        mlflow_run_id=run.info.run_id,
    )
