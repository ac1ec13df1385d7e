import pytest
import torch

from mnnstudy.training.engine import CudaEngine, Engine


class Interpreted(Engine):
    """The CPU with our kernels, which Triton's interpreter runs."""

    fuses = True


@pytest.fixture
def fused():
    """An engine that runs the kernels: compiled and in bf16 if there is a GPU, else interpreted."""
    pytest.importorskip("triton")
    if not torch.cuda.is_available():
        return Interpreted()
    if not (engine := CudaEngine("bf16")).fuses or torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("needs bf16 and a C compiler")
    return engine
