"""Each data set is decoded once, into arrays that every run memory-maps."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock

from mnnstudy.data.dataset import Dataset, Split, with_validation
from mnnstudy.data.folder import list_images, read_folder
from mnnstudy.data.named import read_named
from mnnstudy.data.npz import read_npz
from mnnstudy.spec.datasets import DATA_INFO, DATA_LOCK, NAMED_DATASETS, DataInfo
from mnnstudy.spec.digest import digest


@dataclass(frozen=True)
class Prepared(Dataset):
    mean: list[float]  # of each channel, over the training split
    std: list[float]
    fingerprint: str

    @property
    def info(self) -> DataInfo:
        size, height, width, channels = self.splits["train"].images.shape
        return DataInfo(self.fingerprint, self.classes, (height, width, channels), size)


class DataCache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._described: dict[str, DataInfo] = {}

    def describe(self, source: str) -> DataInfo:
        """What planning needs. A user's files are decoded for it; a named set is not fetched."""
        named = NAMED_DATASETS.get(source)
        if named and (named.classes[0] or not self.holds(named.fingerprint)):
            return named
        if source not in self._described:
            fingerprint = named.fingerprint if named else self._fingerprint(Path(source))
            self._described[source] = self.open(fingerprint).info
        return self._described[source]

    def prepare(self, source: str) -> None:
        """Make sure that `open` will find the data, downloading it if need be."""
        fingerprint = self.describe(source).fingerprint
        with self._lock():
            if not self.holds(fingerprint):
                decoded = read_named(source, self.folder / "downloads")
                self._save(fingerprint, with_validation(decoded, source))

    def open(self, fingerprint: str) -> Prepared:
        folder = self.folder / fingerprint
        info = json.loads((folder / DATA_INFO).read_bytes())
        splits = {
            name: Split(
                # Copy-on-write: shared between processes, yet writable, as torch wants.
                np.load(folder / f"{name}-images.npy", mmap_mode="c"),
                np.load(folder / f"{name}-labels.npy"),
            )
            for name in info["splits"]
        }
        return Prepared(tuple(info["classes"]), splits, info["mean"], info["std"], fingerprint)

    def _fingerprint(self, path: Path) -> str:
        """A hash of the decoded content, remembered for as long as the files stay untouched."""
        files, decode = _files_and_decoder(path)
        stats = ((str(file), file.stat()) for file in files)
        signature = digest([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])
        memo = self.folder / "fingerprints" / signature
        with self._lock():
            if memo.exists() and self.holds(fingerprint := memo.read_text()):
                return fingerprint
            dataset = with_validation(decode(), str(path))
            fingerprint = _content_hash(dataset)
            if not self.holds(fingerprint):
                self._save(fingerprint, dataset)
            memo.parent.mkdir(exist_ok=True)
            memo.write_text(fingerprint)
        return fingerprint

    def _lock(self) -> FileLock:
        return FileLock(self.folder / DATA_LOCK)

    def holds(self, fingerprint: str) -> bool:
        return (self.folder / fingerprint / DATA_INFO).exists()

    def _save(self, fingerprint: str, dataset: Dataset) -> None:
        folder = self.folder / fingerprint
        folder.mkdir(exist_ok=True)
        for name, split in dataset.splits.items():
            np.save(folder / f"{name}-images.npy", np.ascontiguousarray(split.images))
            np.save(folder / f"{name}-labels.npy", split.labels)
        mean, std = _channel_statistics(dataset.splits["train"])
        info = {
            "classes": dataset.classes,
            "splits": list(dataset.splits),
            "mean": mean,
            "std": std,
        }
        draft = folder / "draft"
        draft.write_text(json.dumps(info))
        draft.replace(folder / DATA_INFO)  # last, since it marks the data as whole


def _files_and_decoder(path: Path) -> tuple[list[Path], Callable[[], Dataset]]:
    if not path.is_dir():
        return [path], partial(read_npz, path)
    listing = list_images(path)
    files = [file for split in listing.values() for images in split.values() for file in images]
    return files, partial(read_folder, path, listing)


def _content_hash(dataset: Dataset) -> str:
    arrays = {
        name: [
            (
                array.shape,
                str(array.dtype),
                hashlib.sha256(np.ascontiguousarray(array).data).hexdigest(),
            )
            for array in (split.images, split.labels)
        ]
        for name, split in dataset.splits.items()
    }
    return digest(dataset.classes, arrays)


def _channel_statistics(split: Split) -> tuple[list[float], list[float]]:
    """Mean and standard deviation, in pieces, to keep the float64 copy small."""
    pieces = np.array_split(split.images, min(len(split.images), 1 + split.images.size // 2**22))
    pixels = split.images[..., 0].size
    mean = sum(np.einsum("nhwc->c", piece, dtype=np.float64) for piece in pieces) / pixels
    variance = sum(np.einsum("nhwc->c", (piece - mean) ** 2) for piece in pieces) / pixels
    return np.asarray(mean).tolist(), np.where(variance > 0, np.sqrt(variance), 1.0).tolist()
