"""The panels about one run, which the reader picks. The page holds the numbers and draws them."""

import base64
from typing import Any

from mnnstudy.analysis.details import Curves
from mnnstudy.analysis.hierarchy import collapse
from mnnstudy.analysis.ranking import best_trials
from mnnstudy.plots.panel import Panel, Source
from mnnstudy.spec.metrics import CURVES
from mnnstudy.store.records import RunRecord

# For the whole page. Past these it keeps every second epoch, or third, and so stays under 15 MB.
_CURVE_VALUES = 600_000
_HIERARCHY_CHANGES = 300_000


def curves_panel(source: Source) -> Panel | None:
    if not any(each.curves for each in source.details.values()):
        return None
    caption = "Epochs run on from one stage to the next, and a dotted line marks where one begins."
    return Panel("Curves", caption, explorer="curves")


def load_panel(source: Source) -> Panel | None:
    if not any(each.load for each in source.groupings.values()):
        return None
    caption = "The share of validation images that each branch answers for, after training."
    return Panel("Load", caption, explorer="load")


def groups_panel(source: Source) -> Panel | None:
    caption = "Each class under its nearest superclass after training, as in the paper's Table 3."
    return Panel("Groups", caption, explorer="groups") if source.groupings else None


def map_panel(source: Source) -> Panel | None:
    caption = (
        "A dark cell marks a class's nearest superclass, and a pale one each further superclass"
        " that it belongs to. The slider goes through the last stage; rows keep their final order."
    )
    return Panel("Membership", caption, explorer="map") if source.groupings else None


def study_data(source: Source) -> dict[str, Any]:
    """What the page's script needs of a study, short of each run's numbers."""
    view = source.view
    preferred = [view.base, *(trial.id for trial in best_trials(view))]
    classes = {
        run.data: source.groupings[run.id].classes
        for run in view.ordered
        if run.id in source.groupings
    }
    return {
        "name": view.name,
        "experiment": source.experiment,
        "runs": [_about(source, run) for run in view.ordered],
        "base": view.base,
        "preferred": [trial for trial in preferred if trial],
        "classes": classes,
        "samples": {
            data: base64.b64encode(source.samples[data]).decode()
            for data in classes.keys() & source.samples.keys()
        },
    }


def _about(source: Source, run: RunRecord) -> dict[str, Any]:
    details, grouping = source.details.get(run.id), source.groupings.get(run.id)
    return {
        "name": source.view.name_of(run),
        "mlflow": run.mlflow_run_id,
        "trial": run.trial,
        "seed": run.seed,
        "state": run.state,
        "data": run.data,
        "collapse": collapse(run),
        "shows": ["curves"] * bool(details and details.curves)
        + ["groups", "map"] * bool(grouping)
        + ["load"] * bool(grouping and grouping.load),
    }


def run_data(source: Source, run: RunRecord, runs_on_page: int) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if details := source.details.get(run.id):
        found["stages"] = thinned(details.curves, _CURVE_VALUES // runs_on_page)
    if grouping := source.groupings.get(run.id):
        frames = grouping.thinned(_HIERARCHY_CHANGES // runs_on_page)
        found |= {
            "superclasses": grouping.superclasses,
            "load": [round(share, 4) for share in grouping.load],
            "frames": [[frame.epoch, frame.changes] for frame in frames],
        }
    return found


def thinned(curves: Curves, budget: int) -> list[dict[str, Any]]:
    """Each stage's curves at every `stride`th epoch, counted back from its last."""
    total = sum(len(values) for stage in curves.values() for values in stage.values())
    stride = max(1, -(-total // max(1, budget)))
    stages = []
    for name, stage in curves.items():
        epochs = min(map(len, stage.values()))
        values = {
            metric: [
                float(f"{CURVES[metric].scale * value:.4g}")
                for value in stage[metric][(epochs - 1) % stride : epochs : stride]
            ]
            for metric in CURVES.keys() & stage.keys()
        }
        stages.append({"name": name, "epochs": epochs, "stride": stride, "values": values})
    return stages
