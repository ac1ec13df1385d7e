"""The MLflow UI on a store's own database."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from mnnstudy.errors import DamagedError, UserError
from mnnstudy.store.store import Store
from mnnstudy.tracking.client import connect_embedded, embedded_uri
from mnnstudy.tracking.experiments import find_experiment
from mnnstudy.tracking.state import UI_HOST


def addresses(store: Store, port: int) -> dict[str, str]:
    """Of each study's runs. MLflow's own front page leads to its view for language models."""
    client = connect_embedded(store)
    found = {}
    for folder in map(store.study, store.study_names()):
        with suppress(DamagedError):
            if manifest := folder.manifest():
                found[manifest.name] = find_experiment(client, manifest, folder.readable_runs()[0])
    view = "runs?workflowType=machine_learning"
    return {
        name: f"http://{UI_HOST}:{port}/#/experiments/{experiment.experiment_id}/{view}"
        for name, experiment in found.items()
        if experiment
    }


def log_of(store: Store) -> Path:
    return store.mlflow / "ui.log"


def require_free(port: int) -> None:
    try:
        socket.create_server((UI_HOST, port)).close()
    except OSError as error:
        raise UserError(f"Cannot use port {port}: {error.strerror}. Try another --port.") from None


def become_server(store: Store, port: int) -> NoReturn:
    """Replace this process with MLflow's server, so that signals reach it directly."""
    options = {
        "--backend-store-uri": embedded_uri(store),
        "--artifacts-destination": store.mlflow_artifacts.as_uri(),
        "--host": UI_HOST,
        "--port": str(port),
        "--workers": "1",
        "--uvicorn-opts": "--log-level warning",
    }
    # One worker and no job runner, which start sooner and take far less memory than the defaults.
    lean = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_LOGGING_LEVEL": "WARNING",
    }
    arguments = [word for option in options.items() for word in option]
    command = [sys.executable, "-P", "-m", "mlflow", "server", *arguments]
    # Its side features print pages of tracebacks while the UI itself works.
    with log_of(store).open("wb") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    os.execve(sys.executable, command, os.environ | lean)
