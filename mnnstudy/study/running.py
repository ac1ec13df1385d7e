"""Run, resume or extend a study. All three are the same: train what the store lacks."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mnnstudy.isolation import in_child

if TYPE_CHECKING:  # the child starts sooner if this process has not imported them first
    import pandas as pd

    from mnnstudy.analysis.view import StudyView
    from mnnstudy.store.files import Location
    from mnnstudy.study.observer import Observer


@dataclass(frozen=True)
class Report:
    view: "StudyView"
    stages_trained: int  # by this call
    runs_failed: int
    dashboard: Path | None  # None if MLflow could not be reached
    log: "Location"

    @property
    def results(self) -> "pd.DataFrame":
        from mnnstudy.analysis.tables import trials_table

        return trials_table(self.view, self.view.objectives[0])


@in_child
def run(
    study: str | Path,
    *overrides: str,
    store: str | Path | None = None,
    address: str | None = None,
    observer: "Observer | None" = None,
) -> Report:
    """Train what the study lacks. Overrides are as on the command line: `"seeds=5"`.

    With `address`, `auto` or a Ray head's, it joins the cluster that this machine is a node of.
    """
    from mnnstudy.study.session import run_file

    return run_file(study, overrides, store, address, observer)


@in_child
def run_submitted(
    store: str, name: str, ticket: str, version: str, *, observer: "Observer"
) -> Report:
    """The job that `submit` starts."""
    from mnnstudy.study.session import run_submission

    return run_submission(store, name, ticket, version, observer)
