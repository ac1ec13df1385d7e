"""A Ray cluster that someone else started: joining it, and what it has."""

import logging
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants
from ray._private.state import state
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from mnnstudy.cluster.allocation import Node
from mnnstudy.environment import variables
from mnnstudy.errors import UserError
from mnnstudy.privacy import without_secrets

TOKEN_REMEDY = "Set RAY_AUTH_TOKEN to the cluster's token, and RAY_AUTH_MODE as the cluster has it."

_UNLIMITED_NODES = 100  # stands in for an autoscaler's group without a maximum


def reread_token() -> None:
    """Ray keeps the first token that it read, and one process may use its own Ray and a cluster."""
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def joined(address: str) -> Iterator[None]:
    """Connect this process, which must run on one of the cluster's nodes."""
    if ray.is_initialized():
        raise UserError("A study makes its own connection to Ray. Call ray.shutdown() first.")
    reread_token()
    if address != "auto":
        _require_listening(address)
    with (
        variables({"RAY_USAGE_STATS_ENABLED": "0"}),
        patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        logging_notices(),
    ):
        try:
            try:
                with keeping_sigterm():
                    ray.init(address, configure_logging=False, log_to_driver=False)
            except ray.exceptions.AuthenticationError:
                raise UserError(f"The cluster at {address} refused. {TOKEN_REMEDY}") from None
            except (ConnectionError, RuntimeError) as error:
                logging.getLogger(__name__).exception("Could not join %s", address)
                raise UserError(
                    f"Could not join the cluster at {address}:"
                    f" {without_secrets(str(error)).splitlines()[0].rstrip('.')}."
                    " Run this on one of its nodes, or use `mnnstudy submit`."
                ) from None
            yield
        finally:
            ray.shutdown()


@contextmanager
def logging_notices() -> Iterator[None]:
    """Ray prints what its nodes announce, such as a death, however quiet it is told to be."""

    def log(notice: dict[str, Any], ignore_prefix: bool) -> None:
        logging.getLogger(__name__).warning("%s: %s", notice["pid"], "\n".join(notice["lines"]))

    with patch("ray._private.worker.print_to_stdstream", log):
        yield


@contextmanager
def keeping_sigterm() -> Iterator[None]:
    """Ray takes the signal over, and would answer it with a native stack trace."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


def _require_listening(address: str) -> None:
    """Ray itself would try for many minutes."""
    if "://" in address:
        raise UserError(
            "`run --address` takes auto or the head's HOST:6379, on one of the cluster's nodes."
            " From anywhere else, use `mnnstudy submit --address http://HOST:8265`."
        )
    try:
        parts = urlsplit(f"//{address}")
        socket.create_connection((parts.hostname, parts.port or 0), timeout=5).close()
    except (OSError, ValueError) as error:
        problem = f"No Ray head answers at {address} ({error})."
        raise UserError(f"{problem} Give its HOST:PORT, usually port 6379.") from None


def live_nodes() -> list[dict[str, Any]]:
    """As Ray describes them."""
    return [node for node in ray.nodes() if node["Alive"]]


def node_of(resources: dict[str, float]) -> Node:
    cores, gpus = (int(resources.get(name, 0)) for name in ("CPU", "GPU"))
    return Node(cores, gpus, resources.get("memory") or float("inf"))


def possible_nodes() -> list[Node]:
    """The nodes that there are, or if the cluster autoscales, all that there could be."""
    nodes = [node_of(node["Resources"]) for node in live_nodes()]
    config = state.get_cluster_config()  # only an autoscaler reports one
    for group in config.node_group_configs if config else ():
        node = node_of(dict(group.resources))
        present = sum((each.cores, each.gpus) == (node.cores, node.gpus) for each in nodes)
        nodes += [node] * ((_UNLIMITED_NODES if group.max_count < 0 else group.max_count) - present)
    return nodes
