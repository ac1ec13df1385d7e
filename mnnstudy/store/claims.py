"""Being the only one at work on something, in a way that ends with the process that does it."""

import fcntl
import logging
import random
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
    if isinstance(path, BucketPath):
        return any(map(_is_live, path.walk()))
    try:
        with path.open("rb") as file:  # which a store that is read-only allows
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError) as error:
        return isinstance(error, BlockingIOError)
    return False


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


def _is_live(lease: BucketPath) -> bool:
    return lease.stat().age <= EXPIRY_SECONDS


class _Lease(AbstractContextManager[Confirm]):
    """A bucket has no locks, and not every server's conditional writes are atomic.

    So each contender writes an object of its own, and then lists the others'. Of two, at least the
    later sees the earlier and steps back. The holder keeps rewriting its object; a stale one is
    deleted by the next holder.
    """

    def __init__(self, path: BucketPath) -> None:
        self._path = path
        self._own = path / uuid4().hex
        self._renewed: float | None = None  # None unless it is held
        self._renewing = threading.Lock()
        self._ended = threading.Event()

    def __enter__(self) -> Confirm:
        versions: dict[str, str] = {}
        while (rivals := self._rivals()) or not self._take():
            for rival in rivals:
                if versions.setdefault(rival.name, rival.stat().etag) != rival.stat().etag:
                    raise TakenError  # only a holder renews
            time.sleep(random.SystemRandom().uniform(0.2, 0.8))
        threading.Thread(target=self._keep, name="claim", daemon=True).start()
        return self._confirm

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        with self._renewing, suppress(UnreachableError):  # it then expires
            self._give_up()

    def _take(self) -> bool:
        self._own = self._path / uuid4().hex  # or a second try would look like a renewal
        started = self._write()
        others = [lease for lease in self._path.walk() if lease != self._own]
        if any(map(_is_live, others)):
            self._give_up()
            return False
        for stale in others:
            stale.unlink()
        self._renewed = started
        return True

    def _confirm(self) -> None:
        if not (self._is_fresh() or self._renew()):
            raise StudyStoppedError("This driver was out of touch, and another has taken over.")

    def _keep(self) -> None:
        while not self._ended.wait(RENEWAL_SECONDS):
            try:
                self._renew()
            except UnreachableError as error:
                log.warning("Could not renew the claim, and will try again: %s", error)

    def _renew(self) -> bool:
        """After a gap, another may hold the claim, or have held it and left."""
        with self._renewing:
            if self._renewed is not None and (self._is_fresh() or self._own.exists()):
                started = self._write()
                if self._is_fresh() or not self._rivals():
                    self._renewed = started
                    return True
            self._give_up()
            return False

    def _is_fresh(self) -> bool:
        # The clock on the wall, which unlike the monotonic one goes on while a laptop sleeps.
        return self._renewed is not None and time.time() - self._renewed < EXPIRY_SECONDS / 2

    def _rivals(self) -> list[BucketPath]:
        return [lease for lease in self._path.walk() if lease != self._own and _is_live(lease)]

    def _write(self) -> float:
        started = time.time()
        self._own.write_bytes(uuid4().hex.encode())
        return started

    def _give_up(self) -> None:
        self._renewed = None
        self._own.unlink()
