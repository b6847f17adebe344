"""A tensor of the device `npu` and one of the CPU, on the same bytes."""

from typing import Any

import torch

from tilenpu._simulator import register, unwritten

CPU_KERNELS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_CPU = torch.device("cpu")


def on_device(host: torch.Tensor) -> torch.Tensor:
    return share(torch._C._acc.create_empty_tensor((0,), host.dtype), host)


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


def _relabel(storage: torch.UntypedStorage, device: torch.device) -> torch.UntypedStorage:
    return torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), device, storage.nbytes()
    )


def point_at(tensor: torch.Tensor, storage: torch.UntypedStorage, like: torch.Tensor) -> Any:
    return torch.ops.aten.set_.source_Storage_storage_offset.redispatch(
        CPU_KERNELS, tensor, storage, like.storage_offset(), like.shape, like.stride()
    )
