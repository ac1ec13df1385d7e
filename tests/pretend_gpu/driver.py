"""The pretend card, and as much of NVIDIA's libcuda as describes it."""

import ctypes
import json
import os
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Card:
    name: str = "Pretend GPU"
    capability: tuple = (8, 0)
    memory: int = 80 * 10**9
    driver: int = 13000  # the CUDA version, as cuDriverGetVersion gives it
    error: int = 0  # of cuInit
    build: str | None = "13.0"  # the CUDA version that PyTorch was built for
    kernels: str = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"
    fault: str = ""  # of its graphs: stale, uncapturable, memory or crash


def card():
    return Card(**json.loads(os.environ.get("PRETEND_GPU") or "{}"))


def _answering(answer):
    def call(self, pointer, *arguments):
        pointer._obj.value = answer(*arguments)
        return 0

    return call


class Libcuda:
    cuDriverGetVersion = _answering(lambda: card().driver)
    cuDeviceGetCount = _answering(lambda: 1)
    cuDeviceGet = _answering(lambda number: number)
    cuDeviceGetAttribute = _answering(lambda attribute, device: card().capability[attribute - 75])
    cuDeviceTotalMem_v2 = _answering(lambda device: card().memory)

    def cuInit(self, flags):
        return 100 if os.environ.get("CUDA_VISIBLE_DEVICES") == "" else card().error

    def cuDeviceGetName(self, buffer, size, device):
        buffer.value = card().name.encode()
        return 0


@contextmanager
def pretend_driver():
    real = ctypes.CDLL

    class Library(real):
        def __new__(cls, name, *args, **kwargs):
            return Libcuda() if name == "libcuda.so.1" else super().__new__(cls)

    ctypes.CDLL = Library
    try:
        yield
    finally:
        ctypes.CDLL = real
