"""What is known of MLflow without its import: where it is, and that it holds a study."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from mnnstudy.spec.code import package_version
from mnnstudy.spec.digest import digest
from mnnstudy.store.records import RunRecord, StudyRecord
from mnnstudy.store.store import Store
from mnnstudy.text import without_credentials

UI_HOST = "127.0.0.1"
UI_PORT = 5000


def server_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def ui_address() -> str:
    """Where people open MLflow: the server without its password, or else `mnnstudy ui`."""
    uri = os.environ.get("MNNSTUDY_MLFLOW_URL") or server_uri() or ""
    if not uri.startswith(("http://", "https://")):
        return f"http://{UI_HOST}:{UI_PORT}"
    return without_credentials(uri)


@dataclass(frozen=True)
class SyncStamp:
    """Any change to the study, to the database or to mnnstudy makes it void."""

    store: Store
    study: StudyRecord
    runs: Collection[RunRecord]

    def holds(self) -> bool:
        folder = self.store.study(self.study.name)
        with suppress(FileNotFoundError):
            return not server_uri() and folder.sync_stamp.read_bytes() == self._text().encode()
        return False

    def write(self) -> None:
        if not server_uri():
            self.store.study(self.study.name).sync_stamp.save(self._text())

    def _text(self) -> str:
        database = self.store.mlflow_database
        state = database.stat()
        return digest(
            (str(database), state.st_size, state.st_mtime_ns),
            (package_version(), ui_address()),
            self.study.model_dump_json(),
            sorted(run.model_dump_json() for run in self.runs),
        )
