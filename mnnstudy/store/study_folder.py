"""One study's part of a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mnnstudy.errors import UserError
from mnnstudy.store.claims import Confirm, TakenError, claim, is_claimed
from mnnstudy.store.files import Location, write_text
from mnnstudy.store.reading import read_record, read_records
from mnnstudy.store.records import RunRecord, StudyRecord

STUDY_MANIFEST = "manifest.json"


@dataclass(frozen=True)
class StudyFolder:
    path: Location
    local: Path  # the same, unless the store is a bucket

    @property
    def journal(self) -> Location:
        return self.path / "optuna.journal"

    @property
    def dashboard(self) -> Path:
        return self.local / "dashboard.html"

    @property
    def receipt(self) -> Path:
        return self.local / "mlflow.receipt"

    @property
    def log(self) -> Path:
        return self.local / "study.log"

    @property
    def kept_log(self) -> Location:
        """In a bucket, a copy from when the last command ended."""
        return self.path / self.log.name

    @property
    def token(self) -> Location:
        """A cluster's nodes look for this, to show that they share the store."""
        return self.path / "token"

    def submission(self, ticket: str) -> Location:
        return self.path / f"submitted-{ticket}.json"

    def manifest(self) -> StudyRecord | None:
        return read_record(StudyRecord, self.path / STUDY_MANIFEST)

    def save_manifest(self, study: StudyRecord) -> None:
        write_text(self.path / STUDY_MANIFEST, study.model_dump_json(indent=1))

    def runs(self) -> list[RunRecord]:
        paths: list[Location] = list(self.path.glob("runs/*.json"))
        return read_records(RunRecord, sorted(paths, key=str))

    def save_run(self, run: RunRecord) -> None:
        write_text(self._run_path(run), run.model_dump_json(indent=1))

    def delete_run(self, run: RunRecord) -> None:
        self._run_path(run).unlink()

    @contextmanager
    def claim(self) -> Iterator[Confirm]:
        """Be the study's one driver. The claim ends with the process, however that ends."""
        self.local.mkdir(parents=True, exist_ok=True)
        try:
            with claim(self._claim) as confirm:
                yield confirm
        except TakenError:
            raise UserError(
                f"The study '{self.path.name}' is running in another process."
                " Wait for it, or stop it first."
            ) from None

    def is_claimed(self) -> bool:
        return is_claimed(self._claim)

    @property
    def _claim(self) -> Location:
        # A file that format 1 left in a bucket would keep some servers from making such a folder.
        return self.path / ("claim.lock" if isinstance(self.path, Path) else "claims")

    def _run_path(self, run: RunRecord) -> Location:
        return self.path / "runs" / f"{run.id}.json"
