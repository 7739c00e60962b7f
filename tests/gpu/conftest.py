"""The `gpu` fixture: a real GPU where there is one, and everywhere a pretend one that keeps CUDA's rules.

The pretend GPU computes on the CPU and marks the memory that would be on "cuda:0". It refuses to mix that
with other memory, to give it to NumPy, and to fill it from a CPU generator. It cannot show CUDA's rounding,
missing kernels, memory or speed, and it sees neither other threads nor the inside of a backward pass.
"""

import pytest
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.overrides import TorchFunctionMode

CUDA = torch.device("cuda", 0)
MAY_MIX = {"__set__", "_has_compatible_shallow_copy_type", "copy_", "expand_as", "view_as", "reshape_as"}
INDEXING = {"__getitem__", "__setitem__"}


def tensors(value):
    if isinstance(value, Tensor):
        return [value]
    return [tensor for item in value for tensor in tensors(item)] if isinstance(value, list | tuple) else []


def on_gpu(tensor):
    """The mark is on the storage, so that views and parameters share it."""
    return hasattr(tensor.untyped_storage(), "on_gpu")


def marked(result):
    for tensor in tensors(result):
        tensor.untyped_storage().on_gpu = True
    return result


def is_cuda(device):
    return torch.device(device).type == "cuda"


def moved(tensor, to_gpu):
    if on_gpu(tensor) == to_gpu:
        return tensor
    return marked(tensor.clone()) if to_gpu else tensor.clone()


def to(tensor, *args, copy=False, **kwargs):
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    to_gpu = on_gpu(tensor) if device is None else is_cuda(device)
    if args and isinstance(args[0], Tensor):
        to_gpu = on_gpu(args[0])
    layout = kwargs.get("memory_format", torch.preserve_format)
    converted = tensor.to(dtype=dtype, copy=copy, memory_format=layout)
    return moved(marked(converted) if on_gpu(tensor) else converted, to_gpu)


def numpy(tensor, *, force=False):
    if on_gpu(tensor) and not force:
        raise TypeError("can't convert a cuda:0 tensor to NumPy")
    return (tensor.clone() if on_gpu(tensor) else tensor).numpy(force=force)


STAND_INS = {
    Tensor.device.__get__: lambda tensor: CUDA if on_gpu(tensor) else tensor.device,
    Tensor.is_cuda.__get__: on_gpu,
    Tensor.is_cpu.__get__: lambda tensor: not on_gpu(tensor),
    Tensor.to: to,
    Tensor.cpu: lambda tensor: moved(tensor, False),
    Tensor.cuda: lambda tensor: moved(tensor, True),
    Tensor.numpy: numpy,
    Tensor.__array__: lambda tensor, dtype=None: numpy(tensor).__array__(dtype),
}


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.home = CUDA if is_cuda(device) else torch.device(device)

    device = property(lambda self: self.home)


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        if func in STAND_INS:
            return STAND_INS[func](*args, **kwargs)
        if name in MAY_MIX or name == "_parse_to":
            return func(*args, **kwargs)

        inputs = tensors([args, *kwargs.values()])
        uses_gpu = any(map(on_gpu, inputs))
        # Indices and single numbers may stay on the CPU.
        operands = tensors([args[0], args[2:]]) if name in INDEXING else inputs
        if uses_gpu and any(not on_gpu(tensor) and tensor.ndim for tensor in operands):
            raise RuntimeError(f"{name} found tensors on two devices, cuda:0 and cpu")

        named = kwargs.get("device")
        to_gpu = uses_gpu if named is None else is_cuda(named)
        if (generator := kwargs.get("generator")) and is_cuda(generator.device) != to_gpu:
            raise RuntimeError(f"{name} was given a generator on {generator.device}, which is not its device")
        if named is None:
            return marked(func(*args, **kwargs)) if to_gpu else func(*args, **kwargs)
        result = func(*args, **kwargs | {"device": "cpu"})
        return moved(result, to_gpu)


@pytest.fixture
def pretend_gpu(monkeypatch):
    """Its name. It must be asked for by name: the default device stays the CPU."""
    monkeypatch.setattr(torch, "Generator", Generator)
    monkeypatch.setattr(torch.backends.cudnn, "is_acceptable", lambda tensor: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_arch_list", list)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device: None)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device: None)
    with threadpool_limits(1, "blas"), PretendGpu():  # with one thread allowed, no work leaves this one
        yield "cuda"


@pytest.fixture(params=["pretend", "real"])
def gpu(request):
    """The name of each kind of GPU in turn."""
    if request.param == "pretend":
        return request.getfixturevalue("pretend_gpu")
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    return "cuda"
