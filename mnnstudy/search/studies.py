"""A study's own Optuna study, among others that may have had its name."""

import optuna
from optuna.storages import BaseStorage
from optuna.study import get_all_study_names

from mnnstudy.spec.metrics import METRICS
from mnnstudy.store.records import StudyRecord

_ID = "mnnstudy.id"

optuna.logging.set_verbosity(optuna.logging.ERROR)


def find_study(storage: BaseStorage, manifest: StudyRecord) -> optuna.Study | None:
    has_searched = any(role.design == "search" for role in manifest.roles)
    for name in set(manifest.outside_names) & set(get_all_study_names(storage)):
        study = optuna.load_study(study_name=name, storage=storage)
        owner = study.user_attrs.get(_ID)  # none if it is of format 1
        if owner == manifest.id or (not owner and (has_searched or not study.get_trials(False))):
            return study
    return None


def open_study(storage: BaseStorage, manifest: StudyRecord) -> optuna.Study:
    study = find_study(storage, manifest) or optuna.create_study(
        storage=storage,
        study_name=_free_name(storage, manifest),
        directions=[METRICS[name].direction or "maximize" for name in manifest.objectives],
    )
    if not study.user_attrs.get(_ID):
        study.set_user_attr(_ID, manifest.id)
    return study


def rename_study(storage: BaseStorage, before: StudyRecord, after: StudyRecord) -> None:
    """Optuna can only copy a study, and delete one."""
    study = find_study(storage, before)
    if not study or study.study_name in after.outside_names:
        return
    delete_study(storage, after.model_copy(update={"roles": []}))  # what a crash left of a copy
    name = _free_name(storage, after)
    optuna.copy_study(
        from_study_name=study.study_name,
        from_storage=storage,
        to_storage=storage,
        to_study_name=name,
    )
    copy = storage.get_study_id_from_name(name)
    storage.set_study_user_attr(copy, _ID, after.id)
    for key in storage.get_study_system_attrs(copy):
        if ":parent:" in key:  # NSGA-II's cache of trials' ids, which a copy changes
            storage.set_study_system_attr(copy, key, None)
    optuna.delete_study(study_name=study.study_name, storage=storage)


def delete_study(storage: BaseStorage, manifest: StudyRecord) -> None:
    if study := find_study(storage, manifest):
        optuna.delete_study(study_name=study.study_name, storage=storage)


def _free_name(storage: BaseStorage, manifest: StudyRecord) -> str:
    plain, distinct = manifest.outside_names
    return distinct if plain in get_all_study_names(storage) else plain
