"""A private Ray on this machine: on loopback, asking nothing of the network, and gone after."""

import os
import secrets
import signal
import site
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import ray
from ray._private import ray_constants

from mnnstudy.cluster.allocation import Allocation
from mnnstudy.cluster.gpus import find_gpus
from mnnstudy.errors import UserError

_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this binds every port to loopback
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` Ray would copy the working directory
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer output prints a banner however quiet it is told to be
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Ray reads it once in a process
    "SPT_NOENV": "1",  # workers keep their environment readable, which the reaper goes by
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # the store is the record, so Tune's snapshots go unread
}


@contextmanager
def local_ray(allocation: Allocation) -> Iterator[Path]:
    """Start Ray, and yield a scratch folder that lasts as long as it does."""
    if ray.is_initialized():
        raise UserError("A study starts its own Ray. Call ray.shutdown() before running one.")
    with (
        patch.dict(os.environ, _ENVIRONMENT),
        # Ray read these from the environment when it was imported, perhaps by the caller.
        patch.multiple(
            ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False
        ),
        _scratch() as scratch,
    ):
        try:
            with patch.dict(os.environ, _private_home(scratch, allocation)), _keeping_sigterm():
                ray.init(
                    address="local",
                    num_cpus=allocation.cores,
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
    """The environment of Ray's processes.

    Even with usage statistics off, a starting head asks cloud metadata addresses where it runs,
    unless its home holds a cluster configuration. So it gets a home of its own, with an empty one.
    """
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),  # packages from `pip install --user` stay in reach
        "OMP_NUM_THREADS": str(allocation.threads),
    }


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray takes the signal over, and would answer it with a native stack trace."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


@contextmanager
def _scratch() -> Iterator[Path]:
    """A folder that the reaper removes, with Ray's processes, however this process ends."""
    # Ray's sockets live in it, and their paths must be short.
    scratch = tempfile.mkdtemp(prefix="mnn", dir=os.environ.get("RAY_TMPDIR", "/tmp"))
    command = [sys.executable, "-P", str(Path(__file__).with_name("reaper.py")), scratch]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield Path(scratch)
