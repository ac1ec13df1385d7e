"""Where studies stand."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from mnnstudy.api.results import read_view
from mnnstudy.errors import DamagedError
from mnnstudy.planning.locate import Catalogue, StudyRef
from mnnstudy.store.records import RunRecord
from mnnstudy.store.stage import stage_name
from mnnstudy.store.store import Store


@dataclass(frozen=True)
class Status:
    name: str
    is_running: bool
    states: dict[str, int]
    # For each run that is running or did not finish: its name, its state, and why.
    remarks: list[tuple[str, str, str]]
    damage: str = ""  # the file that cannot be read, and the remedy


def status(*studies: StudyRef, store: str | Path | None = None) -> list[Status]:
    """Where these studies stand, or with none named, every study in the store."""
    opened = Store.open(store)
    found = []
    for name in Catalogue.of(opened).names(studies) if studies else opened.study_names():
        try:
            view = read_view(opened, name)
        except DamagedError as error:
            found.append(Status(name, opened.study(name).is_locked(), {}, [], str(error)))
            continue
        remarks = [
            (view.name_of(run), str(run.state), run.reason or _position(opened, run))
            for run in view.ordered
            if run.state not in ("finished", "pending")
        ]
        states = Counter(str(run.state) for run in view.records)
        found.append(Status(name, opened.study(name).is_locked(), dict(states), remarks))
    return found


def _position(store: Store, run: RunRecord) -> str:
    key = next((key for key in run.stages if not store.has_weights(key)), run.stages[-1])
    checkpoint = store.checkpoint_record(key)
    past = f", past epoch {len(checkpoint.epochs)}" if checkpoint else ""
    return f"in its {stage_name(key)} stage{past}"
