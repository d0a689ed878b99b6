"""A GPU in name only: its tensors are the CPU's, tagged, and mixing the two fails as with CUDA.

It finds a tensor that was left on the wrong device. It tells nothing of kernels, memory or speed.

    with pretended_gpu() as gpu:
        leap_core.tune(..., device="cuda")
    assert gpu.operations
"""

from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

GPU = torch.device("cuda", 0)
_MAY_MIX = {"copy_", "to", "type_as", "view_as", "expand_as", "_has_compatible_shallow_copy_type"}


class DeviceMismatch(BaseException):
    """No Exception, so that no handler of ours or a library's can swallow it."""


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_gpu = torch.device(device).type == "cuda"


class _Tagging(TorchFunctionMode):
    operations = 0  # whose result was on the GPU

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name in ("__get__", "__set__"):
            return _attribute(function, *args)
        inputs = list(_tensors([args, list(kwargs.values())]))
        on_gpu = any(map(_is_tagged, inputs[:1] if name in _MAY_MIX else inputs))
        if on_gpu:
            _check(name, args, inputs)
        wanted, args = _take_device(name, args, kwargs)
        on_gpu = on_gpu if wanted is None else wanted
        generator = kwargs.get("generator")
        if generator is not None and getattr(generator, "on_gpu", False) != on_gpu:
            raise DeviceMismatch(f"{name} got a generator of another device")
        result = function(*args, **kwargs)
        if wanted is not None and any(result is t and _is_tagged(t) != wanted for t in inputs):
            result = result.clone()
        if on_gpu:
            self.operations += 1
            _tag(result)
        return result


@contextmanager
def pretended_gpu():
    with pytest.MonkeyPatch.context() as patch, _Tagging() as mode:
        patch.setattr(torch, "Generator", _Generator)
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
        patch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
        yield mode


def _attribute(function, tensor, *value):
    name, on_gpu = function.__self__.__name__, _is_tagged(tensor)
    if name == "grad" and any(_is_tagged(each) != on_gpu for each in _tensors(value)):
        raise DeviceMismatch("a gradient is on another device than its tensor")
    if on_gpu and name in ("device", "is_cuda", "is_cpu"):
        return {"device": GPU, "is_cuda": True, "is_cpu": False}[name]
    result = function(tensor, *value)
    if on_gpu:
        _tag(result)  # autograd makes gradients out of this mode's sight
    return result


def _check(name, args, inputs):
    if name in ("numpy", "__array__"):
        raise DeviceMismatch("a tensor on the GPU was given to numpy")
    if name in ("__getitem__", "__setitem__") and _is_tagged(args[0]):
        inputs = _tensors(args[2:])  # its indices may be anywhere
    if name not in _MAY_MIX and any(each.dim() and not _is_tagged(each) for each in inputs):
        raise DeviceMismatch(f"{name} got tensors of both the GPU and the CPU")


def _take_device(name, args, kwargs):
    """Whether the call asks for the GPU (None if it names no device), and its CPU arguments."""
    if name == "cpu":
        return False, args
    if name in ("to", "type_as") and len(args) > 1:
        if isinstance(args[1], Tensor):
            return _is_tagged(args[1]), args
        if isinstance(args[1], str | torch.device) and torch.device(args[1]).type != "meta":
            return torch.device(args[1]).type == "cuda", (args[0], "cpu", *args[2:])
    if kwargs.get("device") is None or name == "_parse_to":
        return None, args
    if on_gpu := torch.device(kwargs["device"]).type == "cuda":
        kwargs["device"] = "cpu"
    return on_gpu, args


def _tensors(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _tag(result):
    """On the storage, so that views and reassigned `data` follow."""
    for tensor in _tensors(result):
        tensor.untyped_storage().on_gpu = True


def _is_tagged(tensor):
    return not tensor.is_sparse and hasattr(tensor.untyped_storage(), "on_gpu")
