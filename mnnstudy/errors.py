"""The errors that a user can put right."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from signal import strsignal
from typing import Self

_MOST_CHOICES = 30


class UserError(Exception):
    """A mistake in the input. The message names the place, the cause and the remedy."""


class SettingError(UserError):
    """A setting that does not fit the data or the other settings."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"{name}: {problem}")
        self.name, self._problem = name, problem

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.name, self._problem)


class DamagedError(UserError):
    """A file of the store is cut short, garbled or missing."""

    @classmethod
    def of(cls, path: object, remedy: str) -> Self:
        return cls(f"{path} is damaged or missing. {remedy}")


class UnreachableError(UserError):
    """A service did not answer, or refused."""


class StudyStoppedError(Exception):
    """A study cannot go on for now. Once the cause is put right, the same command resumes it."""

    @classmethod
    def disk_full(cls) -> Self:
        return cls("The disk is full. Free some space; `mnnstudy gc` shows what can go.")


class ChildDiedError(StudyStoppedError):
    """A child process ended without an answer."""

    @classmethod
    def of(cls, status: int) -> Self:
        how = f"status {status}" if status >= 0 else f"the signal '{strsignal(-status)}'"
        return cls(
            f"The process at work ended with {how}. What it finished is kept, and the same command"
            " goes on from there."
        )


@contextmanager
def missing_extra(purpose: str) -> Iterator[None]:
    """Around the import of a library that only the `cluster` extra brings."""
    try:
        yield
    except ImportError as error:
        remedy = "In mnnstudy's folder, run: pip install '.[cluster]'"
        raise UserError(f"{purpose} needs {error.name}. {remedy}") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the known word nearest to `word`, or else all of them."""
    by_lower = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[close[0]]}'?"
    names = list(by_lower.values())
    return f"Choose from: {listed(names, _MOST_CHOICES)}."


def listed(names: Sequence[str], most: int = 10) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
