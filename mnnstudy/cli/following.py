"""A long command followed to its end, or to a calm stop by Ctrl-C or SIGTERM."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import typer

from mnnstudy.process import outlive_terminal

if TYPE_CHECKING:
    from mnnstudy.driver.observer import Observer, Report


def follow_study(start: Callable[["Observer"], "Report"], farewell: str) -> NoReturn:
    outlive_terminal()
    with stoppable(farewell):
        from mnnstudy.cli.progress import progress

        with progress() as observer:
            report = start(observer)
        from mnnstudy.cli.printing import print_report
    print_report(report)
    raise typer.Exit(1 if report.runs_failed else 0)


@contextmanager
def stoppable(farewell: str, status: int = 130) -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        typer.echo(farewell, err=True)
        raise typer.Exit(status) from None
