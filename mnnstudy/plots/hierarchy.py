"""One run's category hierarchy: the paper's Table 3, and the map of overlapping membership."""

import pandas as pd
import plotly.graph_objects as go

from mnnstudy.analysis.hierarchy import class_order, moved_classes, superclasses
from mnnstudy.analysis.trials import best_trials
from mnnstudy.analysis.view import run_name
from mnnstudy.plots.panel import BLUE, PALE_BLUE, Panel, Source, new_figure, plain
from mnnstudy.store.records import HierarchyRecord

_CLASSES_PER_FIGURE = 34  # so that every name has room; the page sets the figures side by side
_KINDS = ("not a member", "member", "nearest")


def hierarchy_panel(source: Source) -> Panel | None:
    """Of the base if it has one, or else of the best trial, or of any."""
    view = source.view
    preferred = [view.base, *(trial.id for trial in best_trials(view))]
    runs = [run for run in view.ordered if run.state == "finished" and "K" in run.settings]
    if not runs:
        return None
    run = min(runs, key=lambda run: [*preferred, run.trial].index(run.trial))
    if not (hierarchy := source.hierarchy(run.mlflow_run_id or "")):
        return None
    caption = (
        f"From {run_name(run, view.roles_of(run))}. A dark cell marks a class's nearest superclass,"
        f" and a pale one each further superclass that it belongs to. {moved_classes(hierarchy)} of"
        f" {len(hierarchy.classes)} classes changed their nearest superclass in the last stage."
    )
    table = pd.DataFrame(
        {
            "Superclass": group.name,
            "Nearest classes": ", ".join(group.nearest) or "none",
            "Members": str(len(group.nearest) + len(group.others)),
        }
        for group in superclasses(hierarchy)
    )
    order = class_order(hierarchy)
    count = -(-len(order) // _CLASSES_PER_FIGURE)
    size = -(-len(order) // count)
    figures = [
        _map(hierarchy, order[start : start + size], size) for start in range(0, len(order), size)
    ]
    return Panel("Hierarchy", caption, figures=figures, table=table)


def _map(hierarchy: HierarchyRecord, labels: list[int], rows: int) -> go.Figure:
    nearest = hierarchy.history[-1].nearest
    classes = [plain(hierarchy.classes[label]) for label in labels]
    groups = [plain(name) for name in hierarchy.superclasses]
    kinds = [
        [member + (nearest[label] == k) for k, member in enumerate(hierarchy.affiliation[label])]
        for label in labels
    ]
    text = [
        [
            f"{name} in {group}: {_KINDS[kind]}<br>similarity {value:.3f}"
            for group, kind, value in zip(groups, row, hierarchy.similarity[label], strict=True)
        ]
        for name, row, label in zip(classes, kinds, labels, strict=True)
    ]
    figure = new_figure(
        70 + 18 * rows,
        xaxis={
            "tickvals": list(range(len(groups))),
            "ticktext": groups,
            "side": "top",
            "title": "superclass",
        },
        yaxis={
            "tickvals": list(range(len(labels))),
            "ticktext": classes,
            "range": [rows - 0.5, -0.5],
        },
    )
    figure.update_xaxes(showgrid=False, showline=False, ticks="")
    figure.update_yaxes(showgrid=False, showline=False, ticks="")
    figure.add_heatmap(
        z=kinds,
        text=text,
        zmin=0,
        zmax=2,
        colorscale=[[0, "#f1f3f5"], [0.5, PALE_BLUE], [1, BLUE]],
        showscale=False,
        xgap=2,
        ygap=2,
        hovertemplate="%{text}<extra></extra>",
    )
    return figure
