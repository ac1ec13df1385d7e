"""The look that all figures share."""

import html
from typing import Any

from mnnstudy.analysis.search import Scale
from mnnstudy.spec.method import Value
from mnnstudy.spec.metrics import Metric
from mnnstudy.spec.settings import describe_changes
from mnnstudy.text import printable, shortened

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE = "#0072b2"
ORANGE = "#d55e00"
PALETTE = (BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", ORANGE, "#f0e442", "#66707a")
PALE_BLUE = "#a9d1ea"
GREY = "#66707a"
INK = "#1c2530"
SCALE = "Viridis"  # ordered by lightness, so it reads without colour too

_AXIS = {"gridcolor": "#e9ecef", "linecolor": "#c4cad0", "zeroline": False, "automargin": True}
_TITLE = {"title": {"standoff": 8}}
THEME = {
    "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
    "xaxis": _AXIS | _TITLE,
    "yaxis": _AXIS | _TITLE,
    "hovermode": "closest",
    "hoverlabel": {"align": "left", "bgcolor": "white", "font": {"color": INK}},
    "showlegend": False,
    "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
    "margin": {"l": 10, "r": 16, "t": 10, "b": 10},
}

_SYMBOLS = {"gamma": "γ", "lambda": "λ"}
_MAX_TICKS = 8
LABEL_LENGTH = 26


def plain(text: str, length: int = 200) -> str:
    """Users' text for a label, which Plotly would otherwise read as markup."""
    return html.escape(shortened(printable(text), length), quote=False)


def symbol(setting: str) -> str:
    return _SYMBOLS.get(setting, setting)


def value_label(value: Value) -> str:
    return plain(describe_changes({"": value}, digits=3).removeprefix("="), LABEL_LENGTH)


def titled(text: str, **rest: Any) -> dict[str, Any]:
    return {"title": {"text": text}, **rest}


def setting_axis(name: str, scale: Scale) -> dict[str, Any]:
    axis = titled(symbol(name), type="log" if scale.is_log else "linear")
    if len(scale.values) <= _MAX_TICKS or not scale.is_numeric:
        labels = list(map(value_label, scale.values))
        axis |= {"tickvals": scale.places(scale.values), "ticktext": labels}
    elif scale.is_log:
        axis |= {"dtick": "D2" if scale.span < 30 else 1, "tickformat": "~g"}
    if not scale.is_numeric:
        axis["range"] = [-0.5, len(scale.values) - 0.5]
    return axis


def rows_axis(labels: list[str]) -> dict[str, Any]:
    """An axis of named rows, from the top down."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": [plain(label, LABEL_LENGTH) for label in labels],
        "range": [len(labels) - 0.5, -0.5],
        "ticklabelstandoff": 6,
    }


def colours(metric: Metric, low: float, high: float) -> dict[str, Any]:
    """A colour axis on which the better end is always the dark one."""
    bar = {"thickness": 12, "outlinewidth": 0, "title": {"text": metric.title, "side": "right"}}
    flipped = metric.sign > 0
    return {
        "colorscale": SCALE,
        "reversescale": flipped,
        "cmin": low,
        "cmax": high,
        "colorbar": bar,
    }
