"""Ctrl-C and SIGTERM as a calm end to a long command."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import typer


@contextmanager
def stoppable(farewell: str, status: int = 130) -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        typer.echo(farewell, err=True)
        raise typer.Exit(status) from None
