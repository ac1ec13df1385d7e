"""A local Ray without the parts that only a cluster needs. Each takes a second or so to start."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from ray._private.node import Node

from mnnstudy.environment import variables

# Tune's actors have an environment of their own, so workers started in advance would go unused.
_ENVIRONMENT = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}


@contextmanager
def lean_ray() -> Iterator[None]:
    """For a Ray that is started and shut down in the block. `ray.init` has no such options."""
    kill_all = Node.kill_all_processes

    def omit(node: Node, **options: Any) -> None:
        node._webui_url = None

    def kill_at_once(node: Node, **options: Any) -> None:  # none holds anything worth saving
        kill_all(node, **options | {"allow_graceful": False})

    with (
        variables(_ENVIRONMENT),
        patch.multiple(
            Node,
            start_api_server=omit,
            start_monitor=omit,  # the autoscaler
            start_log_monitor=omit,
            kill_all_processes=kill_at_once,
        ),
        # As without `ray[default]`, whose packages Ray would import just to see if they are there.
        patch("ray._private.utils.get_dashboard_dependency_error", ImportError),
    ):
        yield
