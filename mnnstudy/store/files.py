"""Writes that a crash cannot leave half done."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from mnnstudy.store.bucket import BucketPath

DRAFTS = ".*.draft"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)

Location = Path | BucketPath


def write_text(path: Location, text: str) -> None:
    if isinstance(path, BucketPath):
        path.write_bytes(text.encode())
        return
    with new_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def fetched(path: Location) -> Iterator[Path]:
    """The file on this machine, for as long as the block lasts."""
    if isinstance(path, Path):
        yield path
        return
    with TemporaryDirectory() as folder:
        path.download(copy := Path(folder, path.name))
        yield copy


@contextmanager
def new_file(path: Location) -> Iterator[Path]:
    """A draft that replaces `path` when the block ends: a reader sees the old file or the new."""
    if isinstance(path, BucketPath):
        with TemporaryDirectory() as folder:
            yield (draft := Path(folder, path.name))
            path.upload(draft)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_of(path)
    try:
        yield draft
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A draft folder that becomes `path` when the block ends. The first writer wins."""
    draft = _draft_of(path)
    draft.mkdir(parents=True)
    try:
        yield draft
        for file in filter(Path.is_file, draft.rglob("*")):
            _flush(file)
        try:
            draft.rename(path)
        except OSError:
            if not path.is_dir():
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def files_under(folder: Location) -> list[Location]:
    if isinstance(folder, BucketPath):
        return list(folder.walk())
    return [path for path in folder.rglob("*") if path.is_file()]


def remove(folder: Location) -> None:
    """With all that is in it, if it is there."""
    if isinstance(folder, BucketPath):
        for file in folder.walk():
            file.unlink()
    elif folder.exists():
        shutil.rmtree(folder)


def _draft_of(path: Path) -> Path:
    return path.with_name(DRAFTS.replace("*", uuid4().hex))


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
