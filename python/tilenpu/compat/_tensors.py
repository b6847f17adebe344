"""Tensors that report the device `npu` and keep their data in host memory.

They are real tensors of the device, so autograd, views and `isinstance` need no help. Every
operator of the device runs torch's CPU kernel on a CPU view of the same bytes.
"""

from functools import cache, partial
from types import ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from tilenpu._adapters.patches import patch
from tilenpu._adapters.torch.shared_memory import (
    CPU_KERNELS,
    device_storage,
    host_view,
    on_device,
    point_at,
    share,
)

DEVICE_TYPE = "npu"

_CPU = torch.device("cpu")

# Without a CPU kernel of their own, but they choose their implementation by the device.
_DEVICE_AWARE_OPS = ("copy_", "_to_copy", "convolution", "convolution_backward")

# The CPU's kernels round halves midway, or add up a long row in turn where a device has a tree.
# That is too coarse for a kernel's reference.
_COARSE_OPS = ("native_layer_norm_backward", "_log_softmax", "_log_softmax_backward_data")

_library = torch.library.Library("aten", "IMPL", "PrivateUse1")


def register_device(module: ModuleType) -> None:
    """Makes `npu` a device of torch, with every operator that the CPU has and this `torch.npu`."""
    _setup_privateuseone_for_python_backend(DEVICE_TYPE, module)
    registered = torch._C._dispatch_get_registrations_for_dispatch_key("CPU")
    names = [name.removeprefix("aten::") for name in registered if name.startswith("aten::")]
    for name in {*names, *_DEVICE_AWARE_OPS}:
        _library.impl(name, partial(_kernel, name))
    _redirect_constructors()
    patch("torch:Tensor.pin_memory", lambda tensor, device=None: tensor.clone())
    # A backward pass on a thread of its own would not see the caller's `tilenpu.device`.
    torch.autograd.set_multithreading_enabled(False)


def _redirect_constructors() -> None:
    """Python cannot give a device an allocator or a generator, so these use the CPU's."""
    new_storage, generator = torch.UntypedStorage.__new__, torch.Generator

    def allocate(cls: type, *args: Any, **kwargs: Any) -> torch.UntypedStorage:
        if torch.device(kwargs.get("device") or _CPU).type != DEVICE_TYPE:
            return new_storage(cls, *args, **kwargs)
        return device_storage(new_storage(cls, *args), torch.device(DEVICE_TYPE, 0))

    class HostGenerator(type):
        def __call__(cls, device: object = None) -> torch.Generator:
            return generator()

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, generator)

    patch("torch:UntypedStorage.__new__", allocate)
    patch("torch:Generator", HostGenerator("Generator", (), {"__module__": "torch"}))


def _kernel(name: str, /, *args: Any, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():  # modes are for the user's calls, not for ours
        return _run(name, args, kwargs)


def _run(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    op = operator_named(name)
    if op.is_view or name.startswith("set_."):  # these never look at the data
        return op.redispatch(CPU_KERNELS, *args, **kwargs)
    if name == "resize_":
        _reserve(args[0], torch.Size(args[1]).numel())
    views: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def to_host(value: Any) -> Any:
        if isinstance(value, torch.device) and value.type == DEVICE_TYPE:
            return _CPU
        if not isinstance(value, torch.Tensor) or value.is_cpu:
            return value
        view = host_view(value)
        views[id(view)] = (view, value)
        return view

    def to_device(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) in views:
            return views[id(value)][1]
        if any(value is given for given in (*args, *kwargs.values())):
            return value
        return on_device(value)

    host_args, host_kwargs = tree_map(to_host, (args, kwargs))
    if any(isinstance(args[i], int | float) for i in _tensor_positions(name) if i < len(args)):
        op = op.overloadpacket  # torch unwrapped a scalar for us, so another overload may suit
    if name in _COARSE_OPS:
        op = partial(_in_wider_type, op)
    result = op(*host_args, **host_kwargs)
    for view, tensor in views.values():
        if (view.shape, view.stride()) != (tensor.shape, tensor.stride()):  # an `out=` was resized
            share(tensor, view)
    if kwargs.get("device") is not None and kwargs["device"].type != DEVICE_TYPE:
        return result
    return tree_map(to_device, result)


def _in_wider_type(op: Any, first: torch.Tensor, *others: Any) -> Any:
    wide = torch.float32 if first.itemsize < 4 else torch.float64
    args = tree_map_only(torch.Tensor, lambda tensor: tensor.to(wide), (first, *others))
    result = op(*tree_map_only(torch.dtype, lambda dtype: wide, args))
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(first.dtype), result)


@cache
def operator_named(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


@cache
def _tensor_positions(name: str) -> list[int]:
    parameters = enumerate(operator_named(name)._schema.arguments)
    return [i for i, parameter in parameters if isinstance(parameter.type, torch.TensorType)]


def _reserve(tensor: torch.Tensor, elements: int) -> None:
    """Moves the tensor to a larger storage, if it needs one to hold this many elements."""
    view = host_view(tensor)
    size = (tensor.storage_offset() + elements) * tensor.element_size()
    if size > view.untyped_storage().nbytes():
        share(tensor, point_at(view, view.untyped_storage().clone().resize_(size), tensor))
