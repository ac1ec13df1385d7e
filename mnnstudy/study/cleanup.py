"""What a store can do without. Only weights and leftovers go; every result and curve stays."""

import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mnnstudy.analysis.trials import best_trials, leaders
from mnnstudy.analysis.view import StudyView
from mnnstudy.spec.study import StudySpec
from mnnstudy.store.files import DRAFTS, Location, files_under
from mnnstudy.store.publishing import WEIGHTS
from mnnstudy.store.records import RunRecord
from mnnstudy.store.store import Store
from mnnstudy.study.locate import Catalogue, StudyRef
from mnnstudy.study.reading import read_view

_RECENT_SECONDS = 3600  # a younger file that no study knows may belong to a `train` that is running


@dataclass(frozen=True)
class Garbage:
    path: Location
    bytes: int
    kind: str
    stage: str = ""  # the key, if these are a stage's weights

    def delete(self) -> None:
        if isinstance(self.path, Path) and self.path.is_dir():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)


def gc(*studies: StudyRef, store: str | Path | None = None, delete: bool = False) -> list[Garbage]:
    """What can be freed in these studies, or with none named, in the whole store.

    It spares each study's best trials, unfinished runs, studies that are running or not named,
    and any stage that one of these shares. Nothing is deleted unless `delete` is set.
    """
    opened = Store.open(store)
    names = [Catalogue.of(opened).name(study) for study in studies] or opened.study_names()
    idle = [name for name in names if not opened.study(name).is_claimed()]
    views = _views(opened)
    found = [*_weights(opened, views, idle), *_checkpoints(opened, views, idle)]
    if not studies:
        found += _strays(opened, _keys(run for view in views for run in view.records))
    for garbage in found if delete else ():
        garbage.delete()
    return found


def free_weights(store: Store, spec: StudySpec, is_over: bool) -> None:
    """`keep: best`, for the driver of the study.

    Until it is over, the trials that may be confirmed stay, and so do parents, which later trials
    may share.
    """
    views = _views(store)
    spare_leaders = spec.search.confirm if spec.search and not is_over else 0
    parents = {key for view in views for run in view.records for key in run.stages[:-1]}
    for garbage in _weights(store, views, [spec.name], spare_leaders):
        if is_over or garbage.stage not in parents:
            garbage.delete()


def free_checkpoints(store: Store, name: str) -> None:
    """Those of a study's pruned runs, for its driver."""
    if any(store.root.glob("checkpoints/*")):
        for garbage in _checkpoints(store, _views(store), [name]):
            garbage.delete()


def _views(store: Store) -> list[StudyView]:
    return [read_view(store, name) for name in store.study_names()]


def _weights(
    store: Store, views: list[StudyView], names: Sequence[str], spare_leaders: int = 0
) -> Iterator[Garbage]:
    kept: list[RunRecord] = []
    dropped: list[RunRecord] = []
    for view in views:
        if view.name not in names:
            kept += view.records
            continue
        # A trial with a run to come may yet be the best.
        trials = {run.trial for run in view.records if _is_unfinished(run)}
        trials |= {each.id for each in best_trials(view) + leaders(view, spare_leaders)}
        for run in view.records:
            (kept if run.trial in trials else dropped).append(run)
    for key in sorted(_keys(dropped) - _keys(kept)):
        for file in files_under(store.stage_folder(key)):
            if file.name == WEIGHTS:
                yield from _existing(file, "weights of runs that are not the best", key)


def _checkpoints(store: Store, views: list[StudyView], names: Sequence[str]) -> Iterator[Garbage]:
    own = _keys(run for view in views if view.name in names for run in view.records)
    needed = _keys(run for view in views for run in view.records if _is_unfinished(run))
    for key in sorted(own - needed):
        yield from _existing(store.checkpoint(key), "checkpoints of runs that have ended")


def _strays(store: Store, known: set[str]) -> Iterator[Garbage]:
    kinds = {
        "weights that no study uses": [f"stages/[!.]*/{'*/' * n}{WEIGHTS}" for n in range(3)],
        "checkpoints that no study uses": ("checkpoints/*.safetensors",),
        "files that a crash left": (f"*/{DRAFTS}", f"studies/**/{DRAFTS}", "studies/*/submitted-*"),
    }
    for kind, patterns in kinds.items():
        paths: set[Location] = {path for each in patterns for path in store.root.glob(each)}
        for path in sorted(paths, key=str):
            is_old = time.time() - path.stat().st_mtime > _RECENT_SECONDS
            if is_old and known.isdisjoint([*str(path).split("/"), path.stem]):
                yield from _existing(path, kind)


def _is_unfinished(run: RunRecord) -> bool:
    return run.is_open or run.state == "failed"


def _keys(runs: Iterable[RunRecord]) -> set[str]:
    return {key for run in runs for key in run.stages}


def _existing(path: Location, kind: str, stage: str = "") -> Iterator[Garbage]:
    if path.exists():
        files = path.iterdir() if isinstance(path, Path) and path.is_dir() else [path]
        yield Garbage(path, sum(file.stat().st_size for file in files), kind, stage)
