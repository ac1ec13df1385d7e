"""Which engine trains, and which predicts."""

import ctypes
import platform
from collections.abc import Callable

import torch

from mnnstudy.isolation import NOTES, is_own_process
from mnnstudy.runtime.gpus import find_gpus, gpu_mode
from mnnstudy.training.cuda import CudaEngine, EagerCudaEngine
from mnnstudy.training.engine import Engine


def training_engine(
    gpu: bool, precision: str, note: Callable[[str], None], mode: str | None = None
) -> Engine:
    """On a GPU, `mode`, or else MNNSTUDY_GPU, or else the self-check chooses."""
    if not gpu:
        return _cpu_engine(precision)
    if not (mode := mode or gpu_mode()):
        from mnnstudy.runtime.self_check import self_check

        mode = "graph" if (verdict := self_check(precision)).passed else "eager"
        if not verdict.passed:
            note(
                f"The {torch.cuda.get_device_name(0)} trains with eager steps, which is slower. In"
                f" its self-check, {verdict.finding}. Please report what `mnnstudy doctor` prints."
            )
    return CudaEngine(precision) if mode == "graph" else EagerCudaEngine(precision)


def inference_engine(trained_in: str) -> Engine:
    if (gpus := find_gpus()).count:
        return EagerCudaEngine(trained_in if gpus.bf16 else "fp32")
    if gpus.problem:
        NOTES.info(f"Using the CPU. {gpus.problem}")
    return _cpu_engine("fp32")


def _cpu_engine(precision: str) -> Engine:
    if is_own_process():
        keep_freed_memory()
    return Engine(precision)


_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def keep_freed_memory() -> None:
    """By default glibc returns large blocks to the system, so each step faults them in anew.

    This cannot be undone.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**26)
        mallopt(_M_TRIM_THRESHOLD, 2**29)
