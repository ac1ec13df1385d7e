"""Where and how a step runs. On a GPU: bf16, a stream for each branch, and one CUDA graph."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TypeVar
from weakref import WeakSet

import torch
from torch import Tensor, nn

from mnnstudy.isolation import is_own_process
from mnnstudy.models.layers import Convolution
from mnnstudy.store.records import cpu_name
from mnnstudy.training.heap import keep_freed_memory

Step = Callable[[], None]
M = TypeVar("M", bound=nn.Module)


class Engine:
    """Runs each step as it is written. This is the CPU's engine."""

    static_shapes = False  # whether a step must keep its shapes and read nothing back
    evaluation_values = 2**18  # pixel values in a batch under evaluation
    evaluation_multiple = 1  # a branch under evaluation gets a multiple of this many samples

    def __init__(self, precision: str = "fp32", device: str = "cpu") -> None:
        self.precision = precision
        self.device = torch.device(device)

    @property
    def hardware(self) -> str:
        return cpu_name(torch.get_num_threads())

    def place(self, network: M) -> M:
        for module in network.modules():
            if isinstance(module, Convolution):
                module.skips_padding = (self.device.type, self.precision) == ("cpu", "fp32")
        return network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def autocast(self) -> AbstractContextManager[object]:
        # Casts cached from one step would go stale in a captured graph.
        enabled = self.precision == "bf16"
        return torch.autocast(self.device.type, torch.bfloat16, enabled, cache_enabled=False)

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """For dropout, which draws from the device's own generator. The caller's stream is kept."""
        on_gpu = self.device.type == "cuda"
        with torch.random.fork_rng(devices=[self.device] * on_gpu):
            (torch.cuda.manual_seed if on_gpu else torch.default_generator.manual_seed)(seed)
            yield

    def fan_out(self, modules: Iterable[nn.Module], inputs: Sequence[Tensor]) -> list[Tensor]:
        """Each module's output for its own input."""
        with self.autocast():
            return [module(maps) for module, maps in zip(modules, inputs, strict=True)]

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def repeatable(self, step: Step) -> Step:
        """The step, made ready to be called many times."""
        return step


class CudaEngine(Engine):
    static_shapes = True
    evaluation_values = 2**22
    evaluation_multiple = 128  # cuDNN tunes itself for every new shape

    def __init__(self, precision: str) -> None:
        super().__init__(precision, "cuda")
        torch.backends.cudnn.benchmark = True
        self._forked: list[torch.cuda.Stream] = []
        self._graphs: WeakSet[torch.cuda.CUDAGraph] = WeakSet()

    @property
    def hardware(self) -> str:
        return torch.cuda.get_device_name(self.device)

    def fan_out(self, modules: Iterable[nn.Module], inputs: Sequence[Tensor]) -> list[Tensor]:
        """One branch's kernels are too small to fill the GPU, so the branches run side by side."""
        if not torch.is_grad_enabled():  # evaluation's batches fill it
            return super().fan_out(modules, inputs)
        main = torch.cuda.current_stream()
        self._forked = [_stream(1 + k % _BRANCH_STREAMS) for k in range(len(inputs))]
        outputs = []
        for module, maps, stream in zip(modules, inputs, self._forked, strict=True):
            stream.wait_stream(main)
            maps.record_stream(stream)
            with torch.cuda.stream(stream), self.autocast():
                outputs.append(module(maps))
            outputs[-1].record_stream(main)
        self._join()
        return outputs

    def backward(self, loss: Tensor) -> None:
        loss.backward()
        self._join()  # each branch's gradients were computed on its stream
        self._forked = []

    def repeatable(self, step: Step) -> Step:
        return _GraphedStep(step, self._graphs)

    def _join(self) -> None:
        for stream in self._forked:
            torch.cuda.current_stream().wait_stream(stream)


_BRANCH_STREAMS = 24  # PyTorch's pool has 32 streams, and hands them out again after that


@cache
def _stream(number: int) -> torch.cuda.Stream:
    """Stream 0 runs the step and the others its branches. Each holds a cuBLAS workspace."""
    return torch.cuda.Stream()


class _GraphedStep:
    """Calls the step a few times, so that cuDNN has chosen its kernels, then replays it as a graph.

    Every call trains on its batch: capture itself runs nothing, and is followed by a replay.
    A step leaves nothing in its working memory, so it shares that with the other `graphs`.
    """

    WARM_UP = 3

    def __init__(self, step: Step, graphs: WeakSet[torch.cuda.CUDAGraph]) -> None:
        self._step, self._graphs = step, graphs
        self._calls = 0
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self) -> None:
        self._calls += 1
        if self._calls <= self.WARM_UP:
            _stream(0).wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(_stream(0)):
                self._step()
            torch.cuda.current_stream().wait_stream(_stream(0))
            return
        if self._calls == self.WARM_UP + 1:
            other = next(iter(self._graphs), None)
            with torch.cuda.graph(self._graph, other.pool() if other else None, _stream(0)):
                self._step()
            self._graphs.add(self._graph)
        self._graph.replay()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def engine_for(gpu: bool, precision: str) -> Engine:
    if gpu:
        return CudaEngine(precision)
    if is_own_process():
        keep_freed_memory()
    return Engine(precision)
