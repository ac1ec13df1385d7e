"""What a panel is given, and what it gives to the page."""

import html
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from mnnstudy.analysis.view import StudyView
from mnnstudy.store.records import HierarchyRecord

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE = "#0072b2"
ORANGE = "#d55e00"
PALE_BLUE = "#a9d1ea"
GREY = "#66707a"

# A small theme of our own: Plotly's would be copied into every figure on the page.
_AXIS = {"gridcolor": "#e9ecef", "linecolor": "#c4cad0", "zeroline": False, "automargin": True}
_THEME = {
    "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1c2530"},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
    "showlegend": False,
    "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
}


@dataclass(frozen=True)
class Source:
    view: StudyView
    hierarchy: Callable[[str], HierarchyRecord | None]  # of the MLflow run with this id


@dataclass(frozen=True)
class Panel:
    title: str
    caption: str = ""
    sentences: list[str] = field(default_factory=list)
    figures: list[go.Figure] = field(default_factory=list)
    table: pd.DataFrame | None = None


def new_figure(height: int, **layout: Any) -> go.Figure:
    return go.Figure(layout={"template": {"layout": _THEME}, "height": height, **layout})


def plain(text: str) -> str:
    """Users' text for a label, which Plotly would otherwise read as markup."""
    return html.escape(text, quote=False)
