"""What this machine has for a study, and what stands in its way."""

import os
import platform
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version

from mnnstudy.cluster.allocation import this_machine
from mnnstudy.isolation import in_child
from mnnstudy.process import variables
from mnnstudy.runtime import gpus
from mnnstudy.spec.code import package_version

_LIBRARIES = ("torch", "torchvision", "ray", "optuna", "mlflow", "numpy", "pandas", "pydantic")
_FOR_STUDIES = ("ray", "optuna", "mlflow")


@dataclass(frozen=True)
class Diagnosis:
    facts: dict[str, str]
    problems: list[str]  # each with its remedy


def doctor() -> Diagnosis:
    """Versions, cores, memory, and each GPU with its engine. It runs the self-check afresh."""
    machine, usable, driver = this_machine(), gpus.find_gpus(), gpus.find_driver()
    facts = {
        "mnnstudy": f"{_version('mnnstudy')}, source {package_version()}",
        "Python": f"{platform.python_version()} on {platform.platform()}",
        "Libraries": ", ".join(f"{name} {_version(name)}" for name in _LIBRARIES),
        "Machine": f"{machine.cores} cores, {machine.memory / 1e9:.1f} GB of memory",
    }
    for name in (gpus.MODE_VARIABLE, "CUDA_VISIBLE_DEVICES"):
        facts |= {name: repr(os.environ[name])} if name in os.environ else {}
    problems = [usable.problem] if usable.problem else []
    if absent := [name for name in _FOR_STUDIES if _version(name) == "absent"]:
        facts["Studies"] = f"need {', '.join(absent)}; `mnnstudy train` works without"
    if driver:
        facts["Driver"] = f"{gpus.driver_release()}; {_build()}"
    if not (driver and driver.devices):
        facts["GPU"] = "none, so runs train on the CPU"
    for number, device in enumerate(driver.devices if driver else ()):
        capability, engine = gpus.dotted(device.capability), "not used"
        if usable.count:
            with variables({"CUDA_VISIBLE_DEVICES": _visible(number)}):
                passed, finding = _check_first_gpu(usable.precision)
            mode = gpus.gpu_mode() or ("graph" if passed else "eager")
            outcome = f"self-check {'passed' if passed else 'failed'}: {finding}"
            engine = f"{mode} engine in {usable.precision}; {outcome}"
            if not passed:
                remedy = "It trains with eager steps, which is slower. Please report this output."
                if mode == "graph":
                    remedy = f"Unset {gpus.MODE_VARIABLE}, or its results cannot be trusted."
                problems.append(f"GPU {number} failed the self-check. {remedy}")
        facts[f"GPU {number}"] = (
            f"{device.name}, {device.memory / 1e9:.1f} GB, capability {capability}; {engine}"
        )
    return Diagnosis(facts, problems)


@in_child  # a process sees the GPUs that it was started with
def _check_first_gpu(precision: str) -> tuple[bool, str]:
    from mnnstudy.runtime.self_check import self_check

    verdict = self_check(precision, afresh=True)
    return verdict.passed, verdict.finding


def _visible(number: int) -> str:
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[number] if named else str(number)


def _build() -> str:
    import torch

    if not torch.version.cuda:
        return "PyTorch has no CUDA"
    return f"PyTorch is for CUDA {torch.version.cuda}, {' '.join(torch.cuda.get_arch_list())}"


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "absent"
