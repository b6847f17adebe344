"""The `torch.distributed` backend "hccl", with a process for each rank.

Python cannot subclass torch's `Backend`, and a subclass of `ProcessGroup` could not share a group
with gloo. So a group is torch's own, its backend only records the ranks, and the work is done by
the device's kernels for the `c10d` operators, through which every caller goes.
"""

import warnings
from datetime import timedelta
from functools import cache, partial
from typing import Any

import torch
import torch.distributed as dist

from tilenpu._adapters.patches import patch
from tilenpu._adapters.torch.shared_memory import current, host_view
from tilenpu.compat._compilation import untraced
from tilenpu.compat._distributed import groups, operators, works
from tilenpu.compat._modules import provide
from tilenpu.compat._tensors import DEVICE_TYPE, mapped

_library = torch.library.Library("c10d", "IMPL")


class ProcessGroupHCCL:
    class Options:
        """They size HCCL's buffers and choose its streams, and change nothing here."""

        def __init__(self) -> None:
            self.hccl_config: dict[str, Any] = {}
            self.global_ranks_in_group: list[int] = []
            self.is_high_priority_stream = False


def install() -> None:
    provide("torch_npu._C._distributed_c10d", ProcessGroupHCCL=ProcessGroupHCCL)
    provide("torch_npu.distributed", is_hccl_available=dist.is_available)
    if not dist.is_available():
        return
    dist.Backend.register_backend("hccl", _new_backend, True, [DEVICE_TYPE])
    patch("torch.distributed:is_hccl_available", lambda: True)
    patch("torch._C:_distributed_c10d.FakeProcessGroup.get_hccl_comm_name", groups.name_of)
    _add_kernels("PrivateUse1")
    _patch_waits()
    _spare_wrapper()


def synchronize(device: object = None) -> None:
    works.finish_receives()


def _new_backend(given: Any, options: object) -> Any:
    _add_kernels("CPU")  # for the collectives in compiled graphs
    return groups.new_backend(given)


@cache
def _add_kernels(key: str) -> None:
    for name in operators.__all__:
        op = getattr(torch.ops.c10d, name).default
        kernel = partial(_kernel, op, torch.library.get_kernel(op, key), key == "CPU")
        with warnings.catch_warnings(action="ignore"):  # that a kernel is replaced
            _library.impl(op, kernel, key, with_keyset=True)


@untraced
def _kernel(op: Any, stock: Any, is_of_cpu: bool, keys: Any, *args: Any) -> Any:
    """Each operator has its outputs first, and then its group, its options and how to wait."""
    names = [each.name for each in op._schema.arguments]
    given = dict(zip(names, args, strict=False))
    group = groups.group_of(dist.ProcessGroup.unbox(given.pop("process_group")))
    if group is None or (is_of_cpu and not current.is_in_graph):
        return stock.call_boxed(keys, *args)
    for ignored in ("async_op", "timeout", "root_tensor", "sparse_indices", "device_ids"):
        given.pop(ignored, None)
    with works.working():
        work = getattr(operators, op.overloadpacket.__name__)(
            group, *(mapped(_on_host, value) for value in given.values())
        )
    if work is None:
        work = works.finished(args[0])
    else:
        work.tensors = args[0]
    return (args[0], work.boxed()) if len(op._schema.returns) == 2 else work.boxed()


def _on_host(value: Any) -> Any:
    if not isinstance(value, torch.Tensor) or current.is_in_graph:
        return value
    if value.device.type != DEVICE_TYPE:
        raise ValueError(f"hccl needs all its tensors on the NPU, but one is on '{value.device}'")
    return host_view(value)


def _patch_waits() -> None:
    stock_wait, stock_end = dist.Work.wait, dist.ProcessGroup._end_coalescing

    def wait(work: Any, timeout: timedelta = timedelta(0)) -> Any:
        return stock_wait(work) if work.is_completed() else stock_wait(work, timeout)

    def end_coalescing(group: Any, device_type: torch.device) -> Any:
        if torch.device(device_type).type == DEVICE_TYPE and (ours := groups.group_of(group)):
            return works.Batch(ours)
        return stock_end(group, device_type)

    patch("torch.distributed:Work.wait", wait)
    patch("torch.distributed:ProcessGroup._end_coalescing", end_coalescing)


def _spare_wrapper() -> None:
    """TORCH_DISTRIBUTED_DEBUG=DETAIL adds one that compares the calls, as ours always do."""
    stock = dist.distributed_c10d._create_process_group_wrapper

    def wrap(wrapped_pg: Any, *args: Any, **kwargs: Any) -> Any:
        return wrapped_pg if groups.is_ours(wrapped_pg) else stock(wrapped_pg, *args, **kwargs)

    patch("torch.distributed.distributed_c10d:_create_process_group_wrapper", wrap)
