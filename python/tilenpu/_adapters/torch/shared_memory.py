"""A tensor of the device `npu` and one of the CPU, on the same bytes."""

import ctypes
import threading
from functools import cache
from typing import Any

import torch

from tilenpu._simulator import register, unwritten

CPU_KERNELS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_CPU = torch.device("cpu")
_DLPACK_EXTENSION = 12


class Current(threading.local):
    index = 0
    """The number of the device that new tensors report. It is a label: a process has one chip."""
    is_in_graph = False
    """A compiled graph of the device is running, whose tensors all look like the CPU's."""


current = Current()


def on_device(host: torch.Tensor, index: int | None = None) -> torch.Tensor:
    index = current.index if index is None else index
    if index == 0:
        return share(torch._C._acc.create_empty_tensor((0,), host.dtype), host)
    tensor = torch._C._dynamo.guards._reinterpret_tensor(_model(index, host.dtype), (0,), (1,), 0)
    return point_at(tensor, device_storage(host.untyped_storage(), tensor.device), host)


@cache
def _model(index: int, dtype: torch.dtype) -> torch.Tensor:
    """DLPack is the only way for Python to make a tensor of a device other than the first."""
    address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    with torch._C._DisableTorchDispatch(), torch.inference_mode(False):
        capsule = torch._C._to_dlpack(torch.empty(16, dtype=torch.uint8, device=_CPU))
        after_data = address_in(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
        (ctypes.c_int32 * 2).from_address(after_data)[:] = [_DLPACK_EXTENSION, index]
        return torch.ops.aten.view.dtype.redispatch(
            CPU_KERNELS, torch._C._from_dlpack(capsule), dtype
        )


def host_view(tensor: torch.Tensor, may_write: bool = True) -> torch.Tensor:
    """A CPU tensor on the same bytes. It cannot move them, since other tensors may share them."""
    storage = tensor.untyped_storage()
    if may_write:
        unwritten.forget(storage.data_ptr())
    if storage.nbytes() == 0:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=_CPU)
    view = torch.empty(0, dtype=tensor.dtype, device=_CPU)
    return point_at(view, _relabel(storage, _CPU), tensor)


def mark_unwritten(host: torch.Tensor) -> None:
    storage = host.untyped_storage()
    unwritten.allocated(storage, storage.data_ptr(), storage.nbytes())


def mark_written(host: torch.Tensor) -> None:
    storage, size = host.untyped_storage(), host.element_size()
    if host.nbytes == storage.nbytes() and host.is_contiguous():
        unwritten.forget(storage.data_ptr())
    else:
        strides = [*(size * stride for stride in host.stride()), 1]
        offset = size * int(host.storage_offset())
        unwritten.written(storage.data_ptr(), offset, [*host.shape, size], strides)


def share(tensor: torch.Tensor, host: torch.Tensor) -> torch.Tensor:
    """Makes a tensor of the device be `host`, and keep its bytes alive."""
    storage = tensor.untyped_storage()
    if storage.data_ptr() != host.untyped_storage().data_ptr():
        storage = device_storage(host.untyped_storage(), tensor.device)
    return point_at(tensor, storage, host)


def device_storage(host: torch.UntypedStorage, device: torch.device) -> torch.UntypedStorage:
    storage = _relabel(host, device)
    storage.tilenpu_host = host
    register(host)  # kernels may follow an address that is stored in a tensor
    return storage


def resize(storage: torch.UntypedStorage, size: int) -> None:
    """In place, so that all tensors on it follow, as FSDP needs."""
    kept = min(size, storage.nbytes())
    host = torch.UntypedStorage(size)
    ctypes.memmove(host.data_ptr(), storage.data_ptr(), kept)
    if not kept:
        unwritten.allocated(host, host.data_ptr(), size)
    for step in (torch.UntypedStorage(0), host):  # torch swaps unequal sizes only with none
        storage._swap_data_ptr_(_relabel(step, storage.device))
    storage.tilenpu_host = host
    register(host)


def _relabel(storage: torch.UntypedStorage, device: torch.device) -> torch.UntypedStorage:
    return torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), device, storage.nbytes()
    )


def point_at(tensor: torch.Tensor, storage: torch.UntypedStorage, like: torch.Tensor) -> Any:
    return torch.ops.aten.set_.source_Storage_storage_offset.redispatch(
        CPU_KERNELS, tensor, storage, like.storage_offset(), like.shape, like.stride()
    )
