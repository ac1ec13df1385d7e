"""The layout of a store, and reading and writing its records."""

import json
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, TypeVar

from filelock import FileLock
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from mnnstudy.errors import UserError
from mnnstudy.spec.datasets import DATA_INFO, DATA_LOCK
from mnnstudy.spec.digest import digest
from mnnstudy.store.bucket import REQUESTS_AT_ONCE, SCHEME, BucketPath
from mnnstudy.store.claims import Confirm, TakenError, claim, is_claimed
from mnnstudy.store.files import Location, new_folder, write_text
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


def cache_folder() -> Path:
    """Where this machine keeps what it needs of stores that are in buckets."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "mnnstudy")
    return Path(os.environ.get("MNNSTUDY_CACHE") or usual).expanduser().resolve()


def _root(place: str) -> Location:
    if place.startswith(SCHEME) and "@" not in place:
        return BucketPath.of(place)
    if "://" in place:
        raise UserError(
            "A store is a folder or s3://BUCKET/FOLDER, with any keys in AWS_ variables."
        )
    if (root := Path(place).expanduser().resolve()).is_file():
        raise UserError(f"{place} is a file. A store is a folder.")
    return root


@dataclass(frozen=True)
class Store:
    root: Location

    @classmethod
    def open(cls, path: str | Path | None = None) -> Self:
        """The store at `path`, `MNNSTUDY_STORE` or the default place. It need not exist yet."""
        store = cls(_root(str(path or os.environ.get("MNNSTUDY_STORE") or DEFAULT_FOLDER)))
        if store.exists() and (found := json.loads(store._marker.read_bytes())["format"]) > FORMAT:
            raise UserError(
                f"{store.root} has store format {found}, and this version reads up to {FORMAT}."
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
    def _marker(self) -> Location:
        return self.root / "store.json"

    @property
    def local(self) -> Path:
        """For what must be a file on this machine: the store itself, unless that is a bucket."""
        if isinstance(self.root, Path):
            return self.root
        return (
            cache_folder() / "stores" / digest(str(self.root), os.environ.get("AWS_ENDPOINT_URL"))
        )

    def free_bytes(self) -> int | None:
        """None for a bucket."""
        if isinstance(self.root, BucketPath):
            return None
        return shutil.disk_usage(next(filter(Path.exists, (self.root, *self.root.parents)))).free

    @property
    def data(self) -> Path:
        """Decoded data sets on this machine."""
        return (self.root if isinstance(self.root, Path) else cache_folder()) / "data"

    def holds_data(self, fingerprint: str) -> bool:
        return (self.root / "data" / fingerprint / DATA_INFO).exists()

    def share_data(self, fingerprint: str) -> None:
        """From this machine to the bucket."""
        if isinstance(self.root, BucketPath):
            folder = self.data / fingerprint
            for file in (*folder.glob("*.npy"), folder / DATA_INFO):
                (self.root / "data" / fingerprint / file.name).upload(file)

    def fetch_data(self, fingerprint: str) -> None:
        """From the bucket to this machine, once, however many runs here ask at the same time."""
        folder, source = self.data / fingerprint, self.root / "data" / fingerprint
        if isinstance(source, BucketPath) and not (folder / DATA_INFO).exists():
            with FileLock(self.data / DATA_LOCK):
                if not (folder / DATA_INFO).exists() and self.holds_data(fingerprint):
                    folder.mkdir(exist_ok=True)
                    for file in (*source.glob("*.npy"), source / DATA_INFO):
                        file.download(folder / file.name)

    @property
    def mlflow(self) -> Path:
        return self.local / "mlflow"

    @property
    def mlflow_database(self) -> Path:
        return self.mlflow / "mlflow.db"

    @property
    def mlflow_artifacts(self) -> Path:
        return self.mlflow / "artifacts"

    def stage_folder(self, key: str) -> Location:
        return self.root / "stages" / key

    def stage(self, key: str) -> StageRecord | None:
        return _read(StageRecord, self.stage_folder(key) / MANIFEST)

    @contextmanager
    def new_stage(self, key: str) -> Iterator[Path]:
        """A folder to fill, which is published when the block ends. The first writer wins."""
        folder = self.stage_folder(key)
        if isinstance(folder, BucketPath):
            with TemporaryDirectory() as scratch:
                yield Path(scratch)
                self._upload_stage(Path(scratch), folder)
        else:
            with new_folder(folder) as draft:
                yield draft
                if folder.exists() and not self.has_weights(key):
                    shutil.rmtree(folder)  # its weights were freed, and are needed again
        self.checkpoint(key).unlink(missing_ok=True)

    def _upload_stage(self, draft: Path, folder: BucketPath) -> None:
        """A bucket cannot rename a folder. So one writer at a time, and the manifest last."""
        while True:
            with suppress(TakenError), claim(folder / "claim.lock"):
                if not self.has_weights(folder.name):
                    for file in sorted(draft.iterdir(), key=lambda file: file.name == MANIFEST):
                        (folder / file.name).upload(file)
                return

    def recent_stages(self, count: int) -> list[StageRecord]:
        paths: list[Location] = list(self.root.glob(f"stages/[!.]*/{MANIFEST}"))
        paths.sort(key=lambda path: path.stat().st_mtime)
        return _read_all(StageRecord, paths[-count:])

    def weights(self, key: str) -> Location:
        return self.stage_folder(key) / WEIGHTS

    def has_weights(self, key: str) -> bool:
        return self.weights(key).exists() and (self.stage_folder(key) / MANIFEST).exists()

    def checkpoint(self, key: str) -> Location:
        return self.root / "checkpoints" / f"{key}.safetensors"

    def checkpoint_record(self, key: str) -> CheckpointRecord | None:
        """None if the stage has no checkpoint, or one that was cut short."""
        try:
            metadata = _metadata(self.checkpoint(key))
        except (FileNotFoundError, SafetensorError, json.JSONDecodeError):
            return None
        return CheckpointRecord.model_validate_json(metadata[CHECKPOINT_RECORD])

    def load(self, key: str) -> list[float]:
        """The share of the validation images that each of a stage's branches answered for."""
        from safetensors.numpy import load

        active = load((self.stage_folder(key) / PREDICTIONS).read_bytes())["val.active"]
        return list(active.mean(axis=0).tolist())

    def hierarchy(self, key: str) -> HierarchyRecord | None:
        return _read(HierarchyRecord, self.stage_folder(key) / HIERARCHY)

    def study(self, name: str) -> "StudyFolder":
        return StudyFolder(self.root / "studies" / name, self.local / "studies" / name)

    def study_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob(f"studies/*/{MANIFEST}"))


@dataclass(frozen=True)
class StudyFolder:
    path: Location
    local: Path  # the same, unless the store is a bucket

    @property
    def journal(self) -> Location:
        return self.path / "optuna.journal"

    @property
    def dashboard(self) -> Path:
        return self.local / "dashboard.html"

    @property
    def log(self) -> Path:
        return self.local / "study.log"

    @property
    def kept_log(self) -> Location:
        """In a bucket, a copy from when the last command ended."""
        return self.path / self.log.name

    @property
    def token(self) -> Location:
        """A cluster's nodes look for this, to show that they share the store."""
        return self.path / "token"

    def submission(self, ticket: str) -> Location:
        return self.path / f"submitted-{ticket}.json"

    def manifest(self) -> StudyRecord | None:
        return _read(StudyRecord, self.path / MANIFEST)

    def save_manifest(self, study: StudyRecord) -> None:
        write_text(self.path / MANIFEST, study.model_dump_json(indent=1))

    def runs(self) -> list[RunRecord]:
        paths: list[Location] = list(self.path.glob("runs/*.json"))
        return _read_all(RunRecord, sorted(paths, key=str))

    def save_run(self, run: RunRecord) -> None:
        write_text(self._run_path(run), run.model_dump_json(indent=1))

    def delete_run(self, run: RunRecord) -> None:
        self._run_path(run).unlink()

    @contextmanager
    def claim(self) -> Iterator[Confirm]:
        """Be the study's one driver. The claim ends with the process, however that ends."""
        self.local.mkdir(parents=True, exist_ok=True)
        try:
            with claim(self.path / "claim.lock") as confirm:
                yield confirm
        except TakenError:
            raise UserError(
                f"The study '{self.path.name}' is running in another process."
                " Wait for it, or stop it first."
            ) from None

    def is_claimed(self) -> bool:
        return is_claimed(self.path / "claim.lock")

    def _run_path(self, run: RunRecord) -> Location:
        return self.path / "runs" / f"{run.id}.json"


def _metadata(path: Location) -> dict[str, str]:
    """Of a safetensors file, which begins with its header's length and then the header."""
    if isinstance(path, BucketPath):
        header = path.read_range(8, int.from_bytes(path.read_range(0, 8), "little"))
        return dict(
            json.JSONDecoder().raw_decode(header.decode(errors="replace"))[0]["__metadata__"]
        )
    with safe_open(path, "numpy") as file:
        return dict(file.metadata())


def _read_all(kind: type[R], paths: list[Location]) -> list[R]:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        each = pool.map if paths and isinstance(paths[0], BucketPath) else map
        return [record for record in each(partial(_read, kind), paths) if record]


def _read(kind: type[R], path: Location) -> R | None:
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise UserError(f"{path} is damaged. Restore it from a backup.") from None
