"""Work that goes on when its terminal is closed, or when the reader of its output leaves."""

import errno
import os
import signal
import sys
from typing import Any, TextIO


def outlive_terminal() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    sys.stdout, sys.stderr = _Droppable(sys.stdout), _Droppable(sys.stderr)


class _Droppable:
    """A stream that turns to /dev/null once no one reads it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        return int(self._call("write", text))

    def flush(self) -> None:
        self._call("flush")

    def _call(self, method: str, *arguments: str) -> Any:
        try:
            return getattr(self._stream, method)(*arguments)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return getattr(self._stream, method)(*arguments)
