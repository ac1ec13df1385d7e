"""The GPU's engines: plain eager steps, and a stream for each branch within one CUDA graph."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

import torch
from torch import Tensor, nn

from mnnstudy.spec.costs import GPU_EVALUATION_VALUES
from mnnstudy.training.engine import Engine, Step

WARM_UP_STEPS = 3  # before a capture, so that cuDNN has chosen its kernels
_BRANCH_STREAMS = 24  # PyTorch's pool has 32 streams, and hands them out again after that


class CaptureError(RuntimeError):
    """A step that ran eagerly could not be captured. The process is then unusable for CUDA."""


class EagerCudaEngine(Engine):
    device = torch.device("cuda")
    evaluation_values = GPU_EVALUATION_VALUES
    evaluation_multiple = 128  # cuDNN plans anew for every new shape

    def __init__(self, precision: str) -> None:
        super().__init__(precision)
        # Channels-last pays on tensor cores, which fp32 gets only from Ampere on.
        if torch.cuda.get_device_capability(self.device) < (8, 0):
            self.memory_format = torch.contiguous_format

    @property
    def hardware(self) -> str:
        return torch.cuda.get_device_name(self.device)

    @contextmanager
    def training(self, static_shapes: bool) -> Iterator[None]:
        """cuDNN times its kernels for each shape, which pays only for one that comes again."""
        before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, static_shapes
        try:
            yield
        finally:
            torch.backends.cudnn.benchmark = before
            self.release_steps()


class CudaEngine(EagerCudaEngine):
    def __init__(self, precision: str) -> None:
        super().__init__(precision)
        self._forked: list[torch.cuda.Stream] = []
        self._graphs: list[torch.cuda.CUDAGraph] = []

    def fan_out(self, modules: Iterable[nn.Module], inputs: Sequence[Tensor]) -> list[Tensor]:
        """One branch's kernels are too small to fill the GPU, so the branches run side by side."""
        if not torch.is_grad_enabled():  # evaluation's batches fill it
            return super().fan_out(modules, inputs)
        main, outputs = torch.cuda.current_stream(), []
        self._forked = []
        with _joining(self._forked):
            for k, (module, maps) in enumerate(zip(modules, inputs, strict=True)):
                self._forked.append(stream := _stream(1 + k % _BRANCH_STREAMS))
                stream.wait_stream(main)
                maps.record_stream(stream)
                with torch.cuda.stream(stream), self.autocast():
                    outputs.append(module(maps))
                outputs[-1].record_stream(main)
        return outputs

    def backward(self, loss: Tensor) -> None:
        forked, self._forked = self._forked, []
        with _joining(forked):  # each branch's gradients are computed on its stream
            loss.backward()

    def repeatable(self, step: Step) -> Step:
        """Every call trains on its batch: capture itself runs nothing, and a replay follows."""
        calls, graph = 0, None

        def call() -> None:
            nonlocal calls, graph
            if (calls := calls + 1) <= WARM_UP_STEPS:
                _stream(0).wait_stream(torch.cuda.current_stream())
                with _joining([_stream(0)]), torch.cuda.stream(_stream(0)):
                    step()
            else:
                graph = graph or self._capture(step)
                graph.replay()

        return call

    def release_steps(self) -> None:
        """All at once, and not when each is collected.

        Destroying a graph frees the cuBLAS workspaces that others on its stream still use
        (pytorch#193402), and a traceback can keep one alive until after the next capture.
        """
        while self._graphs:
            self._graphs.pop().reset()
        self._forked = []

    def _capture(self, step: Step) -> torch.cuda.CUDAGraph:
        # A step leaves nothing in its working memory, so the graphs share that.
        pool = self._graphs[0].pool() if self._graphs else None
        self._graphs.append(graph := torch.cuda.CUDAGraph())
        first: BaseException | None = None  # ending a broken capture raises an error of its own
        try:
            # `torch.cuda.graph` does not go back to the earlier stream after such an error.
            with torch.cuda.stream(_stream(0)), torch.cuda.graph(graph, pool, _stream(0)):
                try:
                    step()
                except BaseException as error:
                    first = error
        except RuntimeError as error:
            first = first or error
        if isinstance(first, RuntimeError) and not isinstance(first, torch.OutOfMemoryError):
            cause = str(first).partition("\n")[0].rstrip(".")
            raise CaptureError(f"{cause}. MNNSTUDY_GPU=eager captures no graph") from first
        if first:
            raise first
        return graph


@cache
def _stream(number: int) -> torch.cuda.Stream:
    """Stream 0 runs the step and the others its branches. Each holds a cuBLAS workspace."""
    return torch.cuda.Stream()


@contextmanager
def _joining(streams: Sequence[torch.cuda.Stream]) -> Iterator[None]:
    """The current stream waits for these, however the block ends."""

    def join() -> None:
        for stream in streams:
            torch.cuda.current_stream().wait_stream(stream)

    try:
        yield
    except BaseException:
        with suppress(RuntimeError):  # in a broken capture this fails too, and would hide the cause
            join()
        raise
    join()
