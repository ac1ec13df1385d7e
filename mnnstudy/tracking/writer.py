"""Bring one MLflow run up to date with the store. Any write here can be repeated without harm."""

import json
import time
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePath

from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunTag
from mlflow.utils.mlflow_tags import MLFLOW_RUN_NAME
from mlflow.utils.validation import MAX_METRICS_PER_BATCH

from mnnstudy.data.cache import DataCache
from mnnstudy.data.pictures import class_sheet
from mnnstudy.spec.digest import digest
from mnnstudy.store.records import RunRecord, StudyRecord
from mnnstudy.store.store import Store
from mnnstudy.text import printable
from mnnstudy.tracking import names
from mnnstudy.tracking.client import connect
from mnnstudy.tracking.contents import Progress, run_files
from mnnstudy.tracking.experiments import has_lost, logged_runs, open_experiment
from mnnstudy.tracking.mirror import Entry
from mnnstudy.tracking.summary import Summary, log_files

_STATUS = {
    "pending": "SCHEDULED",
    "running": "RUNNING",
    "finished": "FINISHED",
    "pruned": "KILLED",
    "diverged": "FAILED",
    "failed": "FAILED",
}


@dataclass
class _Known:
    id: str
    status: str
    tags: dict[str, str]
    unread_metrics: list[str]  # logged before this writer; which steps they have is not yet known
    points: set[tuple[str, int]]
    metrics: dict[str, float]  # each one's last value, when this writer began

    def contradicts(self, entry: Entry) -> bool:
        """Whether it is of another training of the run, which MLflow cannot write over."""
        tags = {name: entry.tags[name] for name in (names.STAGES_TAG, "data")}
        return any(self.tags.get(name, value) != value for name, value in tags.items()) or any(
            self.metrics.get(name, value) != value for name, value in entry.run.metrics.items()
        )


class Writer:
    """After any error, make a new one: it finds out afresh what MLflow holds."""

    def __init__(self, store: Store, study: StudyRecord) -> None:
        self._store = store
        self._client = connect(store)
        self._experiment = open_experiment(
            self._client, store, study, store.study(study.name).readable_runs()[0]
        )
        self._summary = Summary(self._client, self._experiment)
        text = _study_text(study)
        self._summary.put(names.STUDY_FILE, digest(text), text.encode)
        self._known = {
            name: _known(run) for name, run in logged_runs(self._client, self._experiment).items()
        }

    def write(self, entry: Entry) -> str | None:
        """Returns the MLflow run's id. A run that has not begun gets none."""
        run, tags = entry.run, entry.tags
        known = self._known.get(run.id)
        if known and known.contradicts(entry):
            self._client.delete_run(self._known.pop(run.id).id)
            known = None
        if known is None and run.state == "pending":
            return None
        if known is None:
            first = tags | {names.DETAILS_TAG: "false"}
            created = self._client.create_run(self._experiment, tags=first, run_name=entry.name)
            known = self._known[run.id] = _known(created)

        self._log_samples(run.data)
        written = entry.version
        # Someone may have removed a tag. Some servers do not keep one that is empty.
        wanted = tags | {names.WRITTEN_TAG: written}
        changed = any(known.tags.get(name, "") != value for name, value in wanted.items())
        if changed or run.state == "running":
            progress = Progress.of(self._store, run)
            self._log_metrics(known, run, progress)
        if changed:
            self._log_rest(known, entry, progress)
            self._client.set_tag(known.id, names.WRITTEN_TAG, written)
            known.tags |= wanted
        return known.id

    def _log_samples(self, data: str) -> None:
        cache, name = DataCache(self._store.data), names.samples_file(data)
        if not self._summary.holds(name, data) and self._store.holds_data(data):
            self._store.fetch_data(data)
            self._summary.put(name, data, lambda: class_sheet(cache.open(data)))

    def _log_metrics(self, known: _Known, run: RunRecord, progress: Progress) -> None:
        """Log the points that MLflow lacks. Only what the store holds for good is logged."""
        for key in known.unread_metrics:
            history = self._client.get_metric_history(known.id, key)
            known.points.update((key, point.step) for point in history)
        now = round(1000 * time.time())
        final = (Metric(name, value, now, 0) for name, value in run.metrics.items())
        points = chain(progress.points(), final)
        new = [point for point in points if (point.key, point.step) not in known.points]
        for start in range(0, len(new), MAX_METRICS_PER_BATCH):
            self._client.log_batch(known.id, metrics=new[start : start + MAX_METRICS_PER_BATCH])
        known.points.update((point.key, point.step) for point in new)
        # The points of a run that has ended are not worth the memory.
        known.unread_metrics = [] if run.is_open else list({key for key, _ in known.points})
        if not run.is_open:
            known.points.clear()

    def _log_rest(self, known: _Known, entry: Entry, progress: Progress) -> None:
        run, client, mlflow_id = entry.run, self._client, known.id
        settings = run.settings | {"seed": run.seed}
        params = [Param(name, _text(value)) for name, value in settings.items()]
        if not run.is_open:
            log_files(client, mlflow_id, run_files(self._store, run, progress.curves()))
            name = PurePath(str(run.settings["dataset"])).name
            client.log_inputs(mlflow_id, [DatasetInput(Dataset(name, run.data, "local", "{}"), [])])
        tags = entry.tags | progress.machines | {MLFLOW_RUN_NAME: entry.name}
        client.log_batch(mlflow_id, params=params, tags=[RunTag(*tag) for tag in tags.items()])
        status = _STATUS[run.state]
        if not run.is_open:
            client.set_terminated(mlflow_id, status)
        elif status != known.status:
            client.update_run(mlflow_id, status)
        known.status = status


def _study_text(study: StudyRecord) -> str:
    overrides = "".join(f"# Overridden by {printable(each)}\n" for each in study.overrides)
    return overrides + study.file


def _known(run: Run) -> _Known:
    tags, metrics = dict(run.data.tags), run.data.metrics
    if has_lost(run, names.DETAILS_FILE):
        tags.pop(names.DETAILS_TAG, None)
    return _Known(run.info.run_id, run.info.status, tags, list(metrics), set(), metrics)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
