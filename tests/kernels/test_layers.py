"""Each kernel beside PyTorch's plain layer in fp64, on the same rounded inputs."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F


def assert_near(ours, exact, engine):
    error = (ours.detach().cpu().double() - exact).norm() / exact.norm()
    assert error < (4e-3 if engine.precision == "bf16" else 1e-5)


def noise(engine, counts, *shape):
    """What lies past a group's count is NaN, so that a kernel which reads it is found out."""
    values = torch.randn(len(counts), max(counts) + 1, *shape) + 0.5
    for group, count in zip(values, counts, strict=True):
        group[count:] = torch.nan
    return values.to(engine.device, engine.dtype)


def plain(maps):
    return maps.detach().cpu().double().permute(0, 3, 1, 2)


CONVOLUTIONS = [
    ((3, 2), (3, 4), 16, 32),
    ((130, 5), (2, 2), 32, 16),  # a tile within one place, and tiles across several
    ((2,), (1, 1), 16, 16),
    ((70,), (3, 1), 16, 16),
    *(
        pytest.param((128, 2, 91, 33), sides, inputs, outputs, marks=pytest.mark.gpu)
        for sides, inputs, outputs in [((8, 8), 128, 256), ((4, 4), 512, 512), ((2, 2), 512, 512)]
    ),
]


@pytest.mark.parametrize(("counts", "sides", "inputs", "outputs"), CONVOLUTIONS)
def test_a_convolution_and_its_step_of_sgd(fused, counts, sides, inputs, outputs):
    from mnnstudy.kernels.convolution import Convolution

    torch.manual_seed(0)
    start = torch.randn(len(counts), outputs, 3, 3, inputs).to(fused.dtype).float()
    layer = Convolution(start.to(fused.device, copy=True).requires_grad_(), fused.dtype, fused.mark)
    velocity = layer.momentum.normal_().cpu().double()
    maps = noise(fused, counts, *sides, inputs).requires_grad_()
    gradient = noise(fused, counts, *sides, outputs)
    result = layer(maps, torch.tensor(counts, dtype=torch.int32, device=fused.device))
    result.backward(gradient)
    layer.descend(torch.tensor(0.1, device=fused.device), 0.9, 0.5)

    for group, count in enumerate(counts):
        own, weights = plain(maps[group, :count]), plain(start[group])
        exact = F.conv2d(own.requires_grad_(), weights.requires_grad_(), padding=1)
        exact.backward(plain(gradient[group, :count]))
        assert_near(plain(result[group, :count]), exact, fused)
        assert_near(plain(maps.grad[group, :count]), own.grad, fused)
        moved = 0.9 * plain(velocity[group]) + weights.grad + 0.5 * weights
        assert_near(plain(layer.momentum[group]), moved, fused)
        assert_near(plain(layer.weights[group]), weights - 0.1 * moved, fused)
    assert torch.equal(layer.rounded, layer.weights.to(fused.dtype))


NORMS = [
    ((5, 2), (4, 4), 64, True, True),
    ((3, 9), (5, 3), 24, True, True),  # odd sides round up
    ((4,), (1, 1), 8, True, True),
    ((40, 2), (3, 3), 16, False, True),
    ((3,), (6, 1), 16, False, False),
    pytest.param((128,), (32, 32), 64, True, True, marks=pytest.mark.gpu),
    pytest.param((128, 2, 91), (4, 4), 512, False, True, marks=pytest.mark.gpu),
]


@pytest.mark.parametrize(("counts", "sides", "channels", "pools", "rectifies"), NORMS)
def test_batchnorm_with_its_pool_and_relu(fused, counts, sides, channels, pools, rectifies):
    from mnnstudy.kernels.norm import Norm

    torch.manual_seed(0)
    weight, bias = torch.randn(2, len(counts), channels, device=fused.device)
    batches = torch.zeros(len(counts), dtype=torch.long, device=fused.device)
    running = (torch.zeros_like(bias), torch.ones_like(bias), batches)
    norm = Norm(
        weight.requires_grad_(), bias.requires_grad_(), running, 0.1, 1e-5, pools, rectifies
    )
    maps = noise(fused, counts, *sides, channels).requires_grad_()
    counts_G = torch.tensor(counts, dtype=torch.int32, device=fused.device)
    result = norm(maps, counts_G, training=True)
    result.backward(gradient := noise(fused, counts, *result.shape[2:]))
    evaluated = norm(maps, counts_G, training=False)

    assert batches.tolist() == [1] * len(counts)
    for group, count in enumerate(counts):
        stock = nn.BatchNorm2d(channels).double()
        stock.weight.data, stock.bias.data = (
            weight[group].cpu().double(),
            bias[group].cpu().double(),
        )
        followers = [nn.MaxPool2d(2, ceil_mode=True)] * pools + [nn.ReLU()] * rectifies
        layers, own = nn.Sequential(stock, *followers), plain(maps[group, :count]).requires_grad_()
        exact = layers(own)
        exact.backward(plain(gradient[group, :count]))
        assert_near(plain(result[group, :count]), exact, fused)
        assert_near(plain(maps.grad[group, :count]), own.grad, fused)
        assert_near(weight.grad[group], stock.weight.grad, fused)
        assert_near(bias.grad[group], stock.bias.grad, fused)
        assert_near(running[0][group], stock.running_mean, fused)
        assert_near(running[1][group], stock.running_var, fused)
        assert_near(plain(evaluated[group, :count]), layers.eval()(own), fused)
