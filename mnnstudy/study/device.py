"""Whether a study suits the device that it is about to train on."""

from collections.abc import Sequence

from mnnstudy.cluster.allocation import Allocation
from mnnstudy.errors import UserError
from mnnstudy.spec.study import Resources
from mnnstudy.study.work import Work
from mnnstudy.training.gpus import MODE_VARIABLE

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
