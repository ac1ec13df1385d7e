"""A stage's files and manifest, put in the store so that no reader sees two writers' mixed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from mnnstudy.store.bucket import BucketPath
from mnnstudy.store.files import Location, new_folder, remove
from mnnstudy.store.reading import read_header, read_record
from mnnstudy.store.records import HierarchyRecord, StageRecord

MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
PREDICTIONS = "predictions.safetensors"
HIERARCHY = "hierarchy.json"


@dataclass(frozen=True)
class Published:
    record: StageRecord
    folder: Location  # of its files

    @classmethod
    def at(cls, folder: Location) -> "Published | None":
        record = read_record(StageRecord, folder / MANIFEST)
        return cls(record, folder / record.files) if record else None

    @property
    def weights(self) -> Location:
        return self.folder / WEIGHTS

    def has_whole(self, *names: str) -> bool:
        """Whether those of these files that the stage had are still here, and not cut short."""
        if not self.record.sizes:
            return all(name == HIERARCHY or read_header(self.folder / name) for name in names)
        try:
            return all(
                (self.folder / name).stat().st_size == size
                for name, size in self.record.sizes.items()
                if name in names
            )
        except FileNotFoundError:
            return False

    def hierarchy(self) -> HierarchyRecord | None:
        return read_record(HierarchyRecord, self.folder / HIERARCHY)

    def branch_load(self) -> list[float]:
        """The share of the validation images that each branch answered for."""
        from safetensors.numpy import load

        active = load((self.folder / PREDICTIONS).read_bytes())["val.active"]
        return list(active.mean(axis=0).tolist())


@contextmanager
def publishing(record: StageRecord, folder: Location) -> Iterator[Path]:
    """A draft to fill with the stage's files. The first writer wins."""
    if isinstance(folder, Path):
        with new_folder(folder) as draft:
            yield draft
            text = _with_sizes(record, draft).model_dump_json()
            (draft / MANIFEST).write_text(text, encoding="utf-8")
    else:
        with TemporaryDirectory() as scratch:
            yield Path(scratch)
            _upload(_with_sizes(record, Path(scratch)), list(Path(scratch).iterdir()), folder)


def withdraw(folder: Location) -> None:
    """Make way for another writer. In a bucket, one may be uploading to a subfolder already."""
    remove(folder if isinstance(folder, Path) else folder / MANIFEST)


def _with_sizes(record: StageRecord, draft: Path) -> StageRecord:
    sizes = {file.name: file.stat().st_size for file in draft.iterdir()}
    return record.model_copy(update={"sizes": sizes})


def _upload(record: StageRecord, files: list[Path], folder: BucketPath) -> None:
    """A bucket cannot rename a folder, so each writer has its own, which its manifest names.

    If a server lets two conditional writes through, either manifest still leads to a whole stage.
    """
    record = record.model_copy(update={"files": uuid4().hex})
    for file in files:
        (folder / record.files / file.name).upload(file)
    is_written = (folder / MANIFEST).create(record.model_dump_json().encode())
    # A write that was repeated after a lost answer is refused too, so the manifest decides.
    if not is_written and read_record(StageRecord, folder / MANIFEST) != record:
        for file in files:
            (folder / record.files / file.name).unlink()
