"""Whether a study's stages suit the machine, known before any is built."""

from collections.abc import Sequence
from dataclasses import replace

from mnnstudy.cluster.allocation import Allocation
from mnnstudy.errors import UserError
from mnnstudy.planning.work import Work
from mnnstudy.runtime.gpus import MODE_VARIABLE
from mnnstudy.spec.study import Resources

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


_WORK_PER_CORE_HOUR = 3600 * 1e10  # about what VGG16 and the small backbone reach
# The longest that a study may take on the CPU unasked: beside an unusable GPU, and with none.
_HOURS_BESIDE_A_GPU, _HOURS_WITHOUT = 1, 24


def check_device(works: Sequence[Work], allocation: Allocation, request: Resources) -> list[str]:
    """Refuses a study that would fall to the CPU by accident. Returns what is worth a note."""
    if not works:
        return []
    if allocation.gpus:
        if any(work.stage.spec.dispatches and not work.stage.capacity_dispatch for work in works):
            return [
                "The study began with the CPU's exact dispatch and keeps it, so its joint stages"
                " run eagerly. Under a new name it would get the GPU's graph."
            ]
        return []
    if request.gpus == 0 or allocation.gpu_mode == "off":
        return []
    problem, cores = allocation.devices.problem, allocation.slots * allocation.cpus
    hours = sum(work.amount for work in works) / _WORK_PER_CORE_HOUR / cores
    if hours > (_HOURS_BESIDE_A_GPU if problem else _HOURS_WITHOUT):
        raise UserError(
            f"This would train on the CPU for roughly {hours:,.0f} hours."
            f" {problem or 'No GPU is in sight; `mnnstudy doctor` shows what is.'}"
            f" To use the CPU all the same, set {MODE_VARIABLE}=off."
        )
    return [f"Training on the CPU. {problem}"] if problem else []
