"""How a caller follows training. The command line draws its progress from these calls."""

from mnnstudy.store.records import Epoch, RunRecord
from mnnstudy.store.stage import Stage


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
