"""How a command ends that cannot do its work: a message and a status, never a traceback."""

import errno
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import NamedTemporaryFile
from typing import NoReturn

import typer

from mnnstudy.errors import StudyStoppedError, UserError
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
