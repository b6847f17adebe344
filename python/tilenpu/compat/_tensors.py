"""Tensors that report the device `npu` and keep their data in host memory.

They are real tensors of the device, so autograd, views and `isinstance` need no help. Every
operator of the device runs on a CPU view of the same bytes, by default with torch's CPU kernel.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from types import ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from tilenpu._adapters.patches import patch
from tilenpu._adapters.torch.shared_memory import (
    CPU_KERNELS,
    device_storage,
    host_view,
    mark_unwritten,
    mark_written,
    on_device,
    point_at,
    resize,
    share,
)
from tilenpu.compat import _batch_norm, _eager, _generators, _numbering
from tilenpu.compat._compilation import untraced

DEVICE_TYPE = "npu"

_CPU = torch.device("cpu")

# Without a CPU kernel of their own, but they choose their implementation by the device.
_DEVICE_AWARE_OPS = ("copy_", "_to_copy", "convolution", "convolution_backward")

# The CPU's kernels round halves midway, or add up a long row in turn where a device has a tree.
# That is too coarse for a kernel's reference.
_COARSE_OPS: tuple[str, ...] = (
    "native_layer_norm_backward",
    "_log_softmax",
    "_log_softmax_backward_data",
)
_COARSE_OPS += ("nll_loss_forward", "embedding_dense_backward")

# Few CPUs can multiply matrices of halves, and torch then takes up to 60 times as long as for f32.
_PRODUCTS = {"mm", "bmm", "addmm", "addmm_", "baddbmm", "baddbmm_"}
_PRODUCTS |= {f"{name}.out" for name in _PRODUCTS} | {"convolution", "convolution_backward"}

_ALLOCATIONS = ("empty.memory_format", "empty_strided")

_library = torch.library.Library("aten", "IMPL", "PrivateUse1")
_autograd_library = torch.library.Library("aten", "IMPL", "AutogradPrivateUse1")
_host_library = torch.library.Library("aten", "IMPL", "CPU")


def register_device(module: ModuleType) -> None:
    """Makes `npu` a device of torch, with every operator that the CPU has and this `torch.npu`."""
    _setup_privateuseone_for_python_backend(DEVICE_TYPE, module)
    registered = torch._C._dispatch_get_registrations_for_dispatch_key("CPU")
    names = [name.removeprefix("aten::") for name in registered if name.startswith("aten::")]
    for name in {*names, *_DEVICE_AWARE_OPS}:
        _library.impl(name, partial(_kernel, name))
    _library.impl("record_stream", lambda tensor, stream: None)
    for library in (_library, _autograd_library):
        library.impl("_has_compatible_shallow_copy_type", _may_exchange_data)
    _redirect_constructors()
    _imitate_pinning()
    _batch_norm.install(_library)
    _generators.install()
    # A backward pass on a thread of its own would not see the caller's `tilenpu.device`.
    torch.autograd.set_multithreading_enabled(False)


@untraced
def _may_exchange_data(*tensors: torch.Tensor) -> bool:
    """Allows `x.data = x.npu()`, which is how FSDP and `Module.to` move a parameter."""
    first, second = map(torch._C._dispatch_keys, tensors)
    return first == second or all(
        each.device.type in ("cpu", DEVICE_TYPE)
        and each.layout == torch.strided
        and not (each.is_quantized or each.is_nested)
        for each in tensors
    )


def _redirect_constructors() -> None:
    """Python cannot give a device an allocator, so this uses the CPU's."""
    new_storage, resize_storage = torch.UntypedStorage.__new__, torch.UntypedStorage.resize_

    def allocate(cls: type, *args: Any, **kwargs: Any) -> torch.UntypedStorage:
        if (device := torch.device(kwargs.get("device") or _CPU)).type != DEVICE_TYPE:
            return new_storage(cls, *args, **kwargs)
        device = torch.device(DEVICE_TYPE, _numbering.meant_by(device.index))
        return device_storage(new_storage(cls, *args), device)

    def reallocate(storage: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
        if storage.device.type != DEVICE_TYPE:
            return resize_storage(storage, size)
        if size != storage.nbytes():
            resize(storage, size)
        return storage

    patch("torch:UntypedStorage.__new__", allocate)
    patch("torch:UntypedStorage.resize_", reallocate)


def _imitate_pinning() -> None:
    """Nor can it give one pinned memory. Every factory of the CPU allocates with these ops."""

    def pinned(tensor: torch.Tensor) -> torch.Tensor:
        tensor.untyped_storage().tilenpu_is_pinned = True
        return tensor

    @untraced
    def is_pinned(tensor: torch.Tensor, device: object = None) -> bool:
        return hasattr(tensor.untyped_storage(), "tilenpu_is_pinned")

    @untraced
    def allocate(stock: Any, *args: Any, pin_memory: object = None, **kwargs: Any) -> Any:
        tensor = stock.call_boxed(CPU_KERNELS, *args, **kwargs)
        return pinned(tensor) if pin_memory else tensor

    patch("torch:Tensor.pin_memory", lambda tensor, device=None: pinned(tensor.clone()))
    _host_library.impl("is_pinned", is_pinned)  # which DDP asserts
    for name in _ALLOCATIONS:
        stock = torch.library.get_kernel(operator_named(name), "CPU")
        with warnings.catch_warnings(action="ignore"):  # that a kernel is replaced
            _host_library.impl(name, partial(allocate, stock))


@untraced
def _kernel(name: str, /, *args: Any, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():  # modes are for the user's calls, not for ours
        return _run(name, args, kwargs)


def _run(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    op = operator_named(name)
    if name.startswith("set_.source"):
        _take_number(*args[:2])
    if op.is_view or name.startswith("set_."):  # these never look at the data
        return op.redispatch(CPU_KERNELS, *args, **kwargs)
    if name == "resize_":
        _reserve(args[0], torch.Size(args[1]).numel())
    views: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def to_host(value: Any) -> Any:
        if isinstance(value, torch.device) and value.type == DEVICE_TYPE:
            return _CPU
        if _generators.is_default(value):
            return torch.default_generator
        if not isinstance(value, torch.Tensor) or value.is_cpu:
            return value
        view = host_view(value, may_write=False)
        views[id(view)] = (view, value)
        return view

    def to_device(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) in views:
            return views[id(value)][1]
        if any(value is given for given in (*args, *kwargs.values())):
            return value
        return on_device(value, index)

    host_args = mapped(to_host, args)
    host_kwargs = {key: mapped(to_host, value) for key, value in kwargs.items()}
    on_cpu = op
    if any(isinstance(args[i], int | float) for i in _tensor_positions(name) if i < len(args)):
        on_cpu = op.overloadpacket  # torch unwrapped a scalar for us, so another overload may suit
    is_slow = name in _PRODUCTS and _are_halves([*host_args, *host_kwargs.values()])
    if is_slow or name in _COARSE_OPS:
        on_cpu = partial(_in_wider_type, on_cpu)
    for position, parameter in _written_parameters(name):
        given = host_args[position] if position < len(args) else host_kwargs.get(parameter)
        for each in given if isinstance(given, list | tuple) else [given]:
            if isinstance(each, torch.Tensor):
                mark_written(each)
    if _eager.is_work(name, args, kwargs):
        result = _eager.run(op, on_cpu, host_args, host_kwargs)
    else:
        result = on_cpu(*host_args, **host_kwargs)
    for view, tensor in views.values():
        if (view.shape, view.stride()) != (tensor.shape, tensor.stride()):  # an `out=` was resized
            mark_written(view)
            share(tensor, view)
    if (device := kwargs.get("device")) is None:
        index = next((tensor.device.index for _, tensor in views.values()), None)
    elif device.type == DEVICE_TYPE:
        index = _numbering.meant_by(device.index)
    else:
        return result
    if name in _ALLOCATIONS:
        mark_unwritten(result)
    return mapped(to_device, result)


def _take_number(tensor: torch.Tensor, source: Any) -> None:
    """`torch.load` asks for a tensor on "npu:0", which it gets on the current device."""
    if source.device != tensor.device and source.device.type == DEVICE_TYPE:
        tensor.data = on_device(
            torch.empty(0, dtype=tensor.dtype, device=_CPU), source.device.index
        )


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """An operator's values are at most nested lists, for which `tree_map` is slow."""
    if not isinstance(value, list | tuple):
        return function(value)
    return type(value)([mapped(function, each) for each in value])


def _are_halves(values: list[Any]) -> bool:
    """All of one type, since a mixture deserves torch's own error."""
    types = {each.dtype for each in values if isinstance(each, torch.Tensor)}
    return types in ({torch.float16}, {torch.bfloat16})


def _in_wider_type(op: Any, first: torch.Tensor, *others: Any, **kwargs: Any) -> Any:
    wide = torch.float32 if first.itemsize < 4 else torch.float64
    args, wide_kwargs = tree_map_only(
        torch.Tensor,
        lambda tensor: tensor.to(wide) if tensor.is_floating_point() else tensor,
        ((first, *others), kwargs),
    )
    result = op(*tree_map_only(torch.dtype, lambda dtype: wide, args), **wide_kwargs)
    if (out := first if result is args[0] else kwargs.get("out")) is not None:
        return out.resize_(result.shape).copy_(result)
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(first.dtype), result)


@cache
def operator_named(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


@cache
def _tensor_positions(name: str) -> list[int]:
    parameters = enumerate(operator_named(name)._schema.arguments)
    return [i for i, parameter in parameters if isinstance(parameter.type, torch.TensorType)]


@cache
def _written_parameters(name: str) -> list[tuple[int, str]]:
    parameters = enumerate(operator_named(name)._schema.arguments)
    return [(i, parameter.name) for i, parameter in parameters if parameter.is_write]


def _reserve(tensor: torch.Tensor, elements: int) -> None:
    """Moves the tensor to a larger storage, if it needs one to hold this many elements."""
    view = host_view(tensor, may_write=False)
    size = (tensor.storage_offset() + elements) * tensor.element_size()
    if size > view.untyped_storage().nbytes():
        share(tensor, point_at(view, view.untyped_storage().clone().resize_(size), tensor))
