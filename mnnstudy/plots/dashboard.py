"""The dashboard of one study, or of several side by side."""

from collections import Counter
from collections.abc import Sequence

from mnnstudy.analysis.view import footnote
from mnnstudy.data.pictures import SHEET_COLUMNS
from mnnstudy.plots.explorer import run_data, study_data
from mnnstudy.plots.layout import JOINT_PANELS, PANELS, Layout
from mnnstudy.plots.page import Page, Row
from mnnstudy.plots.panel import Source
from mnnstudy.spec.metrics import CURVES


def dashboard_page(sources: Sequence[Source], layout: Layout, mlflow_url: str) -> Page:
    tabs = {
        title: rows
        for title, names in layout.items()
        if (rows := [row for name in names if (row := _row(name, sources))])
    }
    explorers = {panel.explorer for rows in tabs.values() for row in rows for _, panel in row}
    studies = [study_data(source) for source in sources]
    if "groups" not in explorers:  # a page that shows no images holds none
        studies = [study | {"samples": {}} for study in studies]
    data: dict[str, object] = {
        "dashboard": {
            "mlflow": mlflow_url,
            "studies": studies,
            "sheetColumns": SHEET_COLUMNS,
            "curves": {name: metric.title for name, metric in CURVES.items()},
        }
    }
    states = Counter(run.state for source in sources for run in source.view.records)
    for study, source in enumerate(sources) if any(explorers) else ():
        for place, run in enumerate(source.view.ordered):
            data[f"run-{study}-{place}"] = run_data(source, run, states.total())
    counts = ", ".join(f"{count} {state}" for state, count in states.most_common())
    subtitle = f"Runs: {counts}. A point or a name leads to its runs in MLflow."
    if not states:
        subtitle = "MLflow holds no run. If the study has some, check MLFLOW_TRACKING_URI."
    views = [source.view for source in sources]
    return Page([view.name for view in views], subtitle, tabs, data, footnote(views))


def _row(name: str, sources: Sequence[Source]) -> Row:
    if name in JOINT_PANELS:
        return [(None, panel)] if (panel := JOINT_PANELS[name](sources)) else []
    return [(study, panel) for study, each in enumerate(sources) if (panel := PANELS[name](each))]
