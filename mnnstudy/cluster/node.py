"""Start one node of a cluster that wants a token and asks nothing of the cloud."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from mnnstudy.errors import UserError
from mnnstudy.store.store import cache_folder

# Even with usage statistics off, a starting head asks cloud metadata addresses where it runs,
# unless its home holds a cluster configuration.
CLUSTER_CONFIGURATION = "ray_bootstrap_config.yaml"
PRIVATE_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token"}


def become_node(address: str | None, options: Sequence[str]) -> NoReturn:
    """Replace this process with `ray start`: the head, or a worker of the head at `address`."""
    if not (os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH")):
        raise UserError(
            "Set RAY_AUTH_TOKEN, to the same on every node. `openssl rand -hex 32` makes one."
        )
    role = ["--address", address] if address else ["--head"]
    command = [sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--block", *role]
    # Jobs call `mnnstudy`, which is beside this Python even if its environment is not activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    environment = os.environ | PRIVATE_ENVIRONMENT | {"PATH": path}
    if not address:
        environment |= {"MNNSTUDY_CACHE": str(cache_folder()), "HOME": str(_head_home())}
    os.execve(sys.executable, [*command, *options], environment)


def _head_home() -> Path:
    """The user's home seen through links, so that credentials stay in reach, plus that file."""
    home = cache_folder() / "head-home"
    home.mkdir(parents=True, exist_ok=True)
    for entry in Path.home().glob("*"):
        if not os.path.lexists(link := home / entry.name):
            link.symlink_to(entry)
    if not (configuration := home / CLUSTER_CONFIGURATION).exists():
        configuration.unlink(missing_ok=True)
        configuration.write_text("{}")
    return home
