"""Writes that a crash cannot leave half done."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_IMODE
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
        draft.touch()
        mode = draft.stat().st_mode
        yield draft
        _settle(draft, mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A draft folder that becomes `path` when the block ends. The first writer wins."""
    draft = _draft_of(path)
    draft.mkdir(parents=True)
    try:
        mode = draft.stat().st_mode
        yield draft
        for each in draft.rglob("*"):
            _settle(each, mode if each.is_dir() else mode & 0o666)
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


def remove(path: Location) -> None:
    """A file, or a folder with all that is in it, if it is there."""
    if isinstance(path, BucketPath):
        for file in path.walk() or [path]:
            file.unlink()
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def is_writable(path: Path) -> bool:
    return os.access(next(filter(Path.exists, (path, *path.parents))), os.W_OK)


def _draft_of(path: Path) -> Path:
    return path.with_name(DRAFTS.replace("*", uuid4().hex))


def _settle(path: Path, mode: int) -> None:
    """Flush it, and give it the mode that the umask does. safetensors keeps its files private."""
    if S_IMODE(path.stat().st_mode) != S_IMODE(mode):
        with suppress(PermissionError):  # a file system without modes
            path.chmod(S_IMODE(mode))
    if path.is_file():
        with path.open("rb") as file:
            os.fsync(file.fileno())
