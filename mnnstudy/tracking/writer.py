"""Bring one MLflow run up to date with the store. Any write here can be repeated without harm."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.utils.validation import MAX_METRICS_PER_BATCH

from mnnstudy.analysis.view import arm_of, run_name
from mnnstudy.spec.digest import digest
from mnnstudy.store.records import Epoch, Role, RunRecord, StudyRecord
from mnnstudy.store.stage import stage_name
from mnnstudy.store.store import Store
from mnnstudy.tracking import names
from mnnstudy.tracking.client import artifact_location, connect
from mnnstudy.tracking.reader import all_runs

_STATUS = {
    "pending": "SCHEDULED",
    "running": "RUNNING",
    "finished": "FINISHED",
    "pruned": "KILLED",
    "diverged": "FAILED",
    "failed": "FAILED",
}


@dataclass(frozen=True)
class Entry:
    """A run, with its trial's roles by their place in the study."""

    run: RunRecord
    roles: dict[int, Role]


@dataclass
class _Known:
    id: str
    tags: dict[str, str]
    unread_metrics: list[str]  # logged before this writer; which steps they have is not yet known
    points: set[tuple[str, int]]


class Writer:
    """After any error, make a new one: it finds out afresh what MLflow holds."""

    def __init__(self, store: Store, study: StudyRecord) -> None:
        self._store = store
        self._client = connect(store)
        self._experiment = _experiment(self._client, store, study)
        self._known = {
            run.data.tags[names.RUN_TAG]: _known(run)
            for run in all_runs(self._client, self._experiment)
        }

    def write(self, entry: Entry) -> str | None:
        """Returns the MLflow run's id. A run that has not begun gets none."""
        run, tags = entry.run, _tags(entry)
        known = self._known.get(run.id)
        if known and known.tags[names.STAGES_TAG] != tags[names.STAGES_TAG]:
            self._client.delete_run(self._known.pop(run.id).id)  # begun with other training code
            known = None
        if known is None and run.state == "pending":
            return None
        if known is None:
            created = self._client.create_run(self._experiment, tags=tags, run_name=_name(entry))
            known = self._known[run.id] = _known(created)

        written = digest(tags, run.metrics)
        changed = known.tags.get(names.WRITTEN_TAG) != written
        if changed or run.state == "running":
            self._log_metrics(known, run)
        if changed:
            self._log_rest(known.id, entry, tags)
            self._client.set_tag(known.id, names.WRITTEN_TAG, written)
            known.tags[names.WRITTEN_TAG] = written
        return known.id

    def _log_metrics(self, known: _Known, run: RunRecord) -> None:
        """Log the points that MLflow lacks. Only what the store holds for good is logged."""
        for key in known.unread_metrics:
            history = self._client.get_metric_history(known.id, key)
            known.points.update((key, point.step) for point in history)
        now = round(1000 * time.time())
        final = (Metric(name, value, now, 0) for name, value in run.metrics.items())
        points = chain(self._curves(run), final)
        new = [point for point in points if (point.key, point.step) not in known.points]
        for start in range(0, len(new), MAX_METRICS_PER_BATCH):
            self._client.log_batch(known.id, metrics=new[start : start + MAX_METRICS_PER_BATCH])
        known.points.update((point.key, point.step) for point in new)
        # The points of a run that has ended are not worth the memory.
        known.unread_metrics = [] if run.is_open else list({key for key, _ in known.points})
        if not run.is_open:
            known.points.clear()

    def _curves(self, run: RunRecord) -> Iterator[Metric]:
        for key in run.stages:
            stage = stage_name(key)
            for epoch in self._epochs(run, key):
                for name, value in epoch.metrics.items():
                    yield Metric(f"{stage}/{name}", value, round(1000 * epoch.time), epoch.number)

    def _epochs(self, run: RunRecord, key: str) -> list[Epoch]:
        if run.state == "pruned" and key == run.stages[-1]:
            return run.pruned_epochs
        record = self._store.stage(key) or self._store.checkpoint_record(key)
        return record.epochs if record else []

    def _log_rest(self, mlflow_id: str, entry: Entry, tags: dict[str, str]) -> None:
        run, client = entry.run, self._client
        settings = run.settings | {"seed": run.seed}
        params = [Param(name, _text(value)) for name, value in settings.items()]
        if run.state == "finished" and (hierarchy := self._store.hierarchy(run.stages[-1])):
            final = hierarchy.model_dump_json(exclude={"history"})
            client.log_text(mlflow_id, final, names.HIERARCHY_FILE)
            history = hierarchy.model_dump_json(include={"classes", "superclasses", "history"})
            client.log_text(mlflow_id, history, names.HISTORY_FILE)
        client.log_batch(mlflow_id, params=params, tags=[RunTag(*tag) for tag in tags.items()])
        client.update_run(mlflow_id, _STATUS[run.state], _name(entry))
        if not run.is_open:
            client.set_terminated(mlflow_id, _STATUS[run.state])


def _experiment(client: MlflowClient, store: Store, study: StudyRecord) -> str:
    found = client.get_experiment_by_name(study.name)
    if found is None:
        experiment = client.create_experiment(study.name, artifact_location(store, study.name))
    else:
        experiment = found.experiment_id
        if found.lifecycle_stage == "deleted":  # its name stays taken
            client.restore_experiment(experiment)
    about = {"objectives": study.objectives, "seeds": len(study.seeds)}
    client.set_experiment_tag(experiment, names.STUDY_TAG, json.dumps(about))
    # Tells MLflow's UI that this is model training, and not language-model traces.
    client.set_experiment_tag(experiment, "mlflow.experimentKind", "custom_model_development")
    return experiment


def _known(run: Run) -> _Known:
    return _Known(run.info.run_id, dict(run.data.tags), list(run.data.metrics), set())


def _name(entry: Entry) -> str:
    return run_name(entry.run, list(entry.roles.values()))[:250]


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _tags(entry: Entry) -> dict[str, str]:
    run, roles = entry.run, list(entry.roles.values())
    return {
        "state": run.state,
        "reason": run.reason or "",
        "trial": run.trial,
        "design": ",".join(dict.fromkeys(role.design for role in roles)),
        "arm": arm_of(roles) or "",
        "data": run.data,
        "code": run.code,
        names.RUN_TAG: run.id,
        names.STAGES_TAG: " ".join(run.stages),
        names.ROLES_TAG: json.dumps(
            {place: role.model_dump() for place, role in entry.roles.items()}
        ),
    }
