"""The study's log file, which takes what the libraries would otherwise print."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mnnstudy.errors import UnreachableError
from mnnstudy.store.study_folder import StudyFolder
from mnnstudy.text import without_secrets

_LOGGERS = ("mnnstudy", "mlflow", "alembic", "optuna", "urllib3", "botocore")


class _QuietFileHandler(logging.FileHandler):
    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the study, and not for each line of its log."""


@contextmanager
def logging_to(folder: StudyFolder) -> Iterator[None]:
    handler = _QuietFileHandler(folder.log, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    before = [(logger.handlers, logger.propagate) for logger in loggers]
    for logger in loggers:
        logger.handlers, logger.propagate = [handler], False
    # It takes the lines of any other logger with no handler.
    last_resort, logging.lastResort = logging.lastResort, handler
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: loggers[0].warning("%s", message)
            yield
    finally:
        logging.lastResort = last_resort
        for logger, (handlers, propagate) in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = handlers, propagate
        with suppress(OSError):
            handler.close()
        with suppress(OSError, UnreachableError):
            folder.kept_log.upload(folder.log)
