"""A study's own experiment, among others that may have had its name, and its runs there."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run, ViewType
from mlflow.utils.file_utils import local_file_uri_to_path

from mnnstudy.store.records import RunRecord, StudyRecord
from mnnstudy.store.store import Store
from mnnstudy.tracking import names
from mnnstudy.tracking.client import artifact_location
from mnnstudy.tracking.state import server_uri


def find_experiment(
    client: MlflowClient, study: StudyRecord, runs: Iterable[RunRecord]
) -> Experiment | None:
    """It may be deleted. One without an id is the study's unless it holds only others' runs."""
    query = f"tags.`{names.ID_TAG}` = '{study.id}'"
    if study.id and (found := client.search_experiments(ViewType.ALL, filter_string=query)):
        return min(found, key=lambda each: each.lifecycle_stage)  # an active one first
    named = client.get_experiment_by_name(study.name)
    if named is None or named.tags.get(names.ID_TAG):
        return None
    held = {run.info.run_id for run in _runs(client, named.experiment_id, ViewType.ALL)}
    return named if not held or held & {run.mlflow_run_id for run in runs} else None


def open_experiment(
    client: MlflowClient, store: Store, study: StudyRecord, runs: Iterable[RunRecord]
) -> str:
    """Its id. Only the holder of the study's lock may."""
    found = find_experiment(client, study, runs)
    if found is None:
        name = _free_name(client, study)
        experiment = client.create_experiment(name, artifact_location(store, study.name))
    else:
        experiment = found.experiment_id
        if found.lifecycle_stage == "deleted":  # its name stays taken
            client.restore_experiment(experiment)
    tags = {names.ID_TAG: study.id} if study.id else {}
    tags |= {
        names.STUDY_TAG: json.dumps({"objectives": study.objectives, "seeds": study.seeds}),
        # Tells MLflow's UI that this is model training, and not language-model traces.
        "mlflow.experimentKind": "custom_model_development",
    }
    for name, value in tags.items():
        if found is None or found.tags.get(name) != value:  # a write voids every study's sync stamp
            client.set_experiment_tag(experiment, name, value)
    return experiment


def rename_experiment(client: MlflowClient, experiment: Experiment, study: StudyRecord) -> None:
    if experiment.name not in study.outside_names:
        _rename(client, experiment, _free_name(client, study))


def retire_experiment(client: MlflowClient, experiment: Experiment) -> None:
    """Delete it, as far as MLflow does before its own `gc`, and free its name."""
    _rename(client, experiment, f"{experiment.name} (removed, {experiment.experiment_id})")
    client.delete_experiment(experiment.experiment_id)


def logged_studies(client: MlflowClient) -> list[str]:
    found, token = [], None
    while True:
        page = client.search_experiments(
            filter_string=f"tags.`{names.STUDY_TAG}` LIKE '%'", page_token=token
        )
        found += [experiment.name for experiment in page]
        if not (token := page.token):
            return sorted(found)


def logged_runs(client: MlflowClient, experiment: str) -> dict[str, Run]:
    """By their ids in the store. A run that was deleted, made again and restored counts once."""
    oldest_first = sorted(
        _runs(client, experiment), key=lambda run: (run.info.start_time, run.info.run_id)
    )
    return {run.data.tags[names.RUN_TAG]: run for run in oldest_first}


def has_lost(run: Run, file: str) -> bool:
    """Whether a file of the store's own MLflow has gone. A server's are taken on trust."""
    uri = run.info.artifact_uri
    return uri.startswith("file:") and not Path(local_file_uri_to_path(uri), file).exists()


def _runs(client: MlflowClient, experiment: str, view: int = ViewType.ACTIVE_ONLY) -> Iterator[Run]:
    token = None
    while True:
        page = client.search_runs([experiment], "", view, max_results=5000, page_token=token)
        yield from (run for run in page if names.RUN_TAG in run.data.tags)
        if not (token := page.token):
            return


def _free_name(client: MlflowClient, study: StudyRecord) -> str:
    plain, distinct = study.outside_names
    if taken := client.get_experiment_by_name(plain):
        if server_uri():  # it may be another store's
            return distinct
        retire_experiment(client, taken)  # its study has left this store
    return plain


def _rename(client: MlflowClient, experiment: Experiment, name: str) -> None:
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    client.rename_experiment(experiment.experiment_id, name)
