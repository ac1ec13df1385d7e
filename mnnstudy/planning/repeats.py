"""Runs that have a result and need work all the same, and runs that other code trained."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from mnnstudy.analysis.ranking import best_trials
from mnnstudy.analysis.view import StudyView
from mnnstudy.errors import UserError, listed
from mnnstudy.planning.definition import Definition
from mnnstudy.spec.code import changed_modules
from mnnstudy.spec.trial import Trial
from mnnstudy.store.records import RunRecord, StudyRecord, run_id
from mnnstudy.store.stage import Stage, scoring_stage, stages_of


@dataclass(frozen=True)
class Repeat:
    """The run's record stays as it is until these stages have ended."""

    run: RunRecord
    trial: Trial
    stages: tuple[Stage, ...]
    reason: Literal["weights", "code", "test split"]
    with_weights: bool = False


def is_outdated(run: RunRecord) -> bool:
    return run.has_result and (not run.modules or bool(changed_modules(run.modules)))


def code_notice(definition: Definition) -> str | None:
    if not (runs := list(filter(is_outdated, definition.runs.values()))):
        return None
    changed = sorted({name for run in runs for name in changed_modules(run.modules)})
    what = f"Changed since: {listed(changed)}." if changed else "It was an earlier mnnstudy's."
    total = sum(run.has_result for run in definition.runs.values())
    return f"Other code trained {len(runs)} of the {total} runs of '{definition.spec.name}'. {what}"


def mixing_error(name: str) -> UserError:
    return UserError(
        f"New runs of '{name}' would stand beside those of other code. Give --rerun to train those"
        " again, or --mix-code to keep them, with a footnote in every table."
    )


def adds_planned_runs(definition: Definition) -> bool:
    """Whether the study file asks for more. What a search will want shows only as it runs."""
    spec, done = definition.spec, {run.id for run in definition.runs.values() if run.has_result}
    planned = {run_id(trial, seed) for trial in definition.designs.trials for seed in spec.seeds}
    known_seeds = definition.stored.seeds if definition.stored else []
    return bool(planned - done or set(spec.seeds) - set(known_seeds))


def for_changes(definition: Definition, manifest: StudyRecord, rerun: bool) -> Iterator[Repeat]:
    for run in definition.runs.values():
        retrains = rerun and is_outdated(run)
        may_score = manifest.first_data and run.state == "finished"
        if not ((retrains or may_score) and (trial := definition.trial_of(run.trial, manifest))):
            continue
        stages = stages_of(trial, run.seed, manifest.numerics)
        if retrains:
            yield Repeat(run, trial, stages, "code", definition.spec.keep == "all")
        elif run.data != trial.data.fingerprint:
            yield Repeat(run, trial, (scoring_stage(run.stages[-1], stages[-1]),), "test split")


def for_weights(
    definition: Definition, manifest: StudyRecord, runs: Collection[RunRecord]
) -> Iterator[Repeat]:
    """The best trials' runs whose weights are freed or damaged, if this code can train them."""
    for run in (run for each in best_trials(StudyView.of(manifest, runs)) for run in each.runs):
        if not definition.store.trained(run.stages[-1]) and (
            trial := definition.trial_of(run.trial, manifest)
        ):
            stages = stages_of(trial, run.seed, manifest.numerics)
            if stages[-1].key == run.stages[-1]:
                yield Repeat(run, trial, stages, "weights", with_weights=True)
