"""A CUDA device for a CPU build of torch. It shows code that mixes devices or waits for one, and nothing of speed.

All arithmetic stays on the CPU. A tensor counts as on the device when its storage is in `Device.memory`.
"""

import weakref
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
_WAITING = ("_local_scalar_dense", "nonzero", "equal", "masked_select", "_unique2")
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")  # their indices may stay on the host


class Device:
    def __init__(self):
        self.memory, self.waits = weakref.WeakSet(), []

    def holds(self, value):
        with torch._C.DisableTorchFunction():
            return isinstance(value, Tensor) and not value.is_meta and value.untyped_storage() in self.memory

    def place(self, value, here=True):
        with torch._C.DisableTorchFunction():
            if isinstance(value, Tensor) and not value.is_meta:
                (self.memory.add if here else self.memory.discard)(value.untyped_storage())
        return value

    def transfer(self, tensor, here, blocking=True):
        if tensor.is_meta or self.holds(tensor) == here:
            return tensor
        if blocking:
            self.waits.append("copy to the device" if here else "copy to the host")
        return _Transfer.apply(tensor, self, here)


class _Transfer(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, device, here):
        context.back = device, not here
        return device.place(tensor.clone(), here)

    @staticmethod
    def backward(context, gradient):
        device, here = context.back
        return device.place(gradient.clone(), here), None, None


class _Calls(TorchFunctionMode):
    """Answers what Python code asks of a device."""

    def __init__(self, device):
        super().__init__()
        self.device = device

    def __torch_function__(self, function, types, args=(), kwargs=None):
        device, kwargs, first = self.device, kwargs or {}, args[0] if args else None
        attribute = getattr(getattr(function, "__self__", None), "__name__", None)
        if attribute in ("device", "is_cuda", "is_cpu") and device.holds(first):
            return {"device": CUDA, "is_cuda": True, "is_cpu": False}[attribute]
        if function in (Tensor.numpy, Tensor.__array__) and device.holds(first):
            raise TypeError("a tensor on the device cannot become a numpy array")
        if function is Tensor.tolist and device.holds(first):
            device.waits.append("tolist")
        if function is Tensor.cpu:
            return device.transfer(first, False)
        if function is Tensor.to:
            target, dtype, later, _ = torch._C._nn._parse_to(*args[1:], **{k: kwargs[k] for k in kwargs if k != "copy"})
            if len(args) > 1 and device.holds(args[1]):
                target = CUDA
            if target is not None and target.type != "meta":
                return device.transfer(first.to(dtype or first.dtype), target.type == "cuda", not later)
        elif function in (Tensor.__deepcopy__, Tensor.new_tensor, torch._C._nn.pad_sequence):  # made in C++
            here = device.holds(tree_leaves(first)[0])
            device.waits += ["copy to the device"] * (here and function is Tensor.new_tensor)
            return device.place(function(*args, **kwargs), here)
        elif function not in (torch.device, torch._C._nn._parse_to) and "cuda" in str(kwargs.get("device")):
            device.waits += ["copy to the device"] * (function in (torch.tensor, torch.as_tensor))
            made = function(*args, **kwargs | {"device": "cpu"})
            return device.place(made.clone() if function is torch.as_tensor else made)
        return function(*args, **kwargs)


class _Kernels(TorchDispatchMode):
    """Keeps results on the device, and refuses what CUDA would."""

    def __init__(self, device):
        super().__init__()
        self.device = device

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        device, name = self.device, kernel.__name__.split(".")[0]
        with torch._C.DisableTorchFunction():
            given = [value for value in tree_leaves((args, kwargs)) if isinstance(value, Tensor)]
            result = kernel(*args, **kwargs or {})
            if name == "copy_" or not any(map(device.holds, given)):
                return result
            operands = [args[0], *args[2:3]] if name in _INDEXING else given
            strays = [x for x in operands if isinstance(x, Tensor) and x.ndim and x.numel() and not device.holds(x)]
            if strays and torch._C._current_graph_task_id() == -1:  # autograd makes zeros of its own, out of sight
                raise RuntimeError(f"{name} was given tensors on both the host and the device")
            device.waits += [name] * (name in _WAITING)
            for value in tree_leaves(result):
                if not any(value is tensor for tensor in given):
                    device.place(value)
            return result


@contextmanager
def pretend_cuda():
    """Inside, torch and accelerate find one GPU with bf16. Pinned memory must be off."""
    device, autocast = Device(), torch.autocast.__init__
    answers = {
        **{"is_available": True, "device_count": 1, "current_device": 0, "is_bf16_supported": True},
        **{"get_device_name": "Pretend GPU", "get_device_capability": (8, 0), "is_current_stream_capturing": False},
        **dict.fromkeys(("set_device", "empty_cache", "synchronize")),
    }
    cuda = {name: mock.Mock(return_value=answer) for name, answer in answers.items()}
    contexts = [
        mock.patch.multiple(torch.cuda, **cuda),
        mock.patch.multiple(torch.cuda.random, get_rng_state=torch.get_rng_state, set_rng_state=mock.Mock()),
        mock.patch.object(
            torch.autocast, "__init__", lambda self, device_type, *a, **k: autocast(self, "cpu", *a, **k)
        ),
        mock.patch("accelerate.state.check_cuda_p2p_ib_support", return_value=True),
        mock.patch("accelerate.state.get_torch_accelerator_backend", return_value=("cuda", 1), create=True),
        mock.patch("accelerate.state.PartialState.default_device", CUDA),
        _Calls(device),
        _Kernels(device),
    ]
    with ExitStack() as stack:
        for context in contexts:
            stack.enter_context(context)
        _forget_devices()
        stack.callback(_forget_devices)
        yield device


def _forget_devices():
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state(reset_partial_state=True)
