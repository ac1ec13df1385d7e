"""The paper's Figure 5, with seeds and intervals: the objective against each swept setting."""

import math

import plotly.graph_objects as go

from mnnstudy.analysis.effects import CurvePoint, is_numeric, sensitivity_curves
from mnnstudy.plots.panel import BLUE, GREY, ORANGE, Panel, Source, new_figure, plain
from mnnstudy.spec.metrics import METRICS, Metric
from mnnstudy.spec.settings import describe_changes

_SYMBOLS = {"gamma": "γ", "lambda": "λ"}
_LOG_RATIO = 20  # values that span more than this factor get a log axis


def sensitivity_panel(source: Source) -> Panel | None:
    objective = source.view.objectives[0]
    curves = sensitivity_curves(source.view, objective)
    figures = [
        _figure(name, points, METRICS[objective])
        for name, points in curves.items()
        if any(point.by_seed for point in points)
    ]
    if not figures:
        return None
    limits = _limits([point for points in curves.values() for point in points], METRICS[objective])
    for figure in figures:
        figure.update_yaxes(range=limits)
    caption = (
        "One setting at a time, the others at base, all on one scale. Grey dots are seeds, the line"
        " is their mean with its 95% interval, and the orange diamond is the base."
    )
    return Panel("Sensitivity", caption, figures=figures)


def _figure(name: str, points: list[CurvePoint], metric: Metric) -> go.Figure:
    numeric = is_numeric(points)
    labels = [plain(describe_changes({name: point.value}).partition("=")[2]) for point in points]
    places = [float(point.value or 0) for point in points] if numeric else list(range(len(points)))
    is_log = numeric and places[0] > 0 and places[-1] / places[0] > _LOG_RATIO
    axis = {"type": "log" if is_log else "linear", "tickvals": places, "ticktext": labels}
    figure = new_figure(
        300, xaxis=axis | {"title": _SYMBOLS.get(name, name)}, yaxis={"title": metric.title}
    )
    seeds = [
        (place, metric.scale * value, f"{name}={label} seed={seed}")
        for place, label, point in zip(places, labels, points, strict=True)
        for seed, value in point.by_seed.items()
    ]
    hover = f"%{{text}}<br>%{{y:{metric.format}}}<extra></extra>"
    figure.add_scatter(
        x=places,
        y=[metric.scale * point.estimate.mean for point in points],
        error_y={
            "array": [metric.scale * point.estimate.half_width for point in points],
            "color": "rgba(0, 114, 178, 0.45)",
            "thickness": 1.5,
        },
        text=[
            f"{name}={label}, mean of {len(each.by_seed)}"
            for label, each in zip(labels, points, strict=True)
        ],
        mode="lines+markers" if numeric else "markers",
        line={"color": BLUE},
        marker={
            "color": [ORANGE if point.is_base else BLUE for point in points],
            "symbol": ["diamond" if point.is_base else "circle" for point in points],
            "size": [13 if point.is_base else 8 for point in points],
            "opacity": 1,
        },
        hovertemplate=hover,
    )
    x, y, text = zip(*seeds, strict=True)
    marker = {"color": GREY, "size": 5, "opacity": 0.7}
    figure.add_scatter(x=x, y=y, text=text, mode="markers", marker=marker, hovertemplate=hover)
    return figure


def _limits(points: list[CurvePoint], metric: Metric) -> list[float]:
    """Room for every seed and interval. Two seeds can give an interval past what is possible."""
    values = [value for point in points for value in point.by_seed.values()]
    for found in (point.estimate for point in points):
        if not math.isnan(found.half_width):
            values += [found.mean - found.half_width, found.mean + found.half_width]
    low, high = max(0, min(values)), min(max(values), 1 if metric.scale == 100 else math.inf)
    margin = 0.06 * (high - low) or 0.01 * high
    return [metric.scale * (low - margin), metric.scale * (high + margin)]
