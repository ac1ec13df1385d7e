"""Where MLflow is. Nothing here imports it."""

import os

from mnnstudy.privacy import without_credentials

UI_HOST = "127.0.0.1"
UI_PORT = 5000


def server_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def ui_address() -> str:
    """Where people open MLflow: the server without its password, or else `mnnstudy ui`."""
    uri = os.environ.get("MNNSTUDY_MLFLOW_URL") or server_uri() or ""
    if not uri.startswith(("http://", "https://")):
        return f"http://{UI_HOST}:{UI_PORT}"
    return without_credentials(uri)
