"""Whether a study's stages fit in memory, known before any is built."""

from collections.abc import Sequence
from dataclasses import replace

from mnnstudy.cluster.allocation import Allocation
from mnnstudy.errors import UserError
from mnnstudy.study.work import Work

_REMEDY = "Use a smaller backbone or batch, fewer branches or classes, or a larger machine."


def fit_in_memory(works: Sequence[Work], allocation: Allocation) -> Allocation:
    """Refuses a stage that cannot fit, and runs fewer at once if so many cannot."""
    most = 1.0
    for work in works:
        host = work.checkpoint_bytes + (work.bytes if allocation.gpus else work.training_bytes)
        _require(work, host, allocation.memory, "memory")
        if allocation.gpus and allocation.devices.memory:
            is_shared = allocation.gpu_memory < work.gpu_bytes <= allocation.devices.memory
            remedy = "Raise resources.gpus, so that fewer runs share a GPU." if is_shared else ""
            _require(work, work.gpu_bytes, allocation.gpu_memory, "GPU memory", remedy)
        most = max(most, host)
    if not allocation.is_local:
        return allocation
    return replace(allocation, slots=min(allocation.slots, int(allocation.memory // most)))


def _require(work: Work, needed: float, available: float, kind: str, remedy: str = "") -> None:
    if needed > available:
        spec = work.stage.spec
        raise UserError(
            f"The {spec.name} stage, with {work.size.stored.parameters / 1e6:,.0f} million"
            f" parameters of {spec.backbone} and batches of {spec.fit.batch_size}, needs about"
            f" {needed / 1e9:,.1f} GB of {kind}, and there is {available / 1e9:,.1f} GB."
            f" {remedy or _REMEDY}"
        )
