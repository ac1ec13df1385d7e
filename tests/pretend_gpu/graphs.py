"""The pretend GPU's streams and graphs."""

import os
from collections import Counter
from contextlib import contextmanager
from weakref import WeakSet

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from tests.pretend_gpu.driver import card
from tests.pretend_gpu.memory import Memory, tensors_in


class Stream:
    """It runs nothing. It counts the work that it was given, and how much it has waited for."""

    current = None
    captured = frozenset()  # the streams that are part of the capture under way

    def __init__(self):
        self.known = Counter()

    def wait_stream(self, other):
        if self in Stream.captured and other not in Stream.captured:
            raise RuntimeError("dependency created on uncaptured work in another stream")
        if other in Stream.captured and self not in Stream.captured:
            Stream.captured |= {self}
            self.known[self] += 1
        self.known |= other.known

    def has_waited_for(self, other):
        return self.known[other] == other.known[other]


Stream.current = Stream.default = Stream()


@contextmanager
def on_stream(stream):
    before, Stream.current = Stream.current, stream
    stream.known[stream] += 1
    try:
        yield
    finally:
        Stream.current = before


class Graph:
    alive = WeakSet()  # those that have been captured and not reset
    counts = Counter()  # of captures and replays

    def __init__(self):
        self.operations, self.has_workspace = [], True

    def pool(self):
        assert self in Graph.alive
        return (0, 1)

    def replay(self):
        if self not in Graph.alive:
            raise RuntimeError("called CUDAGraph::replay without a preceding successful capture")
        if not self.has_workspace:
            raise RuntimeError("an illegal memory access was encountered")
        Graph.counts["replays"] += 1
        self.replays += 1
        if card().fault == "stale" and self.replays > 1:
            return
        with torch._C.DisableTorchFunction(), torch.no_grad():
            for operation, args, kwargs, outputs in self.operations:
                for old, new in zip(outputs, tensors_in(operation(*args, **kwargs)), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)

    def reset(self):
        """As in pytorch#193402, it takes the cuBLAS workspaces of the other graphs with it."""
        if self.operations:
            Graph.alive.discard(self)
            for other in Graph.alive:
                other.has_workspace = False
        self.operations = []

    __del__ = reset


class _Recorder(TorchDispatchMode):
    """Python needs real results to go on with, so each operation runs, and is undone at the end."""

    def __init__(self, graph):
        super().__init__()
        self.graph, self.before, self.random = graph, {}, torch.get_rng_state()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        for storage in (tensor.untyped_storage() for tensor in tensors_in((args, kwargs))):
            if storage.data_ptr() not in self.before:
                self.before[storage.data_ptr()] = (storage, _bytes_of(storage).clone())
        result = operation(*args, **kwargs)
        for storage in (tensor.untyped_storage() for tensor in tensors_in(result)):
            self.before.setdefault(storage.data_ptr(), (storage, None))
        if not (operation.is_view or torch.Tag.inplace_view in operation.tags):
            # Aliases, since autograd would copy a gradient that something else refers to.
            call = (args, kwargs, tensors_in(result))
            self.graph.operations.append((operation, *tree_map_only(torch.Tensor, _alias, call)))
        return result

    def undo(self):
        with torch._C.DisableTorchFunction():
            torch.set_rng_state(self.random)
            for storage, content in self.before.values():
                if content is not None:
                    _bytes_of(storage).copy_(content)


def _alias(tensor):
    return tensor.detach()


def _bytes_of(storage):
    return torch.empty(0, dtype=torch.uint8).set_(storage)


@contextmanager
def capture(graph, pool, stream):
    """Like `torch.cuda.graph`, it stays on the capture's stream if ending the capture fails."""
    if card().fault == "crash":
        os._exit(139)
    before, Stream.current, Stream.captured = Stream.current, stream, {stream}
    recorder, Memory.is_capturing = _Recorder(graph), True
    try:
        with recorder:
            yield
    finally:
        forked, Stream.captured, Memory.is_capturing = Stream.captured, frozenset(), False
        recorder.undo()
        if not all(map(stream.has_waited_for, forked)):
            raise RuntimeError("CUDA error: capturing stream has unjoined work")
        if card().fault == "uncapturable":
            raise RuntimeError("CUDA error: the capture was invalidated")
        Stream.current = before
    if card().fault == "memory":
        raise torch.OutOfMemoryError("CUDA out of memory")
    Graph.counts["captures"] += 1
    Graph.alive.add(graph)
    graph.replays = 0
