"""What the store holds of a run's training, in the forms that MLflow gets."""

from collections.abc import Iterator
from dataclasses import dataclass

from mlflow.entities import Metric

from mnnstudy.analysis.details import Curves
from mnnstudy.spec.metrics import CURVES
from mnnstudy.store.records import Epoch, RunRecord
from mnnstudy.store.stage import stage_name
from mnnstudy.store.store import Store
from mnnstudy.tracking import names


@dataclass(frozen=True)
class Progress:
    epochs: dict[str, list[Epoch]]  # by the stage's name
    machines: dict[str, str]  # as tags

    @classmethod
    def of(cls, store: Store, run: RunRecord) -> "Progress":
        epochs, records = {}, []
        for key in run.stages:
            if run.state == "pruned" and key == run.stages[-1]:
                epochs[stage_name(key)] = run.pruned_epochs
            elif record := store.stage(key):
                epochs[record.name] = record.epochs
                records.append(record)
            else:
                checkpoint = store.checkpoint_record(key)
                epochs[stage_name(key)] = checkpoint.epochs if checkpoint else []
                break
        machines = {
            "hardware": "; ".join(dict.fromkeys(record.hardware for record in records)),
            "node": "; ".join(dict.fromkeys(record.node for record in records if record.node)),
        }
        return cls(epochs, machines)

    def points(self) -> Iterator[Metric]:
        done = 0
        for stage, epochs in self.epochs.items():
            for epoch in epochs:
                when, values = round(1000 * epoch.time), epoch.metrics
                for name, value in values.items():
                    yield Metric(f"{stage}/{name}", value, when, epoch.number)
                # Methods have different stages, and these let MLflow draw them on one chart.
                for name in ("val_accuracy", "val_loss"):
                    key = f"{names.WHOLE_RUN}/{name}"
                    yield Metric(key, values[name], when, done + epoch.number)
            done += len(epochs)

    def curves(self) -> Curves:
        return {
            stage: {
                name: [epoch.metrics[name] for epoch in epochs]
                for name in CURVES
                if name in epochs[0].metrics
            }
            for stage, epochs in self.epochs.items()
            if epochs
        }
