"""A study followed to its end, as `run` and a cluster's job both do."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

import typer

from mnnstudy.cli.stopping import stoppable
from mnnstudy.terminal import outlive_terminal

if TYPE_CHECKING:
    from mnnstudy.study.observer import Observer
    from mnnstudy.study.running import Report


def follow_study(start: Callable[["Observer"], "Report"], farewell: str) -> NoReturn:
    outlive_terminal()
    with stoppable(farewell):
        from mnnstudy.cli.progress import progress

        with progress() as observer:
            report = start(observer)
        from mnnstudy.cli.printing import print_report
    print_report(report)
    raise typer.Exit(1 if report.runs_failed else 0)
