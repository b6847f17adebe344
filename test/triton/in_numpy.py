"""Runs the source of a Triton kernel in NumPy, one program after another, as an oracle.

It has only what the tests use. Integers must not be negative where they are divided.
"""

import itertools
import types

import numpy as np


class Pointer:
    __array_ufunc__ = None

    def __init__(self, array, at=0):
        self.array, self.at = array, at

    def __add__(self, offset):
        return Pointer(self.array, self.at + np.asarray(offset, np.int64))


def load(pointer, mask=True, other=0):
    at, mask = np.broadcast_arrays(pointer.at, mask)
    assert (at[mask] >= 0).all()
    return np.where(mask, pointer.array[np.where(mask, at, 0)], other).astype(pointer.array.dtype)


def store(pointer, value, mask=True):
    at, value, mask = np.broadcast_arrays(pointer.at, value, mask)
    pointer.array[at[mask]] = value[mask]


def atomic_add(pointer, value, mask=True):
    at, value, mask = np.broadcast_arrays(pointer.at, value, mask)
    np.add.at(pointer.array, at[mask], value[mask])


def run(function, grid, *args, **constants):
    grid, ids = (*grid, 1, 1)[:3], [0, 0, 0]
    tl = types.SimpleNamespace(
        **{name: getattr(np, name) for name in ("abs", "argmax", "cumsum", "flip", "max", "sum")},
        **{name: getattr(np, name) for name in ("maximum", "minimum", "sort", "where", "zeros")},
        **{name: getattr(np, name) for name in ("float32", "int32", "int64", "uint32")},
        **{name: getattr(np, name) for name in ("exp", "exp2", "float16", "log2")},
        arange=lambda start, end: np.arange(start, end, dtype=np.int32),
        atomic_add=atomic_add,
        cast=lambda value, dtype: np.asarray(value).astype(dtype),
        dot=lambda a, b, total=0: total + a.astype(np.float32) @ b.astype(np.float32),
        full=np.full,
        gather=np.take_along_axis,
        load=load,
        num_programs=lambda axis: np.int32(grid[axis]),
        program_id=lambda axis: np.int32(ids[axis]),
        reshape=np.reshape,
        store=store,
        trans=np.transpose,
    )
    program = types.FunctionType(function.__code__, {"tl": tl})
    args = [Pointer(arg.reshape(-1)) if isinstance(arg, np.ndarray) else arg for arg in args]
    with np.errstate(over="ignore"):
        for ids[:] in itertools.product(*map(range, grid)):
            program(*args, **constants)
