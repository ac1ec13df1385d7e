"""The GPUs of this machine. Nothing here imports Ray."""

import ctypes
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Gpus:
    count: int = 0
    bf16: bool = False
    name: str = ""
    memory: int = 0  # of the smallest, in bytes

    @property
    def precision(self) -> str:
        return "bf16" if self.bf16 else "fp32"


@cache
def find_gpus() -> Gpus:
    """The GPUs that PyTorch can use."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:  # no driver, so spare the import of torch
        return Gpus()
    import torch

    if not torch.cuda.is_available():
        return Gpus()
    count = torch.cuda.device_count()
    # Before Ampere, bf16 is only emulated.
    native = [torch.cuda.get_device_capability(device)[0] >= 8 for device in range(count)]
    memory = min(torch.cuda.get_device_properties(device).total_memory for device in range(count))
    return Gpus(count, all(native), torch.cuda.get_device_name(0), memory)
