"""The GPUs of this machine, and why PyTorch cannot use them if it cannot."""

import ctypes
import os
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mnnstudy.errors import UserError, suggestion

MODE_VARIABLE = "MNNSTUDY_GPU"
_MODES = ("graph", "eager", "off")

Version = tuple[int, int]

_CAPABILITY_ATTRIBUTES = (75, 76)  # major and minor, from cuda.h
_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
# PyTorch's builds: the CUDA version of each, and the first and last capability it has kernels for.
_BUILDS = (((13, 0), (7, 5), (12, 9)), ((12, 6), (5, 0), (9, 9)))
_DRIVER_RELEASES = {12: 525, 13: 580}  # the first to run each major version of CUDA


def gpu_mode() -> str | None:
    """None leaves the engine to the self-check."""
    mode = os.environ.get(MODE_VARIABLE, "").strip().lower() or None
    if mode and mode not in _MODES:
        raise UserError(f"{MODE_VARIABLE}: '{mode}' is not known. {suggestion(mode, _MODES)}")
    return mode


@dataclass(frozen=True)
class Device:
    name: str
    capability: Version
    memory: int  # in bytes

    @property
    def has_bf16(self) -> bool:
        """Before Ampere it is only emulated, and fp32 gets no tensor cores."""
        return self.capability >= (8, 0)


@dataclass(frozen=True)
class Driver:
    """What NVIDIA's driver reports, whatever PyTorch makes of it."""

    cuda: Version  # the newest that it runs
    devices: tuple[Device, ...]
    error: int = 0  # with which it failed to start


@dataclass(frozen=True)
class Gpus:
    """Those that runs can use."""

    count: int = 0
    bf16: bool = False
    name: str = ""
    memory: int = 0  # of the smallest, in bytes
    problem: str = ""  # why there are none, though the machine has some; with the remedy

    @property
    def precision(self) -> str:
        return "bf16" if self.bf16 else "fp32"


def find_gpus() -> Gpus:
    driver = None if gpu_mode() == "off" else find_driver()
    if driver is None or not (devices := driver.devices):
        return Gpus(problem=_driver_problem(driver.error) if driver and driver.error else "")
    import torch  # only now, since it takes seconds

    with warnings.catch_warnings(action="ignore"):  # of what is explained here
        is_available = torch.cuda.is_available()
    problem = _build_problem(driver, torch.version.cuda, torch.cuda.get_arch_list())
    # Naming an engine overrules our reading of the build.
    if not is_available or (problem and not gpu_mode()):
        return Gpus(problem=problem or f"PyTorch cannot start CUDA on the {devices[0].name}.")
    return Gpus(
        count=len(devices),
        bf16=all(device.has_bf16 for device in devices),
        name=devices[0].name,
        memory=min(device.memory for device in devices),
    )


@cache
def find_driver() -> Driver | None:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_uint64()  # the driver fills its low half, or all of it
        getattr(library, function)(ctypes.byref(answer), *arguments)
        return answer.value

    def device(handle: int) -> Device:
        library.cuDeviceGetName(name := ctypes.create_string_buffer(256), len(name), handle)
        major, minor = (ask("cuDeviceGetAttribute", n, handle) for n in _CAPABILITY_ATTRIBUTES)
        return Device(name.value.decode(), (major, minor), ask("cuDeviceTotalMem_v2", handle))

    major, rest = divmod(ask("cuDriverGetVersion"), 1000)
    if error := library.cuInit(0):
        return Driver((major, rest // 10), (), 0 if error == _NO_DEVICE else error)
    handles = (ask("cuDeviceGet", number) for number in range(ask("cuDeviceGetCount")))
    return Driver((major, rest // 10), tuple(map(device, handles)))


def driver_release() -> str:
    """As in `580.65.06`, or where the system does not tell, the CUDA version that it runs."""
    with suppress(OSError):
        return Path("/sys/module/nvidia/version").read_text().strip()
    return f"for CUDA {dotted(driver.cuda)}" if (driver := find_driver()) else "none"


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def _driver_problem(error: int) -> str:
    return (
        f"NVIDIA's driver does not start (CUDA error {error}). See what `nvidia-smi` says; after"
        " an upgrade of the driver, restart the machine."
    )


def _build_problem(driver: Driver, cuda: str | None, architectures: Sequence[str]) -> str:
    first = driver.devices[0]
    if cuda is None:
        return f"This PyTorch has no CUDA, so it cannot use the {first.name}. {_remedy(driver)}"
    if (major := int(cuda.partition(".")[0])) > driver.cuda[0]:
        return (
            f"The driver of the {first.name} runs CUDA up to {dotted(driver.cuda)}, and this"
            f" PyTorch needs CUDA {major}. {_remedy(driver)}"
        )
    unusable = [each for each in driver.devices if not _has_kernels(each, architectures)]
    if not unusable:
        return ""
    others = " Or leave it out with CUDA_VISIBLE_DEVICES." * (len(unusable) < len(driver.devices))
    return (
        f"This PyTorch, built for CUDA {cuda}, has no kernels for the {unusable[0].name} (compute"
        f" capability {dotted(unusable[0].capability)}). {_remedy(driver)}{others}"
    )


def _has_kernels(device: Device, architectures: Sequence[str]) -> bool:
    """Machine code runs on later cards of its own generation, and PTX on any later card."""
    for kind, number in re.findall(r"(sm|compute)_(\d+)", " ".join(architectures)):
        built = divmod(int(number), 10)
        if built <= device.capability and (kind == "compute" or built[0] == device.capability[0]):
            return True
    return False


def _remedy(driver: Driver) -> str:
    capabilities = [device.capability for device in driver.devices]
    fitting = [
        cuda for cuda, low, high in _BUILDS if low <= min(capabilities) <= max(capabilities) <= high
    ]
    if not fitting:
        return "No build of PyTorch that mnnstudy knows supports it."
    if runnable := [cuda for cuda in fitting if cuda[0] <= driver.cuda[0]]:
        return f"Install the build for CUDA {dotted(runnable[0])}: {_install_command(runnable[0])}"
    return (
        f"Upgrade the driver to release {_DRIVER_RELEASES[fitting[-1][0]]} or later, and use the"
        f" build for CUDA {dotted(fitting[-1])}: {_install_command(fitting[-1])}"
    )


def _install_command(cuda: Version) -> str:
    index = f"https://download.pytorch.org/whl/cu{cuda[0]}{cuda[1]}"
    return f"`pip install --force-reinstall torch torchvision --index-url {index}`."
