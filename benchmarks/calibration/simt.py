"""SIMT kernels: the examples simd_simt_grid_dim_config, matrix_transpose_practice,
short_vector_add and simd_simt_high_performance."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from .hivm import BYTES, Function, Kernel, Value, zeros

_CORES = 64
_SIDE = 1024
_TILE = 32


def _call(
    kernel: Kernel, caller: Function, arguments: Sequence[Value], threads: int
) -> tuple[Function, Value]:
    """Calls a new SIMT function. Returns it, and the index of its thread."""
    attributes = f"hivm.vf_mode = #hivm.vf_mode<SIMT>, nvvm.reqntid = array<i32: {threads}>"
    f = kernel.function("threads", [argument.type for argument in arguments], attributes)
    caller.call(f, arguments)
    return f, f.value("ascend_dpx.thread_id_x", "i32").cast("index")


def _threads(kernel: Kernel, count: int, shared: int = 0) -> tuple[Function, Value, Value]:
    """The function that each block calls once, with its block's index and its thread's.

    Its arguments are the arrays, that index, and then `shared` floats of UB.
    """
    entry = kernel.entry("AIV")
    arguments = [*entry.arguments, entry.query("block_idx")]
    if shared:
        arguments.append(entry.buffer("ub", 0, [shared], "f32"))
    f, thread = _call(kernel, entry, arguments, count)
    return f, f.arguments[len(kernel.arrays)], thread


@contextmanager
def _grid_stride(kernel: Kernel, threads: int) -> Iterator[tuple[Function, Value]]:
    """Loops over the elements of the last array."""
    f, block, thread = _threads(kernel, threads)
    first = block * threads + thread
    with f.loop(0, kernel.arrays[-1].size, kernel.blocks * threads) as start:
        yield f, start + first


def empty(target: str, blocks: int, calls: int = 1) -> Kernel:
    kernel = Kernel(target, blocks, [])
    entry = kernel.entry("AIV")
    with entry.loop(0, calls):
        _call(kernel, entry, [entry.query("block_idx")], 2048)
    return kernel


def gather(target: str, count: int, blocks: int, threads: int) -> Kernel:
    table = zeros("f32", 2_200_000)
    indices = np.random.default_rng(0).integers(table.size, size=count, dtype=np.int32)
    kernel = Kernel(target, blocks, [table, indices, zeros("f32", count)])
    with _grid_stride(kernel, threads) as (f, i):
        source, places, out = f.arguments[:3]
        place = f.load(places, i).cast("index").apply("minui", table.size - 1)
        f.store(f.load(source, place), out, i)
    return kernel


def copy(target: str, threads: int, transposes: bool = False) -> Kernel:
    kernel = Kernel(target, _CORES, [zeros("f32", _SIDE, _SIDE) for _ in range(2)])
    with _grid_stride(kernel, threads) as (f, i):
        place = i % _SIDE * _SIDE + i // _SIDE if transposes else i
        f.store(f.load(f.arguments[0], i), f.arguments[1], place)
    return kernel


def tiled_transpose(target: str, pitch: int, buffers: int) -> Kernel:
    """Through tiles of UB whose rows are `pitch` floats apart. Two tiles save a barrier."""
    kernel = Kernel(target, _CORES, [zeros("f32", _SIDE, _SIDE) for _ in range(2)])
    f, block, thread = _threads(kernel, _TILE * _TILE, shared=buffers * _TILE * pitch)
    source, out, _, tiles = f.arguments
    x, y, across = thread % _TILE, thread // _TILE, _SIDE // _TILE
    with f.loop(block, across * across, _CORES) as number:
        top, left = number // across * _TILE, number % across * _TILE
        base = number // _CORES % buffers * (_TILE * pitch)
        f.store(f.load(source, (top + y) * _SIDE + left + x), tiles, base + y * pitch + x)
        f.emit("ascend_dpx.sync_threads")
        f.store(f.load(tiles, base + x * pitch + y), out, (left + y) * _SIDE + top + x)
        if buffers == 1:
            f.emit("ascend_dpx.sync_threads")
    return kernel


def add(target: str, element: str) -> Kernel:
    """Of halves. A float stands for a pair of them that a thread adds at once."""
    kernel = Kernel(target, _CORES, [zeros(element, (1 << 25) // BYTES[element]) for _ in "xyz"])
    with _grid_stride(kernel, 1024) as (f, i):
        x, y, z = f.arguments[:3]
        f.store(f.load(x, i).apply("addf", f.load(y, i)), z, i)
    return kernel


def _floor_mod(f: Function, i: Value) -> None:
    divisor, zero = f.load(f.arguments[1], i), f.constant(0, "i32")
    rest = f.load(f.arguments[0], i).apply("remsi", divisor)
    signs_differ, is_inexact = (
        f.value(f"arith.cmpi {predicate}, {value}, {zero} : i32", "i1")
        for predicate, value in (("slt", rest.apply("xori", divisor)), ("ne", rest))
    )
    choice = f"{signs_differ.apply('andi', is_inexact)}, {rest + divisor}, {rest}"
    f.store(f.value(f"arith.select {choice} : i32", "i32"), f.arguments[2], i)


def floor_mod(target: str) -> Kernel:
    count = 8192 * 8192
    arrays = [zeros("i32", count), np.ones(count, np.int32), zeros("i32", count)]
    kernel = Kernel(target, _CORES, arrays)
    with _grid_stride(kernel, 1024) as (f, i):
        _floor_mod(f, i)
    return kernel


def floor_mod_in_ub(
    kernel: Kernel, caller: Function, buffers: Sequence[Value], strided: bool
) -> None:
    """Of 8192 elements. If `strided`, each thread has eight neighbours."""
    f, thread = _call(kernel, caller, buffers, 1024)
    with f.loop(0, 8) as turn:
        _floor_mod(f, thread * 8 + turn if strided else turn * 1024 + thread)
