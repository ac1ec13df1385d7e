"""The pretend GPU's memory: CPU storages with a flag, and CUDA's rules for mixing the two."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)

_ACROSS_DEVICES = {"copy_", "to", "__set__", "_has_compatible_shallow_copy_type"}
_SYNCHRONISING = {"cpu", "item", "tolist", "nonzero", "equal", "tensor", "new_tensor", "__bool__"}


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def is_on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "is_on_gpu")


class Memory(TorchFunctionMode):
    is_capturing = False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        given = tensors_in((args, kwargs))
        gives_gpu = any(map(is_on_gpu, given))
        if name == "__get__" and gives_gpu:
            answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(function.__self__, "__name__", "")) in answers:
                return answers[attribute]
        _check(name, given)
        if name in ("to", "cpu", "cuda"):
            return _moved(name, args, kwargs)
        if name in ("copy_", "__setitem__", "__set__"):
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            gives_gpu, kwargs["device"] = _is_gpu(kwargs["device"]), "cpu"
        return _placed(function(*args, **kwargs), gives_gpu)


def _check(name, given):
    on_gpu = [tensor for tensor in given if is_on_gpu(tensor)]
    on_host = [tensor for tensor in given if tensor.ndim and not is_on_gpu(tensor)]
    if name in ("__getitem__", "__setitem__"):  # an index, or a value to copy, may be on the host
        is_mixed = name == "__getitem__" and on_gpu and not is_on_gpu(given[0])
    else:
        is_mixed = on_gpu and on_host and name not in _ACROSS_DEVICES
    if is_mixed:
        raise RuntimeError(f"{name}: expected all tensors to be on the same device")
    if on_gpu and name in ("numpy", "__array__"):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")
    if Memory.is_capturing and (on_host or name in _SYNCHRONISING):
        raise RuntimeError(f"{name}: operation not permitted when stream is capturing")


def _is_gpu(place):
    return is_on_gpu(place) if torch.is_tensor(place) else torch.device(place).type == "cuda"


def _moved(name, args, kwargs):
    tensor, *rest = args
    place = kwargs.pop("device", None) if name == "to" else name
    if rest and isinstance(rest[0], str | torch.device | torch.Tensor):
        place = rest[0]
        rest[0] = place if torch.is_tensor(place) else "cpu"
    to_gpu = is_on_gpu(tensor) if place is None else _is_gpu(place)
    source = tensor if to_gpu == is_on_gpu(tensor) else tensor.clone()
    return _placed(source.to(*rest, **kwargs) if rest or kwargs else source, to_gpu)


def _placed(result, on_gpu):
    for tensor in tensors_in(result) if on_gpu else ():
        tensor.untyped_storage().is_on_gpu = True
    return result
