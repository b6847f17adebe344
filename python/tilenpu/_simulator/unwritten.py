"""Which bytes of device memory nothing has written since they were allocated.

An allocator that knows of every write by the host may say that a storage is unwritten. Only a
checked launch follows a kernel's writes, so any other counts as writing all that it can reach.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tilenpu._simulator.memory import Region

_UNWRITTEN = 0xFF


class _Storage:
    def __init__(self, owner: Any, start: int, size: int) -> None:
        self.size = size
        self.shadow: np.ndarray[Any, Any] | None = None
        """A byte for each of its own, once a checked launch has needed them."""
        self.written: list[tuple[int, Sequence[int], Sequence[int]]] = []
        """The offset, shape and strides of views that `shadow` has yet to be told of."""
        self._owner = weakref.ref(owner, lambda _, known=_storages: known.pop(start, None))  # type: ignore[misc]

    def current_shadow(self) -> np.ndarray[Any, Any]:
        if self.shadow is None:
            self.shadow = np.full(self.size, _UNWRITTEN, np.uint8)
        while self.written:
            offset, shape, strides = self.written.pop()
            np.ndarray(shape, np.uint8, self.shadow, offset, strides).fill(0)
        return self.shadow


_storages: dict[int, _Storage] = {}
"""By the address of their first byte."""

_MOST_VIEWS = 1024

any_storage = _storages.__len__


def allocated(owner: Any, start: int, size: int) -> None:
    """These bytes, which live as long as `owner`, are unwritten."""
    if size:
        _storages[start] = _Storage(owner, start, size)


def forget(start: int) -> None:
    """All of the storage that starts here counts as written."""
    _storages.pop(start, None)


def written(start: int, offset: int, shape: Sequence[int], strides: Sequence[int]) -> None:
    """The host has written this view of a storage's bytes."""
    if (storage := _storages.get(start)) and 0 not in shape:
        storage.written.append((offset, shape, strides))
        if len(storage.written) > _MOST_VIEWS:
            storage.current_shadow()


def forget_all(regions: Sequence[Region]) -> None:
    for region in regions:
        forget(region.pointer + region.begin)


@contextmanager
def shadows_of(regions: Sequence[Region]) -> Iterator[dict[int, int]]:
    """The addresses of the shadows that a checked launch is to keep up to date, by region."""
    shadows, starts = {}, [region.pointer + region.begin for region in regions]
    for index, (start, region) in enumerate(zip(starts, regions, strict=True)):
        storage = _storages.get(start)
        if storage and region.end - region.begin != storage.size:
            forget(start)
        elif storage:
            shadows[index] = storage.current_shadow()
    try:
        yield {index: shadow.ctypes.data for index, shadow in shadows.items()}
    finally:
        for index, shadow in shadows.items():
            if not shadow.any():
                forget(starts[index])
