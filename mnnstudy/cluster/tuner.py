"""Ray Tune as the scheduler: each Tune trial is one stage that a board hands out."""

import logging
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from mnnstudy.cluster.allocation import Allocation
from mnnstudy.cluster.board import Board, Failure
from mnnstudy.cluster.trainable import Job, StageError, StageTrainable
from mnnstudy.store.records import Epoch
from mnnstudy.store.store import Store


def run_stages(
    board: Board, store: Store, allocation: Allocation, scratch: Path, prunes: bool
) -> None:
    """Train stages until the board is finished. An error that the board raises ends it at once."""
    tuner = tune.Tuner(
        StageTrainable,
        tune_config=tune.TuneConfig(
            search_alg=_Source(board, store, allocation, prunes),
            scheduler=_Listener(board),
            num_samples=-1,
            max_concurrent_trials=allocation.slots,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="stages",
            storage_path=str(scratch),
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    # It would warn, for each stage, that it finds none of the result files that are turned off.
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)
    try:
        tuner.fit()
    except _Abort as abort:
        raise abort.error from None


class _Abort(BaseException):
    """Takes a board's error past Tune, which would wrap it and wait for every running epoch."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@contextmanager
def _aborting() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Abort(error) from None


class _Unsaved:
    """Tune pickles its searcher and scheduler for a restore that never comes."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Source(_Unsaved, Searcher):
    def __init__(self, board: Board, store: Store, allocation: Allocation, prunes: bool) -> None:
        super().__init__()
        self._board = board
        self._context = (store, allocation, prunes)

    def suggest(self, trial_id: str) -> Any:
        with _aborting():
            if stage := self._board.next_stage():
                return {"job": Job(stage, *self._context)}
            return Searcher.FINISHED if self._board.is_finished() else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The listener has told the board."""

    def save(self, checkpoint_path: str) -> None:
        """The store is the only record."""


class _Listener(_Unsaved, FIFOScheduler):
    def __init__(self, board: Board) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._board = board

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        stage = trial.config["job"].stage
        with _aborting():
            epochs = [Epoch(**epoch) for epoch in result["epochs"]]
            if epochs and not self._board.epochs_ended(stage, epochs):
                return self.STOP
            if result["published"]:
                self._board.stage_ended(stage)
                return self.STOP
        return self.CONTINUE

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        with _aborting():
            self._board.stage_failed(trial.config["job"].stage, _failure(trial))


def _failure(trial: Trial) -> Failure:
    # Tune has just written both files itself, in this process.
    if trial.pickled_error_file:
        error = pickle.loads(Path(trial.pickled_error_file).read_bytes())
        if isinstance(cause := getattr(error, "cause", None), StageError):
            return cause.failure
    details = Path(trial.error_file).read_text()
    if "OutOfMemoryError" in details or "running low on memory" in details:
        return Failure("memory", "out of memory", details)
    return Failure("lost", "its worker died", details)
