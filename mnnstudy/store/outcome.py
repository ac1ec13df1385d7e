"""What a run still needs, and what it amounts to, given the stages in the store."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mnnstudy.spec.metrics import METRICS
from mnnstudy.store.records import State
from mnnstudy.store.stage import Stage
from mnnstudy.store.store import Store


@dataclass(frozen=True)
class Outcome:
    state: State
    metrics: dict[str, float] = field(default_factory=dict)
    reason: str | None = None


def missing_stages(
    store: Store, stages: Sequence[Stage], with_weights: bool = False
) -> Sequence[Stage]:
    """The stages of a run that are yet to be trained. Each comes after its parents.

    `with_weights` asks for the run's network, where otherwise its results are enough.
    """
    needed = {stages[-1].key}
    missing: list[Stage] = []
    for stage in reversed(stages):
        if stage.key not in needed:
            continue
        if trained := store.trained(stage.key):
            if trained.record.state == "diverged":
                return ()
        # A stage whose weights were freed still has its result, but cannot be a parent.
        elif not (missing or with_weights) and store.stage(stage.key):
            return ()
        else:
            missing.append(stage)
            needed.update(stage.parents)
    return missing[::-1]


def outcome(store: Store, stages: Sequence[Stage]) -> Outcome:
    """The end of a run that misses no stage. `seconds` counts shared stages in full."""
    records = [record for stage in stages if (record := store.stage(stage.key))]
    trainings = (found.record for stage in stages if (found := store.trained(stage.key)))
    last = next((record for record in trainings if record.state == "diverged"), records[-1])
    if last.state == "diverged":
        where = f"epoch {len(last.epochs) + 1} of the {last.name} stage"
        return Outcome("diverged", reason=f"the loss stopped being finite in {where}")
    metrics = last.metrics | {"seconds": sum(record.seconds for record in records)}
    return Outcome("finished", {name: metrics[name] for name in METRICS if name in metrics})
