"""The MLflow UI on a store's own database."""

import os
import socket
import sys
from typing import NoReturn

from mnnstudy.errors import UserError
from mnnstudy.store.store import Store
from mnnstudy.tracking.client import connect_embedded, embedded_uri

HOST = "127.0.0.1"


def require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise UserError(f"Cannot use port {port}: {error.strerror}. Try another --port.") from None


def become_server(store: Store, port: int) -> NoReturn:
    """Replace this process with MLflow's server, so that signals reach it directly."""
    connect_embedded(store)
    options = {
        "--backend-store-uri": embedded_uri(store),
        "--artifacts-destination": (store.mlflow / "artifacts").as_uri(),
        "--host": HOST,
        "--port": str(port),
        "--workers": "1",
        "--uvicorn-opts": "--log-level warning",
    }
    # One worker and no job runner: a sixth of the memory of MLflow's defaults.
    lean = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_LOGGING_LEVEL": "WARNING"}
    arguments = [word for option in options.items() for word in option]
    command = [sys.executable, "-P", "-m", "mlflow", "server", *arguments]
    os.execve(sys.executable, command, os.environ | lean)
