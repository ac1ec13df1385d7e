"""Being the only one at work on something, in a way that ends with the process that does it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from mnnstudy.errors import StudyStoppedError, UnreachableError
from mnnstudy.store.bucket import BucketPath

RENEWAL_SECONDS = 3
EXPIRY_SECONDS = 20

Confirm = Callable[[], None]  # raises if the claim has been lost

log = logging.getLogger(__name__)


class TakenError(Exception):
    """A living process holds the claim."""


def claim(path: Path | BucketPath) -> AbstractContextManager[Confirm]:
    return _lock(path) if isinstance(path, Path) else _Lease(path)


def is_claimed(path: Path | BucketPath) -> bool:
    try:
        if isinstance(path, BucketPath):
            return path.stat().age <= EXPIRY_SECONDS
        with FileLock(path, timeout=0):
            return False
    except (Timeout, FileNotFoundError) as error:
        return isinstance(error, Timeout)


@contextmanager
def _lock(path: Path) -> Iterator[Confirm]:
    lock = FileLock(path)
    try:
        lock.acquire(timeout=1)  # `is_claimed` holds the lock for a moment
    except Timeout:
        raise TakenError from None
    try:
        yield lambda: None
    finally:
        lock.release()


class _Lease(AbstractContextManager[Confirm]):
    """A bucket has no locks. The holder keeps rewriting an object; a stale one may be taken."""

    def __init__(self, path: BucketPath) -> None:
        self._path = path
        self._holder = uuid4().hex.encode()
        self._etag: str | None = None
        self._renewed = 0.0
        self._renewing = threading.Lock()
        self._ended = threading.Event()

    def __enter__(self) -> Confirm:
        seen = None
        while True:
            try:
                found = self._path.stat()
            except FileNotFoundError:
                found = None
            if found is None or found.age > EXPIRY_SECONDS:
                if self._write(found.etag if found else None):
                    break
            elif (seen := seen or found.etag) != found.etag:
                raise TakenError
            time.sleep(0.5)
        threading.Thread(target=self._keep, name="claim", daemon=True).start()
        return self._confirm

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        with suppress(UnreachableError):  # it then expires
            if self._renew():
                self._etag = None
                self._path.unlink()

    def _confirm(self) -> None:
        # The clock on the wall, which unlike the monotonic one goes on while a laptop sleeps.
        is_fresh = self._etag and time.time() - self._renewed < EXPIRY_SECONDS / 2
        if not (is_fresh or self._renew()):
            raise StudyStoppedError("This driver was out of touch, and another has taken over.")

    def _keep(self) -> None:
        while not self._ended.wait(RENEWAL_SECONDS):
            try:
                self._renew()
            except UnreachableError as error:
                log.warning("Could not renew the claim, and will try again: %s", error)

    def _renew(self) -> bool:
        with self._renewing:
            if self._etag is None or self._write(self._etag):
                return self._etag is not None
            with suppress(FileNotFoundError):  # a write may have arrived, and its answer not
                etag = self._path.stat().etag
                if self._path.read_bytes().startswith(self._holder) and self._write(etag):
                    return True
            self._etag = None
            return False

    def _write(self, over: str | None) -> bool:
        now = time.time()
        if etag := self._path.swap(over, self._holder + uuid4().hex.encode()):
            self._etag, self._renewed = etag, now
        return etag is not None
