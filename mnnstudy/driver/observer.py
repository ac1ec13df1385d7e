"""What a caller learns of a study: calls while it trains, and a report at its end."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mnnstudy.analysis.view import StudyView, footnote
from mnnstudy.store.location import Location
from mnnstudy.store.records import Epoch, RunRecord
from mnnstudy.store.stage import Stage

if TYPE_CHECKING:
    import pandas as pd


class Observer:
    """Ignores everything. Override what is of interest."""

    def note(self, text: str) -> None:
        """Something worth a line."""

    def stage_started(self, stage: Stage, label: str) -> None:
        """`label` names the first of the runs that wait for the stage."""

    def epoch_ended(self, stage: Stage, epoch: Epoch) -> None:
        """In a study, quick epochs are reported only now and then."""

    def stage_ended(self, stage: Stage) -> None:
        """It finished, diverged or failed."""

    def run_ended(self, run: RunRecord, label: str) -> None:
        """It finished, diverged or failed."""

    def progressed(self, share: float) -> None:
        """The share of this command's training that is done."""


@dataclass(frozen=True)
class Report:
    view: StudyView
    stages_trained: int  # by this call
    runs_failed: int
    dashboard: Path | None  # None if MLflow could not be reached
    log: Location

    @property
    def results(self) -> "pd.DataFrame":
        from mnnstudy.analysis.tables import footnoted, trials_table

        return footnoted(trials_table(self.view, self.view.objectives[0]), footnote([self.view]))
