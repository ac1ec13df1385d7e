"""`torch.cuda`, as far as mnnstudy uses it, on the pretend GPU."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch

from tests.pretend_gpu import graphs
from tests.pretend_gpu.driver import Libcuda, card
from tests.pretend_gpu.memory import Memory


def _is_available():
    has_driver = card().build and int(float(card().build)) <= card().driver // 1000
    return bool(has_driver) and Libcuda().cuInit(0) == 0


@contextmanager
def pretend_cuda():
    autocast, fork_rng = torch.autocast, torch.random.fork_rng
    replacements = {
        "torch.version.cuda": card().build,
        "torch.cuda.is_available": _is_available,
        "torch.accelerator.current_accelerator": lambda check_available=False: None,
        "torch.cuda.get_arch_list": lambda: card().kernels.split(),
        "torch.cuda.get_device_name": lambda device=None: card().name,
        "torch.cuda.get_device_capability": lambda device=None: tuple(card().capability),
        "torch.cuda.mem_get_info": lambda device=None: (card().memory, card().memory),
        "torch.cuda.synchronize": lambda device=None: None,
        "torch.cuda._lazy_init": lambda: None,
        "torch.cuda.is_current_stream_capturing": lambda: Memory.is_capturing,
        "torch.cuda.Stream": graphs.Stream,
        "torch.cuda.current_stream": lambda: graphs.Stream.current,
        "torch.cuda.stream": graphs.on_stream,
        "torch.Tensor.record_stream": lambda tensor, stream: None,
        "torch.cuda.CUDAGraph": graphs.Graph,
        "torch.cuda.graph": graphs.capture,
        # The CPU's generator and its autocast stand in for the GPU's.
        "torch.cuda.manual_seed": torch.default_generator.manual_seed,
        "torch.random.fork_rng": lambda devices: fork_rng(devices=[]),
        "torch.autocast": lambda device, *args, **kwargs: autocast("cpu", *args, **kwargs),
        "torch.compile": lambda function, **options: function,
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(patch(name, replacement))
        graphs.Graph.counts.clear()
        with Memory():
            yield
