import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from mnnstudy.models.small_maps import convolve


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize("sides", [(1, 1), (2, 2), (4, 4), (3, 5), (1, 4), (4, 1)])
def test_outputs_and_gradients_are_those_of_conv2d(sides, layout):
    torch.manual_seed(0)
    maps, weight = (
        torch.randn(shape, dtype=torch.float64).to(memory_format=layout).requires_grad_()
        for shape in ((3, 5, *sides), (4, 5, 3, 3))
    )
    ours, plain = convolve(maps, weight), F.conv2d(maps, weight, padding=1)
    assert_close(ours, plain)
    gradient = torch.randn_like(plain)
    assert_close(*(torch.autograd.grad(each, (maps, weight), gradient) for each in (ours, plain)))
    frozen = torch.autograd.grad(convolve(maps.detach(), weight), weight, gradient)
    assert_close(frozen, torch.autograd.grad(F.conv2d(maps, weight, padding=1), weight, gradient))
