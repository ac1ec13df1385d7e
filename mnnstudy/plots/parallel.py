"""Parallel coordinates, as plain lines: Plotly's own have no hover, no link and no true SVG."""

from typing import Any

import numpy as np
from plotly.colors import sample_colorscale

from mnnstudy.analysis.search import Scale, SearchTrial, scales, scored
from mnnstudy.plots.panel import Figure, Panel, Source
from mnnstudy.plots.search import marks, scores, search_panel
from mnnstudy.plots.style import INK, SCALE, symbol, value_label
from mnnstudy.spec.method import Value
from mnnstudy.spec.metrics import METRICS

_SHADES = 6  # a trace for each trial would make a large search slow to draw
_TICKS = 5


def parallel_panel(source: Source) -> Panel | None:
    caption = "A line for each trial, through its settings to its score. Darker lines are better."
    return search_panel(source, "Parallel coordinates", caption, _parallel)


def _parallel(source: Source, found: list[SearchTrial], metric: str) -> list[Figure]:
    sign = METRICS[metric].sign
    whole = sorted(scored(found, metric), key=lambda each: sign * each.score(metric))
    values: list[Value] = [*scores(whole, metric)]
    if len(axes := scales(whole)) < 2 or len(set(values)) < 2:
        return []
    columns = {symbol(name): (axes[name], [each.changes[name] for each in whole]) for name in axes}
    columns[METRICS[metric].heading] = (Scale.of(values), values)
    heights = np.array([scale.shares(given) for scale, given in columns.values()]).T
    places = list(range(len(columns)))

    groups = np.array_split(np.arange(len(whole)), min(_SHADES, len(whole)))
    data = []
    for rows, colour in zip(groups, sample_colorscale(SCALE, len(groups), 0.9, 0), strict=True):
        x = [place for _ in rows for place in (*places, None)]
        y = [height for row in rows for height in (*heights[row].round(4).tolist(), None)]
        line = {"color": colour, "width": 1.5}
        data.append({"x": x, "y": y, "mode": "lines", "line": line, "hoverinfo": "skip"})
    ends = {"x": [places[-1]] * len(whole), "y": heights[:, -1].tolist()}
    data.append(ends | {"marker": {"color": INK, "size": 6}} | marks(source, whole, metric))
    layout = {
        "xaxis": {"tickvals": places, "ticktext": list(columns), "side": "top", "tickangle": 0}
        | {"gridcolor": INK, "range": [-0.45, len(places) - 0.9], "showline": False},
        "yaxis": {"visible": False, "range": [-0.05, 1.05]},
        "annotations": [
            tick
            for place, (scale, _) in enumerate(columns.values())
            for tick in _ticks(place, scale)
        ],
    }
    return [Figure(f"parallel-{metric}", data, layout, 380, True, min_width=125 * len(columns))]


def _ticks(place: int, scale: Scale) -> list[dict[str, Any]]:
    values = scale.values
    if scale.is_numeric and len(values) > _TICKS:
        spaced = scale.at(np.linspace(0, 1, _TICKS))
        values = (spaced.round() if isinstance(values[0], int) else spaced).tolist()
    look = {"showarrow": False, "xanchor": "right", "bgcolor": "rgba(255, 255, 255, 0.85)"}
    return [
        {"x": place, "y": share, "text": value_label(value), "xshift": -2} | look
        for value, share in zip(values, scale.shares(values).tolist(), strict=True)
    ]
