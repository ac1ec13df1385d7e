"""The connection to MLflow: the server at MLFLOW_TRACKING_URI, or else the store's own SQLite."""

import logging
import re
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import quote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from mnnstudy.environment import variables
from mnnstudy.errors import UnreachableError, UserError
from mnnstudy.privacy import without_credentials, without_secrets
from mnnstudy.spec.digest import digest
from mnnstudy.store.files import new_file
from mnnstudy.store.store import Store
from mnnstudy.tracking.addresses import server_uri

logging.getLogger("mlflow").setLevel(logging.WARNING)


def embedded_uri(store: Store) -> str:
    return f"sqlite:///{quote(str(store.mlflow_database))}"


def connect(store: Store) -> MlflowClient:
    return MlflowClient(uri) if (uri := server_uri()) else connect_embedded(store)


def connect_embedded(store: Store) -> MlflowClient:
    with FileLock(store.mlflow / "opening.lock"):  # two studies must not both create the tables
        if not store.mlflow_database.exists():
            _create(store)
        _follow_move(store)
        try:
            return MlflowClient(embedded_uri(store))
        except MlflowException as error:
            if "out-of-date database schema" not in error.message:
                raise
        _upgrade(store)
        return MlflowClient(embedded_uri(store))


def artifact_location(store: Store, study: str) -> str | None:
    """Where a new experiment's files go. A server chooses for itself."""
    return None if server_uri() else (store.mlflow_artifacts / digest(study)).as_uri()


def require_server() -> None:
    """That the server answers, if there is one."""
    if uri := server_uri():
        try:
            with variables({"MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}):
                MlflowClient(uri).search_experiments(max_results=1)
        except MlflowException as error:
            raise UnreachableError(
                f"MLflow at {without_credentials(uri)} does not answer:"
                f" {without_secrets(error.message)[:300]} Check MLFLOW_TRACKING_URI."
            ) from None


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        problem = without_secrets(error.message)
        raise UnreachableError(f"Could not read MLflow: {problem}") from None


def _create(store: Store) -> None:
    """MLflow cannot open a database whose creation was cut short, so it is made as a draft."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with new_file(store.mlflow_database) as draft:
        artifacts = store.mlflow_artifacts.as_uri()
        SqlAlchemyStore(f"sqlite:///{quote(str(draft))}", artifacts).engine.dispose()


def _upgrade(store: Store) -> None:
    """A newer MLflow refuses an older one's database until it is migrated. A backup comes first."""
    shutil.copyfile(store.mlflow_database, store.mlflow / "mlflow.db.before-upgrade")
    command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", embedded_uri(store)]
    if subprocess.run(command, capture_output=True).returncode:
        raise UserError(
            f"MLflow could not migrate its database. Upgrade MLflow, or move {store.mlflow} away"
            " and run each study again, which rebuilds it and trains nothing."
        )


def _follow_move(store: Store) -> None:
    """MLflow records absolute paths to artifacts. After a move or a copy, point them here."""
    here = store.mlflow.as_uri()
    with closing(sqlite3.connect(store.mlflow_database, timeout=60)) as database, database:
        for (location,) in database.execute("SELECT artifact_location FROM experiments").fetchall():
            match = re.fullmatch(r"(file://.*/mlflow)/artifacts/\w+", location or "")
            if match and match[1] != here:
                for table, column in (
                    ("experiments", "artifact_location"),
                    ("runs", "artifact_uri"),
                ):
                    database.execute(
                        f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1)"
                        f" WHERE instr({column}, :location) = 1",
                        {"here": here, "old": match[1], "location": location},
                    )
