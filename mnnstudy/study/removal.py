"""Remove or rename a study in the store, Optuna and MLflow together.

The store comes last, so after any interruption the same command finishes the job.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mnnstudy.errors import DamagedError, UserError
from mnnstudy.isolation import isolated
from mnnstudy.spec.study import is_safe_name
from mnnstudy.store.files import files_under, remove
from mnnstudy.store.records import StudyRecord
from mnnstudy.store.store import Store
from mnnstudy.study.inventory import Inventory, stage_keys
from mnnstudy.study.locate import Catalogue, StudyRef

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment


@dataclass(frozen=True)
class Removal:
    study: str
    runs: int
    stages: list[str]  # the keys of those that only it uses
    spared_stages: int  # that another study uses, or may use
    bytes: int
    experiment: str | None  # its name in MLflow


@isolated
def rm(
    study: StudyRef, *overrides: str, store: str | Path | None = None, delete: bool = False
) -> Removal:
    """What removing the study takes with it. Nothing is deleted unless `delete` is set."""
    from mnnstudy.search.storage import database_errors, has_database, open_storage
    from mnnstudy.tracking.client import reading
    from mnnstudy.tracking.experiments import retire_experiment

    opened = Store.open(store)
    folder = opened.study(name := Catalogue.of(opened).name(study, overrides))
    with folder.claim():
        inventory, manifest = Inventory.of(opened), None
        with suppress(DamagedError):
            manifest = folder.manifest()
        own = stage_keys(inventory.runs[name])
        shared = own if inventory.incomplete - {name} else stage_keys(inventory.all_runs([name]))
        keys = sorted(own - shared)
        paths = [*map(opened.stage_folder, keys), folder.path]
        size = sum(file.stat().st_size for path in paths for file in files_under(path))
        client, experiment = _experiment(opened, manifest) if manifest else (None, None)
        if delete:
            if client and experiment:
                with reading():
                    retire_experiment(client, experiment)
            if manifest and has_database():
                from mnnstudy.search.studies import delete_study

                with database_errors():
                    delete_study(open_storage(folder), manifest)
            for key in keys:
                remove(opened.stage_folder(key))
                remove(opened.checkpoint(key))
            folder.remove()
    runs, spared = len(inventory.runs[name]), len(own & shared)
    return Removal(name, runs, keys, spared, size, experiment.name if experiment else None)


@isolated
def rename(study: StudyRef, name: str, *, store: str | Path | None = None) -> None:
    """The study's file must then be given that name too, or it begins another study."""
    from mnnstudy.search.storage import database_errors, has_database, open_storage
    from mnnstudy.search.studies import rename_study
    from mnnstudy.study.report import publish_dashboard
    from mnnstudy.tracking.client import reading
    from mnnstudy.tracking.experiments import rename_experiment

    opened = Store.open(store)
    folder, target = opened.study(Catalogue.of(opened).name(study)), opened.study(name)
    if not is_safe_name(name):
        raise UserError(f"'{name}': use a short name with no slash and no leading dot.")
    if name in opened.study_names() or target.is_claimed():
        raise UserError(f"The store has a study '{name}' already. Choose another name.")
    with folder.claim():
        before = folder.manifest()
        assert before is not None
        after = before.model_copy(update={"name": name})
        client, experiment = _experiment(opened, before)
        opened.create()
        if has_database() or folder.journal.exists():
            with database_errors():
                rename_study(open_storage(folder), before, after)
        if experiment:
            with reading():
                rename_experiment(client, experiment, after)
        folder.move_to(target)
        target.save_manifest(after)
    target.dashboard.unlink(missing_ok=True)
    if experiment:
        publish_dashboard(opened, name)


def _experiment(store: Store, study: StudyRecord) -> "tuple[MlflowClient, Experiment | None]":
    from mnnstudy.tracking.client import connect, reading
    from mnnstudy.tracking.experiments import find_experiment

    with reading():
        client = connect(store)
        return client, find_experiment(client, study, store.study(study.name).readable_runs()[0])
