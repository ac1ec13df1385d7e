"""Hyperparameter studies of MNN-CH. Each command is a function of the same name here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mnnstudy.errors import StudyStoppedError, UserError
    from mnnstudy.study.best import best
    from mnnstudy.study.cleanup import gc
    from mnnstudy.study.doctor import doctor
    from mnnstudy.study.explaining import explain
    from mnnstudy.study.exporting import export
    from mnnstudy.study.observer import Observer
    from mnnstudy.study.plan import plan
    from mnnstudy.study.predicting import predict
    from mnnstudy.study.reading import results, status
    from mnnstudy.study.remote import logs, stop, submit
    from mnnstudy.study.removal import rename, rm
    from mnnstudy.study.reporting import dashboard
    from mnnstudy.study.running import run
    from mnnstudy.study.single import train
    from mnnstudy.study.starting import init

__all__ = [
    "Observer",
    "StudyStoppedError",
    "UserError",
    "best",
    "dashboard",
    "doctor",
    "explain",
    "export",
    "gc",
    "init",
    "logs",
    "plan",
    "predict",
    "rename",
    "results",
    "rm",
    "run",
    "status",
    "stop",
    "submit",
    "train",
]

# Each is imported on first use, so that no command pays for another's libraries.
_MODULES = {
    "errors": ("StudyStoppedError", "UserError"),
    "study.best": ("best",),
    "study.removal": ("rename", "rm"),
    "study.cleanup": ("gc",),
    "study.doctor": ("doctor",),
    "study.explaining": ("explain",),
    "study.exporting": ("export",),
    "study.observer": ("Observer",),
    "study.plan": ("plan",),
    "study.predicting": ("predict",),
    "study.reading": ("results", "status"),
    "study.remote": ("logs", "stop", "submit"),
    "study.reporting": ("dashboard",),
    "study.running": ("run",),
    "study.single": ("train",),
    "study.starting": ("init",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module 'mnnstudy' has no attribute '{name}'")
