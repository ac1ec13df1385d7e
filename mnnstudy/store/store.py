"""The layout of a store, and reading and writing its records."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from filelock import FileLock, Timeout
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from mnnstudy.errors import UserError
from mnnstudy.store.files import new_folder, write_text
from mnnstudy.store.records import (
    CheckpointRecord,
    HierarchyRecord,
    Record,
    RunRecord,
    StageRecord,
    StudyRecord,
)

FORMAT = 1
DEFAULT_FOLDER = "mnnstudy-store"

MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
PREDICTIONS = "predictions.safetensors"
HIERARCHY = "hierarchy.json"
CHECKPOINT_RECORD = "record"  # its name in the checkpoint's header

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def open(cls, path: str | Path | None = None) -> Self:
        """The store at `path`, `MNNSTUDY_STORE` or the default place. It need not exist yet."""
        root = Path(path or os.environ.get("MNNSTUDY_STORE") or DEFAULT_FOLDER)
        store = cls(root.expanduser().resolve())
        if store.root.is_file():
            raise UserError(f"{root} is a file. A store is a folder.")
        if store.exists() and (found := json.loads(store._marker.read_bytes())["format"]) > FORMAT:
            raise UserError(
                f"{root} has store format {found}, and this version reads up to {FORMAT}."
                " Upgrade mnnstudy."
            )
        return store

    def exists(self) -> bool:
        return self._marker.exists()

    def create(self) -> None:
        try:
            if not self.exists():
                write_text(self._marker, json.dumps({"format": FORMAT}))
        except OSError as error:
            problem = f"Cannot create a store at {self.root}: {error.strerror}."
            raise UserError(f"{problem} Choose another with --store.") from None

    @property
    def _marker(self) -> Path:
        return self.root / "store.json"

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def mlflow(self) -> Path:
        return self.root / "mlflow"

    @property
    def mlflow_database(self) -> Path:
        return self.mlflow / "mlflow.db"

    @property
    def mlflow_artifacts(self) -> Path:
        return self.mlflow / "artifacts"

    def stage_folder(self, key: str) -> Path:
        return self.root / "stages" / key

    def stage(self, key: str) -> StageRecord | None:
        return _read(StageRecord, self.stage_folder(key) / MANIFEST)

    @contextmanager
    def new_stage(self, key: str) -> Iterator[Path]:
        """A folder to fill, which is published when the block ends. The first writer wins."""
        folder = self.stage_folder(key)
        with new_folder(folder) as draft:
            yield draft
            if folder.exists() and not (folder / WEIGHTS).exists():
                shutil.rmtree(folder)  # its weights were freed, and a new child needs them again
        self.checkpoint(key).unlink(missing_ok=True)

    def recent_stages(self, count: int) -> list[StageRecord]:
        paths = sorted(self.root.glob(f"stages/[!.]*/{MANIFEST}"), key=os.path.getmtime)
        return [record for path in paths[-count:] if (record := _read(StageRecord, path))]

    def weights(self, key: str) -> Path:
        return self.stage_folder(key) / WEIGHTS

    def checkpoint(self, key: str) -> Path:
        return self.root / "checkpoints" / f"{key}.safetensors"

    def checkpoint_record(self, key: str) -> CheckpointRecord | None:
        """None if the stage has no checkpoint, or one that was cut short."""
        try:
            with safe_open(self.checkpoint(key), "numpy") as file:
                return CheckpointRecord.model_validate_json(file.metadata()[CHECKPOINT_RECORD])
        except (FileNotFoundError, SafetensorError):
            return None

    def hierarchy(self, key: str) -> HierarchyRecord | None:
        return _read(HierarchyRecord, self.stage_folder(key) / HIERARCHY)

    def study(self, name: str) -> "StudyFolder":
        return StudyFolder(self.root / "studies" / name)

    def study_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob(f"studies/*/{MANIFEST}"))


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    @property
    def journal(self) -> Path:
        return self.path / "optuna.journal"

    @property
    def dashboard(self) -> Path:
        return self.path / "dashboard.html"

    @property
    def log(self) -> Path:
        return self.path / "study.log"

    def manifest(self) -> StudyRecord | None:
        return _read(StudyRecord, self.path / MANIFEST)

    def save_manifest(self, study: StudyRecord) -> None:
        write_text(self.path / MANIFEST, study.model_dump_json(indent=1))

    def runs(self) -> list[RunRecord]:
        found = (_read(RunRecord, path) for path in sorted(self.path.glob("runs/*.json")))
        return [run for run in found if run]

    def save_run(self, run: RunRecord) -> None:
        write_text(self._run_path(run), run.model_dump_json(indent=1))

    def delete_run(self, run: RunRecord) -> None:
        self._run_path(run).unlink()

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Be the study's one driver. The claim ends with the process, however that ends."""
        lock = FileLock(self.path / "claim.lock")
        try:
            lock.acquire(timeout=1)  # `is_claimed` holds the lock for a moment
        except Timeout:
            raise UserError(
                f"The study '{self.path.name}' is running in another process."
                " Wait for it, or stop it first."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def is_claimed(self) -> bool:
        try:
            with FileLock(self.path / "claim.lock", timeout=0):
                return False
        except Timeout:
            return True

    def _run_path(self, run: RunRecord) -> Path:
        return self.path / "runs" / f"{run.id}.json"


def _read(kind: type[R], path: Path) -> R | None:
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise UserError(f"{path} is damaged. Restore it from a backup.") from None
