"""Read a study back from MLflow alone."""

import json
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, cast

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from mnnstudy.analysis.details import Curves, Grouping, RunDetails
from mnnstudy.analysis.view import StudyView
from mnnstudy.spec.digest import digest
from mnnstudy.spec.kinds import Choice
from mnnstudy.spec.metrics import CURVES, METRICS
from mnnstudy.spec.settings import SETTINGS
from mnnstudy.store.records import HierarchyRecord, Role, RunRecord, State
from mnnstudy.store.stage import stage_name
from mnnstudy.tracking import names
from mnnstudy.tracking.addresses import server_uri
from mnnstudy.tracking.summary import find_summary

_REQUESTS_AT_ONCE = 4


def all_runs(client: MlflowClient, experiment: str) -> Iterator[Run]:
    """The experiment's runs that mnnstudy wrote, without the summary."""
    token = None
    while True:
        page = client.search_runs([experiment], max_results=5000, page_token=token)
        yield from (run for run in page if names.RUN_TAG in run.data.tags)
        if not (token := page.token):
            return


def logged_studies(client: MlflowClient) -> list[str]:
    found, token = [], None
    while True:
        page = client.search_experiments(
            filter_string=f"tags.`{names.STUDY_TAG}` LIKE '%'", page_token=token
        )
        found += [experiment.name for experiment in page]
        if not (token := page.token):
            return sorted(found)


class StudyReader:
    """Reads a study as often as it is asked to, and fetches only what has changed."""

    def __init__(self, client: MlflowClient, name: str) -> None:
        self._client = client
        self._name = name
        self.experiment = ""  # its id, once the study's driver has made it
        self._about = json.dumps({"objectives": ["val_accuracy"], "seeds": 1})
        self._runs: dict[str, Run] = {}  # by their versions
        self._details: dict[str, RunDetails] = {}  # by the run's version
        self._samples: dict[str, bytes] = {}
        self.refresh()

    def refresh(self) -> None:
        experiment = self._client.get_experiment_by_name(self._name)
        if experiment and names.STUDY_TAG in experiment.tags:
            self.experiment, self._about = (
                experiment.experiment_id,
                experiment.tags[names.STUDY_TAG],
            )
            self._runs = {_version(run): run for run in all_runs(self._client, self.experiment)}

    @property
    def version(self) -> str:
        """Changes whenever the study does."""
        return digest(self._about, sorted(self._runs))

    def view(self) -> StudyView:
        about = json.loads(self._about)
        roles = {
            (int(place), role["trial"]): Role(**role)
            for run in self._runs.values()
            for place, role in json.loads(run.data.tags[names.ROLES_TAG]).items()
        }
        return StudyView(
            name=self._name,
            objectives=about["objectives"],
            seeds=about["seeds"],
            roles=[roles[place] for place in sorted(roles)],
            records=[_record(run) for run in self._runs.values()],
        )

    def details(self) -> dict[str, RunDetails]:
        """By the run's id in the store."""
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE if server_uri() else 1) as pool:
            found = pool.map(self._details_of, self._runs)
            self._details = dict(zip(self._runs, found, strict=True))
        return {
            run.data.tags[names.RUN_TAG]: self._details[version]
            for version, run in self._runs.items()
        }

    def samples(self) -> dict[str, bytes]:
        """Each data set's sheet of class pictures, by its fingerprint."""
        missing = {run.data.tags["data"] for run in self._runs.values()} - self._samples.keys()
        if missing and (summary := find_summary(self._client, self.experiment)):
            for data in missing:
                if names.FILE_TAG + names.samples_file(data) in summary.data.tags:
                    self._samples[data] = _file(self._client, summary, names.samples_file(data))
        return self._samples

    def _details_of(self, version: str) -> RunDetails:
        run = self._runs[version]
        if version in self._details:
            return self._details[version]
        if run.data.tags.get(names.DETAILS_TAG) == "true":
            return RunDetails.model_validate_json(_file(self._client, run, names.DETAILS_FILE))
        # The run is still open, or was written without that file.
        is_finished = run.data.tags["state"] == "finished" and names.WRITTEN_TAG in run.data.tags
        hierarchy = read_hierarchy(self._client, run.info.run_id) if is_finished else None
        grouping = Grouping.of(hierarchy, load=[]) if hierarchy else None
        return RunDetails(curves=self._curves(run), grouping=grouping)

    def _curves(self, run: Run) -> Curves:
        curves: Curves = {}
        for stage in map(stage_name, run.data.tags[names.STAGES_TAG].split()):
            for metric in CURVES:
                if (key := f"{stage}/{metric}") in run.data.metrics:
                    points = self._client.get_metric_history(run.info.run_id, key)
                    points.sort(key=lambda point: point.step)
                    curves.setdefault(stage, {})[metric] = [point.value for point in points]
        return curves


def read_hierarchy(client: MlflowClient, mlflow_run_id: str) -> HierarchyRecord | None:
    if not client.list_artifacts(mlflow_run_id, str(Path(names.HIERARCHY_FILE).parent)):
        return None
    run = client.get_run(mlflow_run_id)
    fields: dict[str, Any] = {}
    for name in (names.HIERARCHY_FILE, names.HISTORY_FILE):
        fields |= json.loads(_file(client, run, name))
    return HierarchyRecord(**fields)


def _file(client: MlflowClient, run: Run, name: str) -> bytes:
    # The client's own download would first ask for the run again.
    repository = get_artifact_repository(run.info.artifact_uri, client.tracking_uri)
    if isinstance(repository, LocalArtifactRepository):  # it gives the file itself
        return Path(repository.download_artifacts(name)).read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        return Path(repository.download_artifacts(name, folder)).read_bytes()


def _version(run: Run) -> str:
    return digest(run.info.run_id, run.data.tags.get(names.WRITTEN_TAG), run.data.metrics)


def _record(run: Run) -> RunRecord:
    tags, params = run.data.tags, run.data.params
    settings = {
        name: params[name] if isinstance(setting.kind, Choice) else json.loads(params[name])
        for name, setting in SETTINGS.items()
        if name in params
    }
    # The state is one of the first things written, and counts only once all the rest is.
    whole = names.WRITTEN_TAG in tags
    trial, _, seed = tags[names.RUN_TAG].rpartition("-")
    return RunRecord(
        trial=trial,
        seed=int(seed),
        settings=settings,
        data=tags["data"],
        code=tags["code"],
        stages=tags[names.STAGES_TAG].split(),
        state=cast(State, tags["state"]) if whole else "running",
        metrics={name: value for name, value in run.data.metrics.items() if name in METRICS},
        reason=tags.get("reason") or None,
        mlflow_run_id=run.info.run_id,
    )
