"""A finished stage in the store: its manifest, and the files that it names."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from mnnstudy.store.location import Location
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


def publishing(record: StageRecord, folder: Location) -> AbstractContextManager[Path]:
    """A draft to fill with the stage's files. The first writer wins."""

    def manifest(draft: Path, subfolder: str) -> str:
        sizes = {file.name: file.stat().st_size for file in draft.iterdir()}
        return record.model_copy(update={"files": subfolder, "sizes": sizes}).model_dump_json()

    return folder.new_set(MANIFEST, manifest)
