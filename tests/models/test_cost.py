from dataclasses import replace

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from mnnstudy.models.cost import network_cost
from mnnstudy.models.network import FlatNetwork
from mnnstudy.spec.backbones import BACKBONES
from mnnstudy.spec.datasets import NAMED_DATASETS

CIFAR = NAMED_DATASETS["cifar100"]


def test_the_papers_figures():
    assert round(network_cost("vgg16", CIFAR).multiply_adds / 1e6) == 313
    assert round(network_cost("vgg16", CIFAR, branches=10).multiply_adds / 1e9, 2) == 2.48
    assert round(network_cost("vgg16", CIFAR, branches=10).parameters / 1e6) == 160
    assert (
        round(network_cost("resnet18", NAMED_DATASETS["fashion-mnist"]).parameters / 1e6, 2)
        == 11.17
    )


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("shape", [(32, 32, 3), (8, 8, 1), (28, 45, 1), (128, 1, 9)])
def test_the_arithmetic_is_that_of_the_real_network(backbone, shape):
    network = FlatNetwork(backbone, replace(CIFAR, shape=shape)).eval()
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        network.root(network.trunk(torch.zeros(1, shape[2], *shape[:2])))
    cost = network_cost(backbone, replace(CIFAR, shape=shape))
    assert cost.multiply_adds == counter.get_total_flops() / 2
    assert cost.parameters == sum(parameter.numel() for parameter in network.parameters())
