"""What a store can do without. Only weights and leftovers go; every result and curve stays."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mnnstudy.analysis.ranking import best_trials, leaders, unbeaten
from mnnstudy.isolation import NOTES
from mnnstudy.spec.datasets import DATA_INFO
from mnnstudy.spec.study import StudySpec
from mnnstudy.spec.text import printable
from mnnstudy.store.files import DRAFTS, Location, files_under, remove
from mnnstudy.store.publishing import WEIGHTS
from mnnstudy.store.records import RunRecord
from mnnstudy.store.store import Store
from mnnstudy.study.inventory import Inventory, stage_keys
from mnnstudy.study.locate import Catalogue, StudyRef

_RECENT_SECONDS = 3600  # a younger file that no study knows may belong to a `train` that is running
# A store may be a folder that holds a user's files too.
_STAGE_KEY = re.compile(r"[a-z]+\d*-[0-9a-f]{20}")
_FINGERPRINT = re.compile(r"[0-9a-f]{20}|[a-z0-9-]+-1")


@dataclass(frozen=True)
class Garbage:
    path: Location
    bytes: int
    kind: str

    @classmethod
    def at(cls, path: Location, kind: str) -> Iterator["Garbage"]:
        """The file or the folder, if it is there."""
        if (files := files_under(path)) or path.exists():
            yield cls(path, sum(file.stat().st_size for file in files or [path]), kind)

    def delete(self) -> None:
        remove(self.path)


def gc(*studies: StudyRef, store: str | Path | None = None, delete: bool = False) -> list[Garbage]:
    """What can be freed in these studies, or with none named, in the whole store.

    It spares each study's best trials, unfinished runs, studies that are running or not named,
    any stage that one of these shares, and whatever a damaged study may use. Nothing is deleted
    unless `delete` is set.
    """
    opened = Store.open(store)
    inventory = Inventory.of(opened)
    for name, damage in inventory.damage.items():
        spared = "all weights" if name in inventory.incomplete else f"the weights of '{name}'"
        NOTES.info(printable(f"Sparing {spared}. {damage}"))
    names = [Catalogue.of(opened).name(study) for study in studies] or list(inventory.runs)
    idle = [name for name in names if not opened.study(name).is_claimed()]
    found = [*_weights(opened, _unneeded_stages(inventory, idle), "of runs that are not the best")]
    found += _checkpoints(opened, inventory, idle)
    if not studies:
        found += _leftovers(opened)
    if not (studies or inventory.incomplete):
        found += _strays(opened, inventory, frees_data=idle == names)
    for garbage in found if delete else ():
        garbage.delete()
    return found


def free_weights(store: Store, spec: StudySpec, is_over: bool) -> None:
    """`keep: best`, for the driver of the study.

    Until it is over, the trials that may be confirmed stay, and so do parents, which later trials
    may share.
    """
    inventory = Inventory.of(store)
    kept_leaders = spec.search.confirm if spec.search and not is_over else 0
    keys = _unneeded_stages(inventory, [spec.name], kept_leaders)
    if not is_over:
        keys -= {key for run in inventory.all_runs() for key in run.stages[:-1]}
    for garbage in _weights(store, keys, ""):
        garbage.delete()


def free_checkpoints(store: Store, name: str) -> None:
    """Those of a study's pruned runs, for its driver."""
    if any(store.root.glob("checkpoints/*")):
        for garbage in _checkpoints(store, Inventory.of(store), [name]):
            garbage.delete()


def _unneeded_stages(inventory: Inventory, names: Sequence[str], kept_leaders: int = 0) -> set[str]:
    """Those of these studies whose weights no one needs."""
    if inventory.incomplete:
        return set()
    views = [inventory.views[name] for name in names if name in inventory.views]
    kept, dropped = inventory.all_runs(but_for=[view.name for view in views]), list[RunRecord]()
    for view in views:
        # A trial with a run to come may yet be the best.
        trials = {run.trial for run in view.records if _is_unfinished(run)}
        leading = best_trials(view) + unbeaten(view) + leaders(view, kept_leaders)
        trials |= {each.id for each in leading}
        for run in view.records:
            (kept if run.trial in trials else dropped).append(run)
    return stage_keys(dropped) - stage_keys(kept)


def _weights(store: Store, keys: set[str], whose: str) -> Iterator[Garbage]:
    for key in sorted(keys):
        for file in files_under(store.stage_folder(key)):
            if file.name == WEIGHTS:
                yield Garbage(file, file.stat().st_size, f"weights {whose}")


def _checkpoints(store: Store, inventory: Inventory, names: Sequence[str]) -> Iterator[Garbage]:
    own = stage_keys(run for name in names for run in inventory.runs.get(name, ()))
    needed = stage_keys(filter(_is_unfinished, inventory.all_runs()))
    for file in store.root.glob("checkpoints/*.safetensors"):
        if file.stem in own and file.stem not in needed and not inventory.incomplete:
            yield from Garbage.at(file, "checkpoints of runs that have ended")


def _leftovers(store: Store) -> Iterator[Garbage]:
    patterns = [f"{folder}/{DRAFTS}" for folder in ("*", "stages/*", "studies/**")]
    patterns.append("studies/*/submitted-*")
    paths: set[Location] = {path for each in patterns for path in store.root.glob(each)}
    for path in filter(_is_old, sorted(paths, key=str)):
        yield from Garbage.at(path, "files that a crash left")


def _strays(store: Store, inventory: Inventory, frees_data: bool) -> Iterator[Garbage]:
    """What `train` and removed studies left. A running study may yet turn to any data."""
    known, data = stage_keys(inventory.all_runs()), {run.data for run in inventory.all_runs()}
    for file in store.root.glob("checkpoints/*.safetensors"):
        if _STAGE_KEY.fullmatch(file.stem) and file.stem not in known:
            frees_data &= _is_old(file)
            yield from Garbage.at(file, "checkpoints that no study uses") if _is_old(file) else ()
    for file in files_under(stages := store.root / "stages"):
        key = str(file).removeprefix(f"{stages}/").partition("/")[0]
        if file.name == WEIGHTS and _STAGE_KEY.fullmatch(key) and key not in known:
            if _is_old(file):
                yield Garbage(file, file.stat().st_size, "weights that no study uses")
            elif record := store.stage(key):
                data.add(record.inputs["data"])
    for info in store.root.glob(f"data/*/{DATA_INFO}") if frees_data else ():
        name = info.parent.name
        if _FINGERPRINT.fullmatch(name) and name not in data and _is_old(info):
            yield from Garbage.at(info.parent, "decoded data that no study uses")


def _is_old(path: Location) -> bool:
    return time.time() - path.stat().st_mtime > _RECENT_SECONDS


def _is_unfinished(run: RunRecord) -> bool:
    return run.is_open or run.state == "failed"
