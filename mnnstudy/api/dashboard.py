"""The dashboard as a function of the Python API."""

from pathlib import Path

from mnnstudy.isolation import isolated


@isolated
def dashboard(
    *studies: str | Path,
    output: str | Path | None = None,
    layout: str | Path = "default",
    taxonomy: str | Path | None = None,
    mlflow_url: str | None = None,
    store: str | Path | None = None,
) -> Path:
    """Write one self-contained page for these studies, and return its path.

    `layout` is a layout file or a bundled one's name, `taxonomy` a file of groups to compare the
    hierarchies with, and `mlflow_url` where the page's links lead.
    """
    from mnnstudy.driver.dashboard import Dashboard, logged_names
    from mnnstudy.store.store import Store

    opened = Store.open(store)
    page = Dashboard(opened, logged_names(opened, studies), output, layout, taxonomy, mlflow_url)
    page.write()
    return page.path
