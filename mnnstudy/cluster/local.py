"""A private Ray on this machine: on loopback, asking nothing of the network, and gone after."""

import os
import secrets
import site
import subprocess
import sys
import tempfile
from pathlib import Path

from mnnstudy.cluster.allocation import Allocation, this_machine
from mnnstudy.cluster.node import CLUSTER_CONFIGURATION, PRIVATE_ENVIRONMENT
from mnnstudy.cluster.startup import init
from mnnstudy.process import variables
from mnnstudy.store.store import cache_folder

_ENVIRONMENT = {
    **PRIVATE_ENVIRONMENT,
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this binds every port to loopback
    "SPT_NOENV": "1",  # workers keep their environment readable, which the reaper goes by
    # Tune's actors have an environment of their own, so workers started in advance would go unused.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
_AWS_FILES = {"AWS_CONFIG_FILE": ".aws/config", "AWS_SHARED_CREDENTIALS_FILE": ".aws/credentials"}

_reapers: list["subprocess.Popen[bytes]"] = []  # each acts once its input is closed


def start_local_ray(allocation: Allocation) -> Path:
    """Start Ray, and return a scratch folder. Both last until this process ends."""
    os.environ.update(_ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32))
    scratch, machine = _scratch(), this_machine()
    with variables(_private_home(scratch, allocation)):
        init(
            "local",
            num_cpus=machine.cores,
            num_gpus=machine.gpus if allocation.gpus else 0,
            object_store_memory=80 * 2**20,  # stages go through the store, not through Ray
            include_dashboard=False,
            _temp_dir=str(scratch),
        )
    return scratch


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


def _scratch() -> Path:
    """A folder that the reaper removes, with Ray's processes, however this process ends."""
    # Ray's sockets live in it, and their paths must be short.
    scratch = tempfile.mkdtemp(prefix="mnn", dir=os.environ.get("RAY_TMPDIR", "/tmp"))
    command = [sys.executable, "-P", str(Path(__file__).with_name("reaper.py")), scratch]
    _reapers.append(subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True))
    return Path(scratch)
