"""A layout file: the dashboard's pages, and the panels on each."""

from collections.abc import Callable, Sequence
from pathlib import Path

from mnnstudy.errors import UserError, suggestion
from mnnstudy.plots import (
    cost,
    effects,
    explorer,
    grid,
    hierarchy,
    parallel,
    search,
    sensitivity,
    summary,
)
from mnnstudy.plots.panel import Panel, Source
from mnnstudy.spec.document import as_list, as_mapping, parse_file, read_text
from mnnstudy.spec.kinds import Choice
from mnnstudy.spec.registry import LAYOUTS
from mnnstudy.spec.spelling import fields

Layout = dict[str, list[str]]

# A panel with nothing to show returns None, and is left out.
PANELS: dict[str, Callable[[Source], Panel | None]] = {
    "findings": summary.findings_panel,
    "trials": summary.trials_panel,
    "runs": summary.runs_panel,
    "setbacks": summary.setbacks_panel,
    "sensitivity": sensitivity.sensitivity_panel,
    "effects": effects.effects_panel,
    "grid": grid.grid_panel,
    "ablation": effects.ablation_panel,
    "history": search.history_panel,
    "importance": search.importance_panel,
    "slices": search.slices_panel,
    "contours": search.contours_panel,
    "parallel": parallel.parallel_panel,
    "front": cost.front_panel,
    "cost": cost.cost_panel,
    "curves": explorer.curves_panel,
    "load": explorer.load_panel,
    "collapses": summary.collapses_panel,
    "groups": explorer.groups_panel,
    "membership": explorer.map_panel,
    "splits": hierarchy.splits_panel,
    "agreement": hierarchy.agreement_panel,
}
# These take all the page's studies at once.
JOINT_PANELS: dict[str, Callable[[Sequence[Source]], Panel | None]] = {
    "studies": summary.studies_panel,
    "methods": summary.methods_panel,
}


def read_layout(layout: str | Path = "default") -> Layout:
    """From a file, or by the name of a bundled one."""
    path = Path(layout).expanduser()
    if not path.is_file():
        if str(layout) not in LAYOUTS:
            hint = suggestion(str(layout), LAYOUTS)
            raise UserError(f"'{layout}' is neither a layout file nor a bundled layout. {hint}")
        path = LAYOUTS[str(layout)]
    document = fields(parse_file(read_text(path), path), ("pages",))
    names = Choice((*PANELS, *JOINT_PANELS))
    pages = {
        str(title): list(dict.fromkeys(names.parse(title, name) for name in as_list(panels)))
        for key in document
        for title, panels in as_mapping(key, document[key]).items()
    }
    if not pages:
        raise UserError(
            f"{path}: list some pages, as in 'pages: {{Overview: [findings, trials]}}'."
        )
    return pages
