"""Device memory, which is the host's own: the storage of arrays and tensors."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tilenpu._native import RegionKind


class Region(NamedTuple):
    """Memory that a kernel can reach: the bytes [begin, end), counted from `pointer`."""

    name: str
    pointer: int
    begin: int
    end: int
    kind: RegionKind


class DeviceArray(np.ndarray[Any, Any]):
    """A NumPy array that Triton takes for a tensor."""

    def data_ptr(self) -> int:
        return _pointer_of(self)


_registered: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def asarray(array: Any) -> Any:
    """Makes a NumPy array or a torch tensor device memory for as long as its storage lives.

    Nothing is copied. An array comes back as a view that Triton launches accept, and a tensor as
    it is.
    """
    if isinstance(array, np.ndarray):
        register(_owner_of(array))
        return array.view(DeviceArray)
    if not is_tensor(array):
        raise TypeError(f"asarray takes a NumPy array or a tensor, not {type(array).__name__}")
    register(_storage_of(array, "the tensor"))
    return array


def register(storage: Any) -> None:
    """Lets integer addresses reach an array, or a torch storage, while it lives."""
    _registered[id(storage)] = storage


def registered() -> list[Any]:
    return list(_registered.values())


def may_overlap(regions: list[Region]) -> bool:
    """Whether two share a byte. A bare address may point into any."""
    spans = []
    for _, pointer, begin, end, kind in regions:
        if begin < end:
            spans.append((pointer + begin, pointer + end))
        elif pointer and kind is RegionKind.ADDRESS:
            return True
    reached = 0
    for begin, end in sorted(spans):
        if begin < reached:
            return True
        reached = end
    return False


class Snapshot:
    """The bytes that a kernel could write."""

    def __init__(self, regions: list[Region]) -> None:
        spans = dict.fromkeys(
            (each.pointer + each.begin, each.end - each.begin)
            for each in regions
            if each.kind is RegionKind.ARRAY
        )
        self._saved = [(start, ctypes.string_at(start, size)) for start, size in spans if size]

    def restore(self) -> None:
        for start, data in self._saved:
            now = (ctypes.c_char * len(data)).from_address(start)
            if not data.startswith(now):  # a tensor may map a read-only file
                ctypes.memmove(start, data, len(data))


@contextmanager
def restored(regions: list[Region]) -> Iterator[None]:
    """Puts back the bytes that are written inside the block."""
    snapshot = Snapshot(regions)
    try:
        yield
    finally:
        snapshot.restore()


def is_tensor(value: Any) -> bool:
    return hasattr(type(value), "is_cpu")


def is_pointer(value: Any) -> bool:
    """Whether Triton takes it for one."""
    return hasattr(value, "data_ptr") and hasattr(value, "dtype")


def array_behind(value: Any) -> Any:
    """The array or tensor that it is, or has for a `base` as Triton's `reinterpret` does."""
    while not (isinstance(value, np.ndarray) or is_tensor(value)):
        if not is_pointer(value):
            return None
        value = getattr(value, "base", None)
    return value


def owner_of(value: Any) -> Any:
    """What lives as long as the memory that the value points into, or None if that is unknown."""
    array = array_behind(value)
    if isinstance(array, np.ndarray):
        return _owner_of(array)
    holder = value if array is None else array
    return holder.untyped_storage() if hasattr(holder, "untyped_storage") else None


def region_of_pointer(value: Any, name: str) -> Region:
    """The storage that it names, seen from its address. Without one it is a bare address."""
    pointer = int(value.data_ptr())
    if not 0 <= pointer < 1 << 63:
        raise ValueError(f"{name} points at {pointer}, which is not an address")
    if (array := array_behind(value)) is not None:
        whole = region_of(array, name)
    elif hasattr(value, "untyped_storage"):
        whole = region_of(_on_host(value.untyped_storage(), name), name)
    else:
        return Region(name, pointer, 0, 0, RegionKind.ADDRESS)
    shift = whole.pointer - pointer
    return Region(name, pointer, whole.begin + shift, whole.end + shift, whole.kind)


def region_of(value: Any, name: str) -> Region:
    """The whole storage behind an array, a tensor or a torch storage, seen from its start."""
    if isinstance(value, np.ndarray):
        pointer = _pointer_of(value)
        owner = _owner_of(value)
        if value.size == 0 or (
            value.flags.forc and value.nbytes == owner.nbytes and owner.flags.forc
        ):
            begin, end = pointer, pointer + value.nbytes
        else:
            begin, end = byte_bounds(owner)
        kind = RegionKind.ARRAY if value.flags.writeable else RegionKind.READ_ONLY
        return Region(name, pointer, begin - pointer, end - pointer, kind)
    if is_tensor(value):
        return region_of_tensor(value, name)
    pointer = value.data_ptr()
    return Region(name, pointer, 0, value.nbytes() if pointer else 0, RegionKind.ARRAY)


def region_of_tensor(tensor: Any, name: str) -> Region:
    storage, pointer = _storage_of(tensor, name), tensor.data_ptr()
    begin = storage.data_ptr() - pointer
    # An empty view has a null pointer, whatever its storage.
    begin, end = (begin, begin + storage.nbytes()) if pointer else (0, 0)
    return Region(name, pointer, begin, end, RegionKind.ARRAY)


def _pointer_of(array: np.ndarray[Any, Any]) -> int:
    return int(array.__array_interface__["data"][0])


def _owner_of(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """The outermost array that `array` is a view of."""
    owner, base = array, array.base
    while base is not None:
        if isinstance(base, np.ndarray):
            owner = base
        base = getattr(base, "base", None)
    return owner


def _storage_of(tensor: Any, name: str) -> Any:
    storage = tensor.untyped_storage()
    return storage if tensor.is_cpu else _on_host(storage, name)


def _on_host(storage: Any, name: str) -> Any:
    # The compatibility modes make tensors that claim another device but live on the host.
    if hasattr(storage, "tilenpu_host") or storage.device.type == "cpu" or not storage.nbytes():
        return storage
    raise ValueError(f"{name} is on the device '{storage.device}', not in host memory")
