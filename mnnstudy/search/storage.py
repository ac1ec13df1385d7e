"""Where Optuna keeps a search: the database at MNNSTUDY_OPTUNA_URL, or else the store."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnnstudy.errors import UnreachableError, missing_extra
from mnnstudy.store.location import Location
from mnnstudy.store.study_folder import StudyFolder
from mnnstudy.text import without_secrets

if TYPE_CHECKING:
    from optuna.storages import BaseStorage

DATABASE_VARIABLE = "MNNSTUDY_OPTUNA_URL"


def has_database() -> bool:
    return bool(os.environ.get(DATABASE_VARIABLE))


def open_storage(folder: StudyFolder) -> "BaseStorage":
    """Only the holder of the study's lock may."""
    from optuna.storages import RDBStorage

    if url := os.environ.get(DATABASE_VARIABLE):
        with database_errors():
            return RDBStorage(url, engine_kwargs=_engine_options(url))
    return _journal(folder.journal, folder.local / folder.journal.name)


def require_database() -> None:
    if url := os.environ.get(DATABASE_VARIABLE):
        from sqlalchemy import create_engine

        with database_errors():
            engine = create_engine(url, **_engine_options(url))
            engine.connect().close()
            engine.dispose()


@contextmanager
def database_errors() -> Iterator[None]:
    if not has_database():
        yield
        return
    from optuna.exceptions import StorageInternalError
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except (SQLAlchemyError, StorageInternalError) as error:
        cause = getattr(error, "orig", None) or error.__cause__ or error
        raise UnreachableError(
            f"Optuna's database does not answer: {without_secrets(str(cause)).splitlines()[0]}."
            f" Check {DATABASE_VARIABLE}."
        ) from None


def _engine_options(url: str) -> dict[str, Any]:
    if not url.startswith("postgresql"):
        return {}
    with missing_extra("Optuna on PostgreSQL"):
        import psycopg  # noqa: F401
    # A connection may lie idle for as long as a stage trains.
    return {"pool_pre_ping": True, "connect_args": {"connect_timeout": 10}}


def _journal(kept: Location, file: Path) -> "BaseStorage":
    """Optuna appends to a file. If the store is a bucket, that is a copy of the one kept there."""
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    class Backend(JournalFileBackend):
        def append_logs(self, logs: list[dict[str, Any]]) -> None:
            super().append_logs(logs)
            kept.upload(file)

    if kept.exists():
        kept.download(file)
    else:
        file.write_bytes(b"")
    # A driver that died while writing leaves Optuna's lock, and half a line that breaks it.
    # What follows a damaged line is rebuilt from the study's records.
    Path(f"{file}.lock").unlink(missing_ok=True)
    with file.open("r+b") as opened:
        opened.truncate(sum(map(len, takewhile(_is_whole, opened.readlines()))))
    return JournalStorage(Backend(str(file)))


def _is_whole(line: bytes) -> bool:
    with suppress(ValueError):
        return line.endswith(b"\n") and isinstance(json.loads(line), dict)
    return False
