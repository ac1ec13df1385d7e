"""A trained run as an MLflow model."""

from pathlib import Path

from mnnstudy.cluster.collector import rare_collections
from mnnstudy.errors import UserError
from mnnstudy.isolation import isolated
from mnnstudy.store.files import fetched, new_folder
from mnnstudy.store.store import Store
from mnnstudy.study.locate import StudyRef
from mnnstudy.study.models import find_model


@isolated
@rare_collections()
def export(
    study: StudyRef, output: str | Path, *, run: str | None = None, store: str | Path | None = None
) -> Path:
    """Write a folder that `mlflow.pyfunc.load_model` loads, and return its path."""
    folder = Path(output).expanduser().resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is in use. Name a new or an empty folder.")
    model = find_model(Store.open(store), study, run)

    from mnnstudy.tracking.export import save_model

    with new_folder(folder) as draft, fetched(model.weights) as weights:
        save_model(model.card, weights, draft)
    return folder
