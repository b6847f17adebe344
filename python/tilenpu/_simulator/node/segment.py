"""The memory that the ranks of a node share."""

from __future__ import annotations

import ctypes
import mmap
import os
import weakref
from typing import Any

import numpy as np

from tilenpu import _native
from tilenpu._simulator.memory import Region
from tilenpu._support.errors import Error, UnsupportedError


class Segment:
    """A file that has no name, so that it goes with the last process to use it, however that ends.

    It holds the board of lib/node/board.h, and then the symmetric memory of each rank.
    """

    def __init__(self, ranks: int, path: str | None = None) -> None:
        """Makes one, or opens that of another process by its `path`."""
        require_ranks(ranks)
        if not hasattr(os, "memfd_create"):
            raise UnsupportedError("a node of several chips needs Linux")
        self.ranks = ranks
        size = _native.HEAPS_OFFSET + ranks * _native.HEAP_BYTES
        self.file = os.memfd_create("tilenpu") if path is None else os.open(path, os.O_RDWR)
        weakref.finalize(self, os.close, self.file).atexit = False
        os.ftruncate(self.file, size)
        self._map = mmap.mmap(self.file, size)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._map))

    @property
    def path(self) -> str:
        """For other processes of this user, while this one lives."""
        return f"/proc/{os.getpid()}/fd/{self.file}"

    def holds(self, region: Region) -> bool:
        return 0 <= region.pointer - self.address < len(self._map)

    def view(self, rank: int, offset: int, size: int) -> np.ndarray[Any, Any]:
        """Bytes of a rank's symmetric memory, as an array that owns no others."""
        return np.frombuffer(self._map, np.uint8, size, _start(rank) + offset)

    def clear(self, rank: int, offset: int, size: int) -> None:
        """Gives whole pages back to the system. They read as zeros."""
        self._map.madvise(mmap.MADV_REMOVE, _start(rank) + offset, size)


def require_ranks(ranks: object) -> None:
    if type(ranks) is not int or not 1 <= ranks <= _native.MAX_RANKS:
        raise Error(f"a node has 1 to {_native.MAX_RANKS} ranks, not {ranks!r}")


def _start(rank: int) -> int:
    return _native.HEAPS_OFFSET + rank * _native.HEAP_BYTES
