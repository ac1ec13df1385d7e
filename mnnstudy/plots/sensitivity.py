"""The paper's Figure 5, with seeds and intervals: a metric against each swept setting."""

import math
from functools import partial
from itertools import groupby

from mnnstudy.analysis.display import number
from mnnstudy.analysis.effects import CurvePoint, curves
from mnnstudy.analysis.search import Scale
from mnnstudy.plots.panel import Figure, Panel, Source, Trace, by_metric
from mnnstudy.plots.style import BLUE, GREY, ORANGE, setting_axis, titled
from mnnstudy.spec.metrics import METRICS
from mnnstudy.store.records import Design

_BAND = "rgba(0, 114, 178, 0.14)"


def sensitivity_panel(source: Source) -> Panel | None:
    caption = (
        "One setting at a time, the others at base, all on one scale. Grey dots are seeds, the line"
        " is their mean, and the orange diamond is the base's value. The band is the 95%"
        " interval; with few seeds it runs off the chart."
    )
    figures = by_metric(source, partial(curve_figures, source, "sensitivity"))
    return Panel("Sensitivity", caption, figures=figures) if figures else None


def curve_figures(source: Source, design: Design, metric: str) -> list[Figure]:
    drawn = {
        name: [point for point in points if point.runs]
        for name, points in curves(source.view, design, metric).items()
        if any(point.runs for point in points)
    }
    every = [point for points in drawn.values() for point in points]
    return [_figure(source, *curve, metric, _limits(every, metric)) for curve in drawn.items()]


def _figure(
    source: Source, name: str, points: list[CurvePoint], metric: str, limits: list[float]
) -> Figure:
    factor, scale = METRICS[metric].scale, Scale.of([point.value for point in points])
    places = scale.places([point.value for point in points])
    seeds = [
        (place, run) for place, point in zip(places, points, strict=True) for run in point.runs
    ]
    # A seed near its mean takes the pointer from it, so it tells the mean too.
    beside = (
        f"mean: {number(metric, point.estimate.mean, point.estimate.half_width)}"
        for point in points
        for _ in point.runs
    )
    dots = {
        "x": [place for place, _ in seeds],
        "y": [factor * run.metrics[metric] for _, run in seeds],
        "mode": "markers",
        "marker": {"color": GREY, "size": 6, "opacity": 0.7},
    } | source.points([[run] for _, run in seeds], metric, beside)
    means = {
        "name": "mean",
        "x": places,
        "y": [factor * point.estimate.mean for point in points],
        "mode": "lines+markers" if scale.is_numeric else "markers",
        "line": {"color": BLUE},
        "marker": {
            "color": [ORANGE if point.is_base else BLUE for point in points],
            "symbol": ["diamond" if point.is_base else "circle" for point in points],
            "size": [13 if point.is_base else 8 for point in points],
            "opacity": 1,
            "line": {"width": 0},
        },
    } | source.points([point.runs for point in points], metric)
    layout = {
        "xaxis": setting_axis(name, scale),
        "yaxis": titled(METRICS[metric].title, range=limits),
    }
    bands = _bands(places, points, factor, scale.is_numeric)
    return Figure(f"{name}-{metric}", [*bands, dots, means], layout)


def _bands(
    places: list[float], points: list[CurvePoint], factor: float, joined: bool
) -> list[Trace]:
    """A band along each stretch of values that have an interval. A lone value gets a bar."""
    pairs = [(place, point.estimate) for place, point in zip(places, points, strict=True)]
    traces = []
    for (lacks, _), group in groupby(
        pairs, lambda pair: (math.isnan(pair[1].half_width), joined or pair[0])
    ):
        xs, found = zip(*group, strict=True)
        upper, lower = (
            [factor * (each.mean + sign * each.half_width) for each in found] for sign in (1, -1)
        )
        outline = {"x": [*xs, *xs[::-1]], "y": upper + lower[::-1], "mode": "lines"}
        look = {"color": _BAND, "width": 0 if len(xs) > 1 else 14}
        if not lacks:
            filled = {"fill": "toself", "fillcolor": _BAND, "line": look, "hoverinfo": "skip"}
            traces.append({"name": "interval"} | outline | filled)
    return traces


def _limits(points: list[CurvePoint], metric: str) -> list[float]:
    """Room for every seed, and for intervals as far as the seeds' own spread beyond them.

    Two seeds give intervals so wide that showing them whole would flatten the curves.
    """
    values = [run.metrics[metric] for point in points for run in point.runs]
    spread = max(values) - min(values)
    ends = [
        point.estimate.mean + sign * point.estimate.half_width
        for point in points
        for sign in (1, -1)
        if not math.isnan(point.estimate.half_width)
    ]
    ceiling = 1 if METRICS[metric].scale == 100 else math.inf
    low = max(min(values + ends), min(values) - spread, 0)
    high = min(max(values + ends), max(values) + spread, ceiling)
    margin = 0.06 * (high - low) or 0.01 * high or 1
    return [METRICS[metric].scale * end for end in (low - margin, high + margin)]
