"""How a command ends: with its report, calmly on Ctrl-C, or with a message and no traceback."""

import errno
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, NoReturn

import typer

from mnnstudy.errors import StudyStoppedError, UserError
from mnnstudy.process import outlive_terminal
from mnnstudy.text import printable, shortened, without_secrets

_BAD_PATHS = (PermissionError, IsADirectoryError, NotADirectoryError)


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except (UserError, *_BAD_PATHS) as error:
        _fail(str(error), error, status=2)
    except StudyStoppedError as error:
        _fail(str(error), error, status=1)
    except Exception as error:
        from mnnstudy.store.folder import DISK_FULL

        if isinstance(error, OSError) and error.errno in DISK_FULL:
            _fail(str(StudyStoppedError.disk_full()), error, status=1)
        if isinstance(error, OSError) and error.errno == errno.EROFS:
            _fail(f"{error.filename} cannot be written: {error.strerror}.", error, status=2)
        summary = shortened(without_secrets(f"{type(error).__name__}: {error}"), 500)
        _fail(f"{summary}\nThe full log is at {_logged(error)}", error, status=1)


def _logged(error: Exception) -> str:
    with NamedTemporaryFile(
        "w", encoding="utf-8", errors="replace", prefix="mnnstudy-", suffix=".log", delete=False
    ) as log:
        log.write(without_secrets("".join(traceback.format_exception(error))))
    return log.name


def _fail(message: str, error: Exception, status: int) -> NoReturn:
    lines = [*without_secrets(message).splitlines(), *getattr(error, "__notes__", ())]
    typer.echo("Error: " + "\n".join(map(printable, lines)), err=True)
    sys.exit(status)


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
