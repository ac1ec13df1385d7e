"""A search: its history, which settings matter, and the objective along one or two of them."""

from collections.abc import Callable
from itertools import combinations, islice

import numpy as np

from mnnstudy.analysis.search import (
    SearchTrial,
    best_so_far,
    proposals,
    scales,
    scored,
    surface,
)
from mnnstudy.plots.panel import Figure, Panel, Source, Trace, by_metric
from mnnstudy.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    PALE_BLUE,
    colours,
    rows_axis,
    setting_axis,
    symbol,
    titled,
)
from mnnstudy.spec.metrics import METRICS

Draw = Callable[[Source, list[SearchTrial], str], list[Figure]]

_MAX_CONTOURS = 6
_MIN_TRIALS_FOR_CONTOURS = 6
_STEPS = 30
_LEVELS = 12
_UNSCORED = {
    "pruned": {"symbol": "line-ns-open", "color": GREY},
    "diverged": {"symbol": "x", "color": ORANGE},
    "failed": {"symbol": "square-open", "color": ORANGE},
}


def search_panel(source: Source, title: str, caption: str, draw: Draw) -> Panel | None:
    """With a switch between the objectives."""
    found = proposals(source.view)
    figures = by_metric(source, lambda metric: draw(source, found, metric), metrics=())
    return Panel(title, caption, figures=figures) if figures else None


def marks(source: Source, found: list[SearchTrial], metric: str) -> Trace:
    return {"mode": "markers"} | source.points([each.trial.runs for each in found], metric)


def scores(found: list[SearchTrial], metric: str) -> list[float]:
    return [METRICS[metric].scale * each.score(metric) for each in found]


def history_panel(source: Source) -> Panel | None:
    caption = (
        "Each trial's mean over seeds, in the order proposed. Trials without a score are marked"
        " along the bottom."
    )
    return search_panel(source, "History", caption, _history)


def _history(source: Source, found: list[SearchTrial], metric: str) -> list[Figure]:
    if not (whole := scored(found, metric)):
        return []
    numbers, values = [each.number for each in whole], scores(whole, metric)
    line = {"shape": "hv", "color": ORANGE}
    data: list[Trace] = [
        {"name": "best so far", "x": numbers, "y": best_so_far(values, metric)}
        | {"mode": "lines", "line": line, "hoverinfo": "skip"},
        {"name": "trial", "x": numbers, "y": values, "marker": {"color": BLUE, "size": 7}}
        | marks(source, whole, metric),
    ]
    for state, look in _UNSCORED.items():
        if ended := [each for each in found if state in each.trial.states]:
            place = {"x": [each.number for each in ended], "y": [0] * len(ended), "yaxis": "y2"}
            data.append({"name": state, "marker": look} | place | marks(source, ended, metric))
    layout = {
        "showlegend": True,
        "xaxis": titled("trial", anchor="free", position=0, dtick=1 if len(found) < 12 else None),
        "yaxis": titled(METRICS[metric].title, domain=[0.07 * (len(data) > 2), 1]),
        "yaxis2": {"domain": [0, 0.06], "visible": False},
    }
    return [Figure(f"history-{metric}", data, layout, height=340, is_wide=True)]


def importance_panel(source: Source) -> Panel | None:
    caption = (
        "Each setting's share of the importance by Optuna's evaluator, within the ranges that were"
        " searched. From a few dozen trials, trust only large differences."
    )
    return search_panel(source, "Importance", caption, _importance)


def _importance(source: Source, found: list[SearchTrial], metric: str) -> list[Figure]:
    if (result := source.importances[metric]) is None:
        return []
    shares = list(result.shares.values())
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": shares,
        "y": list(range(len(shares))),
        "marker": {"color": BLUE},
        "texttemplate": "%{x:.0%}",
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    title = f"{result.evaluator}, on {len(scored(found, metric))} trials"
    layout = {
        "xaxis": titled(title, tickformat=".0%", range=[0, 1.12 * max(shares)]),
        "yaxis": rows_axis(list(map(symbol, result.shares))),
    }
    return [Figure(f"importance-{metric}", [bars], layout, 70 + 30 * len(shares), is_wide=True)]


def slices_panel(source: Source) -> Panel | None:
    caption = "Each trial against one setting, while the others vary too. Later trials are darker."
    return search_panel(source, "Slices", caption, _slices)


def _slices(source: Source, found: list[SearchTrial], metric: str) -> list[Figure]:
    whole = scored(found, metric)
    shade = {
        "color": [each.number for each in whole],
        "colorscale": [[0, PALE_BLUE], [1, "#003b5c"]],
    }
    trace = {"y": scores(whole, metric), "marker": shade | {"size": 8}}
    trace |= marks(source, whole, metric)
    return [
        Figure(
            f"slice-{name}-{metric}",
            [trace | {"x": scale.places([each.changes[name] for each in whole])}],
            {"xaxis": setting_axis(name, scale), "yaxis": titled(METRICS[metric].title)},
        )
        for name, scale in scales(whole).items()
    ]


def contours_panel(source: Source) -> Panel | None:
    caption = (
        "A smoothed mean of the trials nearby, for each pair of numeric settings. Dots are trials,"
        " in their own colour. It is blank where no trial is near."
    )
    return search_panel(source, "Contours", caption, _contours)


def _contours(source: Source, found: list[SearchTrial], metric: str) -> list[Figure]:
    if len(whole := scored(found, metric)) < _MIN_TRIALS_FOR_CONTOURS:
        return []
    axes = {name: scale for name, scale in scales(whole).items() if scale.is_numeric}
    values, hover = scores(whole, metric), marks(source, whole, metric)
    low, high = min(values), max(values)
    shading = colours(METRICS[metric], low, high)
    # Contours cannot share a colour axis with dots, so the dots get the same scale as their own.
    look = shading | {"color": values, "showscale": False, "line": {"color": "white", "width": 1}}
    figures = []
    for pair in islice(combinations(axes, 2), _MAX_CONTOURS):
        given = {name: [each.changes[name] for each in whole] for name in pair}
        across, up = (axes[name].shares(given[name]) for name in pair)
        x, y = (axes[name].at(np.linspace(0, 1, _STEPS)).tolist() for name in pair)
        smooth = {
            "type": "contour",
            "z": surface(across, up, values, _STEPS).round(5).tolist(),
            "coloraxis": "coloraxis",
            "contours": {"start": low, "end": high, "size": (high - low) / _LEVELS},
            "line": {"width": 0},
            "hoverinfo": "skip",
        }
        dots = dict(zip("xy", given.values(), strict=True)) | {"marker": look | {"size": 8}}
        layout = {
            "xaxis": setting_axis(pair[0], axes[pair[0]]),
            "yaxis": setting_axis(pair[1], axes[pair[1]]),
            "coloraxis": shading,
        }
        data = [smooth | {"x": x, "y": y}, dots | hover]
        figures.append(Figure(f"contour-{pair[0]}-{pair[1]}-{metric}", data, layout, 320))
    return figures
