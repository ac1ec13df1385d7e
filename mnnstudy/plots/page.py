"""The dashboard: one HTML file that needs no network."""

from collections.abc import Callable, Sequence

from jinja2 import Environment, PackageLoader
from plotly.offline import get_plotlyjs

from mnnstudy.analysis.formats import TEXT_COLUMNS
from mnnstudy.plots.hierarchy import hierarchy_panel
from mnnstudy.plots.panel import Panel, Source
from mnnstudy.plots.sensitivity import sensitivity_panel
from mnnstudy.plots.summary import ablation_panel, findings_panel, trials_panel
from mnnstudy.spec.bundled import DEFAULT_LAYOUT
from mnnstudy.spec.document import as_list, parse_file, read_text
from mnnstudy.spec.outline import fields
from mnnstudy.spec.settings import Choice

# A panel with nothing to show returns None and is left out.
PANELS: dict[str, Callable[[Source], Panel | None]] = {
    "findings": findings_panel,
    "sensitivity": sensitivity_panel,
    "ablation": ablation_panel,
    "hierarchy": hierarchy_panel,
    "trials": trials_panel,
}


def render_page(sources: Sequence[Source]) -> str:
    layout = fields(parse_file(read_text(DEFAULT_LAYOUT), DEFAULT_LAYOUT), ("panels",))
    names = [
        Choice(tuple(PANELS)).parse(key, name) for key in layout for name in as_list(layout[key])
    ]
    studies = [
        (source.view, [panel for name in names if (panel := PANELS[name](source))])
        for source in sources
    ]
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True)
    page = templates.get_template("page.html")
    return page.render(studies=studies, plotly=get_plotlyjs(), text_columns=TEXT_COLUMNS)
