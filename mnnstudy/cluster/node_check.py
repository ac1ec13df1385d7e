"""Whether a node can train a study's stages. This runs on the node, and needs no Ray."""

import shutil
import socket
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from mnnstudy.errors import UserError
from mnnstudy.runtime.gpus import find_gpus
from mnnstudy.spec.code import package_version
from mnnstudy.spec.digest import digest
from mnnstudy.store.store import Store


@dataclass(frozen=True)
class Needs:
    versions: dict[str, str]  # of mnnstudy and of the study's plug-ins
    store: Store
    study: str
    token: str  # which the driver has put in the store, to tell it from another at the same path
    data: dict[str, int]  # bytes, by fingerprint
    gpu: bool
    bf16: bool = False


def faults(needs: Needs) -> list[str]:
    """Each with the node's name and the remedy."""
    found = list(code_faults(needs.versions))
    found += filter(None, (_store_fault(needs), _data_fault(needs), _gpu_fault(needs)))
    return [f"{socket.gethostname()}: {fault}" for fault in found]


def code_faults(versions: dict[str, str]) -> Iterator[str]:
    for package, version in versions.items():
        if (own := package_version(package)) != version:
            remedy = f"Install the same {package} on every machine, and start its Ray again."
            yield f"its {package} is {own}, not {version}. {remedy}"


def unseen_store(place: str) -> str:
    return (
        f"it does not see the store {place}. Mount that folder at the same path on every node,"
        " or use --store s3://BUCKET."
    )


def _store_fault(needs: Needs) -> str | None:
    store, folder = needs.store, needs.store.study(needs.study)
    try:
        if not folder.token.exists() or folder.token.read_bytes().decode() != needs.token:
            return unseen_store(str(store.root))
        (probe := folder.path / f"probe-{digest(socket.gethostname())}").save("")
        probe.remove()
    except UserError as error:
        return f"it cannot write the store. {error}"
    except OSError as error:
        return f"it cannot write the store {store.root}: {error.strerror}. Give its user the right."
    return None


def _data_fault(needs: Needs) -> str | None:
    """From a shared folder the data is read in place, and from a bucket it is fetched once."""
    store, remedy = needs.store, "Set MNNSTUDY_CACHE there to a folder with room."
    if store.root.local_folder():
        return None
    size = sum(size for data, size in needs.data.items() if not (store.data / data).exists())
    try:
        store.data.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=store.data).close()
    except OSError as error:
        return f"it cannot keep the data in {store.data}: {error.strerror}. {remedy}"
    if (free := shutil.disk_usage(store.data).free) < size:
        return (
            f"the data needs {size / 1e9:.3g} GB, and {store.data} has {free / 1e9:.3g}. {remedy}"
        )
    return None


def _gpu_fault(needs: Needs) -> str | None:
    if needs.gpu and not find_gpus().count:
        problem = find_gpus().problem or "Run `mnnstudy doctor` there."
        return f"Ray counts a GPU that PyTorch does not find, or cannot use. {problem}"
    if needs.bf16 and not find_gpus().bf16:
        return "the study trains in bf16, which its GPUs lack. Take it out of the cluster."
    return None
