"""A note that the store's own MLflow held all of a study, to spare the seconds of asking it."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from mnnstudy.spec.digest import digest
from mnnstudy.store.files import write_text
from mnnstudy.store.records import RunRecord, StudyRecord
from mnnstudy.store.source import package_version
from mnnstudy.store.store import Store
from mnnstudy.tracking.addresses import server_uri, ui_address


@dataclass(frozen=True)
class Receipt:
    """Any change to the study, to the database or to mnnstudy makes it void."""

    store: Store
    study: StudyRecord
    runs: Collection[RunRecord]

    def holds(self) -> bool:
        folder = self.store.study(self.study.name)
        with suppress(FileNotFoundError):
            return not server_uri() and folder.receipt.read_bytes() == self._text().encode()
        return False

    def write(self) -> None:
        if not server_uri():
            write_text(self.store.study(self.study.name).receipt, self._text())

    def _text(self) -> str:
        database = self.store.mlflow_database
        state = database.stat()
        return digest(
            (str(database), state.st_size, state.st_mtime_ns),
            (package_version(), ui_address()),
            self.study.model_dump_json(),
            sorted(run.model_dump_json() for run in self.runs),
        )
