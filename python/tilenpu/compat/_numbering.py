"""The numbers of devices in the `npu` mode. A process drives one chip, under any of them."""

import multiprocessing
import os
import threading
import warnings
from functools import cache, partial
from typing import Any

import torch

from tilenpu._adapters.patches import patch
from tilenpu._adapters.torch.shared_memory import Current, current
from tilenpu._native import MAX_RANKS
from tilenpu.compat._compilation import untraced
from tilenpu.compat._generators import DEFAULT

_known = 1
"""How many devices the process has seen to exist."""


def device_count() -> int:
    """One, unless something shows that the process is a rank among others."""
    if visible := os.environ.get("ASCEND_RT_VISIBLE_DEVICES"):
        count = len(visible.split(","))
    elif (ranks := os.environ.get("LOCAL_WORLD_SIZE", os.environ.get("WORLD_SIZE", ""))).isdigit():
        count = int(ranks)
    else:  # `mp.spawn` tells its children nothing
        count = MAX_RANKS if multiprocessing.parent_process() else 1
    return min(max(count, _known), MAX_RANKS)


def note_devices(count: int) -> None:
    global _known
    _known = max(_known, count)


def meant_by(index: int | None) -> int:
    """torch turns a bare "npu" into "npu:0" before we see it, so both mean the current device."""
    return index if index and index < device_count() else current.index


def _index_of(choice: Any) -> int:
    """Negative if it names none."""
    if choice is None or isinstance(choice, int):
        return -1 if choice is None else choice
    index = torch.device(choice).index
    return -1 if index is None else int(index)


def exchange_device(choice: Any) -> int:
    before = current.index
    if (index := _index_of(choice)) >= MAX_RANKS:
        raise RuntimeError(f"there is no device {index}: a node has at most {MAX_RANKS} chips")
    if index > 0:
        note_devices(index + 1)
        _spare_copies()
    if index >= 0:
        current.index = index
        if threading.current_thread() is threading.main_thread():
            Current.index = index  # for threads that choose none
    return before


def set_device(device: Any) -> None:
    exchange_device(device)


class _Chosen:
    def __init__(self, device: Any) -> None:
        self.idx, self.prev_idx = _index_of(device), -1

    def __enter__(self) -> None:
        self.prev_idx = exchange_device(self.idx)

    def __exit__(self, *error: object) -> None:
        exchange_device(self.prev_idx)


@cache
def _spare_copies() -> Any:
    """Makes `x.to("npu")` return `x` itself on the current device, and not only on the first."""

    @untraced
    def to(op: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        def numbered(value: Any) -> Any:
            if isinstance(value, torch.device) and value.type == tensor.device.type:
                return torch.device(value.type, meant_by(value.index))
            return value

        keywords = {name: numbered(value) for name, value in kwargs.items()}
        return op._op_dk(_COMPOSITE, tensor, *map(numbered, args), **keywords)

    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):  # that a kernel is replaced
        for op in (torch.ops.aten.to.device, torch.ops.aten.to.dtype_layout):
            for key in ("AutogradPrivateUse1", "PrivateUse1"):
                library.impl(op, partial(to, op), key)
    return library


_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

MEMBERS: dict[str, Any] = {
    "current_device": lambda: current.index,
    "default_generators": (DEFAULT,) * MAX_RANKS,
    "device": _Chosen,
    "device_count": device_count,
    "device_of": lambda tensor: _Chosen(None if tensor.device.type == "cpu" else tensor.device),
    "set_device": set_device,
    "_DeviceGuard": _Chosen,
    "_exchange_device": exchange_device,
    "_maybe_exchange_device": exchange_device,
}


def answer_as_accelerator() -> None:
    for ending in ("index", "idx"):
        patch(f"torch:accelerator.current_device_{ending}", lambda: current.index)
        patch(f"torch:accelerator.set_device_{ending}", lambda device: set_device(device))
    patch("torch:accelerator.device_index", _Chosen)
