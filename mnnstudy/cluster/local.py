"""A private Ray on this machine: on loopback, asking nothing of the network, and gone after."""

import os
import secrets
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import ray
from ray._private import ray_constants

from mnnstudy.cluster.allocation import Allocation, this_machine
from mnnstudy.cluster.gpus import find_gpus
from mnnstudy.cluster.node import CLUSTER_CONFIGURATION, PRIVATE_ENVIRONMENT
from mnnstudy.cluster.nodes import keeping_sigterm, logging_notices, reread_token
from mnnstudy.environment import variables
from mnnstudy.errors import UserError
from mnnstudy.store.places import cache_folder

_ENVIRONMENT = {
    **PRIVATE_ENVIRONMENT,
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this binds every port to loopback
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` Ray would copy the working directory
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "SPT_NOENV": "1",  # workers keep their environment readable, which the reaper goes by
}
_AWS_FILES = {"AWS_CONFIG_FILE": ".aws/config", "AWS_SHARED_CREDENTIALS_FILE": ".aws/credentials"}


@contextmanager
def local_ray(allocation: Allocation) -> Iterator[Path]:
    """Start Ray, and yield a scratch folder that lasts as long as it does."""
    if ray.is_initialized():
        raise UserError("A study starts its own Ray. Call ray.shutdown() before running one.")
    with (
        variables(_ENVIRONMENT),
        # Ray read these from the environment when it was imported, perhaps by the caller.
        patch.multiple(
            ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False
        ),
        logging_notices(),
        _scratch() as scratch,
    ):
        reread_token()
        try:
            with variables(_private_home(scratch, allocation)), keeping_sigterm():
                ray.init(
                    address="local",
                    num_cpus=this_machine().cores,
                    num_gpus=find_gpus().count if allocation.gpus else 0,
                    object_store_memory=80 * 2**20,  # stages go through the store, not through Ray
                    include_dashboard=False,
                    configure_logging=False,
                    log_to_driver=False,
                    _temp_dir=str(scratch),
                )
            yield scratch
        finally:
            ray.shutdown()


def _private_home(scratch: Path, allocation: Allocation) -> dict[str, str]:
    """The environment of Ray's processes. Their home keeps the head from asking the cloud."""
    (scratch / CLUSTER_CONFIGURATION).write_text("{}")
    return {
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),  # packages from `pip install --user` stay in reach
        # So do credentials and data, if the store is a bucket.
        **{
            name: os.environ.get(name, str(Path.home() / file)) for name, file in _AWS_FILES.items()
        },
        "MNNSTUDY_CACHE": str(cache_folder()),
        "OMP_NUM_THREADS": str(allocation.threads),
    }


@contextmanager
def _scratch() -> Iterator[Path]:
    """A folder that the reaper removes, with Ray's processes, however this process ends."""
    # Ray's sockets live in it, and their paths must be short.
    scratch = tempfile.mkdtemp(prefix="mnn", dir=os.environ.get("RAY_TMPDIR", "/tmp"))
    command = [sys.executable, "-P", str(Path(__file__).with_name("reaper.py")), scratch]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield Path(scratch)
