"""The panels that set several studies against each other."""

from collections.abc import Sequence

from mnnstudy.analysis.display import readable
from mnnstudy.analysis.tables import default_metric, methods_table, stacked, trials_table
from mnnstudy.plots.panel import Panel, Source, Table


def studies_panel(sources: Sequence[Source]) -> Panel | None:
    views = [source.view for source in sources if source.view.records]
    if len(views) < 2:
        return None
    every = stacked({view.name: trials_table(view, view.objectives[0]) for view in views})
    if (full := every[every["best"]].drop(columns="best")).empty:
        return None
    caption = "A study with several objectives has a row for each trial on its Pareto front."
    return Panel("The best of each study", caption, table=Table(readable(full, "trials"), full))


def methods_panel(sources: Sequence[Source]) -> Panel | None:
    views = [source.view for source in sources]
    if len(full := methods_table(views, default_metric(views))) < 2:
        return None
    caption = "Each method on each data set, as in the paper's Table 1."
    return Panel("Methods", caption, table=Table(readable(full, "methods"), full))
