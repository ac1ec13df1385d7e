"""The panels that are sentences and tables."""

from mnnstudy.analysis.display import readable
from mnnstudy.analysis.findings import findings
from mnnstudy.analysis.tables import ablation_table, trials_table
from mnnstudy.plots.panel import Panel, Source


def findings_panel(source: Source) -> Panel:
    return Panel("Findings", sentences=findings(source.view))


def ablation_panel(source: Source) -> Panel | None:
    view = source.view
    table = ablation_table(view, view.objectives[0])
    if not any(role.design == "arms" for role in view.roles) or table.empty:
        return None
    caption = "Means over seeds ± half the 95% interval. Differences from base are paired by seed."
    return Panel("Ablation", caption, table=readable(table, "ablation", view.objectives))


def trials_panel(source: Source) -> Panel | None:
    view = source.view
    if not view.records:
        return None
    table = readable(trials_table(view, view.objectives[0]), "trials", view.objectives)
    caption = (
        "Active is the number of branches that answer for an image, and GFLOPs what they cost."
    )
    return Panel("Trials", caption, table=table)
