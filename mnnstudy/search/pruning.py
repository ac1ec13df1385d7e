"""Whether a run's last stage is worth finishing."""

import optuna
from optuna import pruners
from optuna.trial import TrialState

from mnnstudy.spec.metrics import METRICS

# Runs are compared at each tenth of their last stage, whatever its number of epochs.
STEPS = 10


def steps_reached(epoch: int, epochs: int) -> range:
    """The comparison points that the end of this epoch, counted from 1, is the first to reach."""
    return range(STEPS * (epoch - 1) // epochs + 1, STEPS * epoch // epochs + 1)


class Pruner:
    """Optuna's pruner, with a study of its own for each kind of stage.

    A joint stage starts from a trained root, so early on it would beat any flat network.
    """

    def __init__(self, pruner: str, objective: str) -> None:
        self._name = pruner
        self._direction = METRICS[objective].direction
        self._studies: dict[str, optuna.Study] = {}
        self._entries: dict[str, optuna.Trial] = {}
        self._shown: dict[str, dict[int, float]] = {}

    def curve(self, trial: str) -> dict[int, float]:
        return self._shown.get(trial, {})

    def should_prune(self, trial: str, stage: str, step: int, value: float) -> bool:
        if step in self.curve(trial):  # a resumed stage reports its epochs again
            return False
        self._shown.setdefault(trial, {})[step] = value
        if trial not in self._entries:
            self._entries[trial] = self._study_for(stage).ask()
        self._entries[trial].report(value, step)
        return step < STEPS and self._entries[trial].should_prune()

    def close(self, trial: str) -> None:
        """The trial's curve has ended, early or not."""
        if entry := self._entries.pop(trial, None):
            if (last := self._shown[trial].get(STEPS)) is None:
                entry.study.tell(entry, state=TrialState.PRUNED)
            else:
                entry.study.tell(entry, last)

    def _study_for(self, stage: str) -> optuna.Study:
        if stage not in self._studies:
            self._studies[stage] = optuna.create_study(
                study_name=stage, direction=self._direction, pruner=_pruner(self._name)
            )
        return self._studies[stage]


def _pruner(name: str) -> pruners.BasePruner:
    # The first tenth says little: the learning rate is near its peak.
    if name == "median":
        return pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=2)
    if name == "asha":
        return pruners.SuccessiveHalvingPruner(min_resource=2, reduction_factor=2)
    return pruners.HyperbandPruner(min_resource=2, max_resource=STEPS, reduction_factor=2)
