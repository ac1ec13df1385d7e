"""A study's dashboard, built from MLflow alone."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mlflow.exceptions import MlflowException

from mnnstudy.errors import UserError
from mnnstudy.plots.page import render_page
from mnnstudy.plots.panel import Source
from mnnstudy.store.store import Store
from mnnstudy.study.locate import StudyRef, study_names
from mnnstudy.tracking.client import connect, without_secrets
from mnnstudy.tracking.reader import read_hierarchy, read_study


def dashboard(
    *studies: StudyRef, output: str | Path | None = None, store: str | Path | None = None
) -> Path:
    """Write one self-contained page for these studies, and return its path."""
    opened = Store.open(store)
    return write_dashboard(opened, study_names(opened, studies), output)


def write_dashboard(store: Store, names: Sequence[str], output: str | Path | None = None) -> Path:
    usual = store.study(names[0]).dashboard if len(names) == 1 else store.root / "dashboard.html"
    path = Path(output).expanduser().resolve() if output else usual
    try:
        client = connect(store)
        hierarchy = partial(read_hierarchy, client)
        page = render_page([Source(read_study(client, name), hierarchy) for name in names])
    except MlflowException as error:
        raise UserError(f"Could not read MLflow: {without_secrets(error.message)}") from None
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
    return path
