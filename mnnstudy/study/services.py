"""What a study on a cluster needs of the machines and services around it."""

import math
import secrets
import socket
from collections.abc import Callable
from dataclasses import replace

from mnnstudy.cluster.allocation import Allocation
from mnnstudy.cluster.fitness import Needs
from mnnstudy.errors import UnreachableError
from mnnstudy.search.storage import require_database
from mnnstudy.store.files import write_text
from mnnstudy.store.source import package_version
from mnnstudy.study.definition import Definition


def check_cluster(definition: Definition, note: Callable[[str], None]) -> Allocation:
    """Once the cluster has been joined and the study claimed."""
    from mnnstudy.cluster.preflight import preflight
    from mnnstudy.tracking.client import require_server

    try:
        require_server()
        require_database()
    except UnreachableError as error:
        raise UnreachableError(f"{socket.gethostname()}: {error}") from None
    write_text(definition.folder.token, secrets.token_hex(8))
    needs = needs_of(definition, gpu=False)
    return preflight(
        definition.spec.resources,
        definition.planned_runs,
        lambda gpu: replace(needs, gpu=gpu),
        note,
    )


def needs_of(definition: Definition, gpu: bool, bf16: bool = False) -> Needs:
    found = map(definition.sources.describe, definition.designs.datasets)
    # At least a byte for each value, and the other splits come to about half the training split.
    sizes = {data.fingerprint: 3 * data.train_size * math.prod(data.shape) // 2 for data in found}
    token = definition.folder.token.read_bytes().decode()
    return Needs(package_version(), definition.store, definition.spec.name, token, sizes, gpu, bf16)
