"""Each data set is decoded once, into arrays that every run memory-maps."""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np
from filelock import FileLock

from mnnstudy.data.dataset import Dataset, Split, with_validation
from mnnstudy.data.folder import files_of, read_folder
from mnnstudy.data.listing import list_images
from mnnstudy.data.named import read_named
from mnnstudy.data.npz import read_npz
from mnnstudy.data.saving import save, training_fingerprint
from mnnstudy.errors import DamagedError, UserError
from mnnstudy.isolation import NOTES
from mnnstudy.spec.datasets import DATA_INFO, DATA_LOCK, NAMED_DATASETS, DataInfo
from mnnstudy.text import printable

_NOTICEABLE_FILES = 1000


@dataclass(frozen=True)
class Prepared(Dataset):
    mean: list[float]  # of each channel, over the training split
    std: list[float]
    fingerprint: str = ""
    training: str = ""

    @property
    def info(self) -> DataInfo:
        size, height, width, channels = self.splits["train"].images.shape
        shape = (height, width, channels)
        return DataInfo(self.fingerprint, self.classes, shape, size, self.training)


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
        if self.holds(fingerprint):  # a store that is read-only cannot be locked
            return
        with self._lock():
            if not self.holds(fingerprint):
                decoded = read_named(source, self.folder / "downloads")
                self._save(with_validation(decoded, source), fingerprint)

    def open(self, fingerprint: str) -> Prepared:
        folder = self.folder / fingerprint
        try:
            info = json.loads((file := folder / DATA_INFO).read_bytes())
            splits = {}
            for name in info["splits"]:
                # Copy-on-write: shared between processes, yet writable, as torch wants.
                images = np.load(file := folder / f"{name}-images.npy", mmap_mode="c")
                splits[name] = Split(images, np.load(file := folder / f"{name}-labels.npy"))
        except (FileNotFoundError, EOFError, ValueError):
            remedy = "Planning or running its study decodes the data again."
            raise DamagedError.of(file, remedy) from None
        classes = tuple(info["classes"])
        if any(fingerprint == named.fingerprint for named in NAMED_DATASETS.values()):
            info["training"] = fingerprint
        elif "training" not in info:  # format 1
            info["training"] = training_fingerprint(Dataset(classes, splits), {})
            with suppress(OSError):  # the store may be read-only
                (draft := folder / f".{uuid4().hex}.draft").write_text(json.dumps(info))
                draft.replace(folder / DATA_INFO)
        return Prepared(classes, splits, info["mean"], info["std"], fingerprint, info["training"])

    def _fingerprint(self, path: Path) -> str:
        """A hash of the decoded content, remembered for as long as the files stay untouched."""
        listing = list_images(path) if path.is_dir() else None
        files = files_of(listing) if listing else [str(path)]
        memo = self.folder / "fingerprints" / _signature(files)
        with self._lock():
            if memo.exists() and self.holds(fingerprint := memo.read_text()):
                return fingerprint
            if len(files) >= _NOTICEABLE_FILES:
                NOTES.info(f"Decoding the {len(files):,} images of {printable(str(path))}, once.")
            dataset = read_folder(listing) if listing else read_npz(path)
            fingerprint = self._save(with_validation(dataset, str(path)))
            memo.parent.mkdir(exist_ok=True)
            memo.write_text(fingerprint)
        return fingerprint

    def _lock(self) -> FileLock:
        return FileLock(self.folder / DATA_LOCK)

    def holds(self, fingerprint: str) -> bool:
        with suppress(DamagedError):
            return bool(self.open(fingerprint))
        return False

    def _save(self, dataset: Dataset, declared: str | None = None) -> str:
        """With the lock held. Returns the fingerprint: the declared one, or else the content's."""
        draft = self.folder / ".decoding.draft"
        shutil.rmtree(draft, ignore_errors=True)  # what a killed process left
        draft.mkdir()
        try:
            content = save(dataset, draft)
            if not self.holds(fingerprint := declared or content):
                shutil.rmtree(self.folder / fingerprint, ignore_errors=True)  # an unfinished copy
                draft.rename(self.folder / fingerprint)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return fingerprint


def _signature(files: Sequence[str]) -> str:
    signature = hashlib.sha256()
    for file in files:
        try:
            stat = os.stat(file)  # noqa: PTH116
        except OSError as error:  # such as a link to a file that has gone
            raise UserError(f"{file}: {error.strerror}. Remove or replace it.") from None
        signature.update(
            os.fsencode(f"{file} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}")
        )
    return signature.hexdigest()[:20]
