"""The data sets and files that a study names, and its code, as they are when a command begins."""

from pathlib import Path

from pydantic import BaseModel

from mnnstudy.data.cache import DataCache
from mnnstudy.errors import UserError
from mnnstudy.spec.code import notice_edits
from mnnstudy.spec.datasets import NAMED_DATASETS, DataInfo
from mnnstudy.spec.document import read_text
from mnnstudy.store.store import Store


class Known(BaseModel):
    """What has been read of them, by path. With it, a machine that lacks them can run the study."""

    data: dict[str, DataInfo] = {}
    texts: dict[str, str] = {}


class Sources:
    def __init__(self, store: Store, known: Known | None = None) -> None:
        notice_edits()
        self._store = store
        self._cache = DataCache(store.data)
        self.known = known or Known()

    def describe(self, source: str) -> DataInfo:
        if source not in self.known.data:
            self.known.data[source] = self._cache.describe(source)
        return self.known.data[source]

    def text_of(self, path: Path) -> str:
        if str(path) not in self.known.texts:
            self.known.texts[str(path)] = read_text(path)
        return self.known.texts[str(path)]

    def provide(self, source: str) -> None:
        """Put the decoded data in the store, where every node finds it."""
        fingerprint = self.describe(source).fingerprint
        if not self._store.root.local_folder() and self._store.holds_data(fingerprint):
            return
        if source in NAMED_DATASETS:
            self._cache.prepare(source)
        if not self._cache.holds(fingerprint):
            raise UserError(f"The store has lost the data of {source}. Submit the study again.")
        self._store.share_data(fingerprint)
