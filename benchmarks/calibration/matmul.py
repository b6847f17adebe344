"""Matrix products: the examples matmul_basic_api_high_performance and
matmul_gelu_high_performance, and PTO's gemm_performance.

The examples let a result leave L0C while the next is begun ("unit flags"). The simulator has no
such flags, so here the two take turns.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .hivm import BYTES, Function, Kernel, Value, element_of, zeros
from .vector import GELU, compute

_BASE_N = 256
_ROW_OF_B = 512  # The bytes of K that one copy of B into L1 takes.
_HALF_OF_L1 = 256 * 1024
_READY = 8  # The cross-core flag.


@dataclass(frozen=True)
class Tiling:
    size: int
    """M, N and K. B is transposed."""
    grid: tuple[int, int]
    """Cores along M and along N."""
    share: tuple[int, int]
    """The rows and columns that a core computes in one round."""
    base_m: int
    depth_a: int
    """How much of K one copy of A into L1 takes."""
    columns_outside: bool = True


def matmul(
    target: str, tiling: Tiling, factors: str = "f16", result: str = "f16", gelu: bool = False
) -> Kernel:
    arrays = [zeros(element, tiling.size, tiling.size) for element in (factors, factors, result)]
    kernel = Kernel(target, tiling.grid[0] * tiling.grid[1], arrays)
    cube = kernel.entry("AIC", "kernel_mix_aic" if gelu else "kernel")
    with (
        cube.primed([("MTE1", "MTE2")], 4),
        cube.primed([("FIX", "M")], 1),
        _tiles(cube, tiling) as (row, column),
    ):
        _multiply(cube, tiling, row, column)
        if gelu:
            cube.emit(f"hivm.hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_S>] flag = {_READY}")
    if gelu:
        vector = kernel.entry("AIV", "kernel_mix_aiv")
        with _tiles(vector, tiling) as (row, column):
            _activate(kernel, vector, tiling, row, column)
    return kernel


@contextmanager
def _tiles(f: Function, tiling: Tiling) -> Iterator[tuple[Value, Value]]:
    """Loops over the corners of the core's tiles of the result."""
    core, (rows, columns) = f.query("block_idx"), tiling.share
    left = core // tiling.grid[0] * columns
    with f.loop(core % tiling.grid[0] * rows, tiling.size, tiling.grid[0] * rows) as top:
        down = (top, top + rows, tiling.base_m)
        across = (left, (left + columns).apply("minui", tiling.size), _BASE_N)
        if tiling.columns_outside:
            with f.loop(*across) as column, f.loop(*down) as row:
                yield row, column
        else:
            with f.loop(*down) as row, f.loop(*across) as column:
                yield row, column


def _multiply(f: Function, tiling: Tiling, row: Value, column: Value) -> None:
    """A and B each have two buffers in L1. Events 0 and 1 are A's, and 2 and 3 are B's."""
    size, m = tiling.size, tiling.base_m
    a, b, c = f.arguments
    width = BYTES[element_of(a)]
    lanes, depth_b = 32 // width, _ROW_OF_B // width
    sums = f.buffer("cc", 0, [_BASE_N // 16, m // 16, 16, 16], "f32")

    def fractals(address: Value, rows: int, depth: int) -> Value:
        return f.buffer("cbuf", address, [depth // lanes, rows // 16, 16, lanes], element_of(a))

    def fetch(array: Value, start: Value, to: Value, shape: list[int], event: Value) -> None:
        f.flag("wait", "MTE1", "MTE2", event)
        f.op("nd2nz {dst_continuous}", [f.window(array, start, shape, size)], fractals(to, *shape))
        f.flag("set", "MTE2", "MTE1", event)

    f.flag("wait", "FIX", "M")
    with f.loop(0, size, tiling.depth_a) as outer:
        event_a = outer // tiling.depth_a % 2
        at_a = event_a * (width * m * tiling.depth_a)
        fetch(a, row * size + outer, at_a, [m, tiling.depth_a], event_a)
        f.flag("wait", "MTE2", "MTE1", event_a)
        for inner in range(0, tiling.depth_a, depth_b):
            k = outer + inner
            side = k // depth_b % 2
            at_b, event_b = side * (_BASE_N * _ROW_OF_B) + _HALF_OF_L1, side + 2
            fetch(b, column * size + k, at_b, [_BASE_N, depth_b], event_b)
            f.flag("wait", "MTE2", "MTE1", event_b)
            factors = (
                fractals(at_a + width * m * inner, m, depth_b),
                fractals(at_b, _BASE_N, depth_b),
            )
            is_first = f.value(f"arith.cmpi eq, {k}, {f.index(0)} : index", "i1")
            sizes = map(f.index, (m, depth_b, _BASE_N))
            f.op("mmadL1 {b_transpose}", [*factors, is_first, *sizes], sums)
            f.flag("set", "MTE1", "MTE2", event_b)
        f.flag("set", "MTE1", "MTE2", event_a)
    f.hand_over("M", "FIX")
    flags = "enable_nz2nd" + (
        ", pre_quant = #hivm.fixpipe_pre_quant_mode<F322F16>" * ("f16" in c.type)
    )
    f.op(f"fixpipe {{{flags}}}", [sums], f.window(c, row * size + column, [m, _BASE_N], size))
    f.flag("set", "FIX", "M")


def _activate(kernel: Kernel, f: Function, tiling: Tiling, row: Value, column: Value) -> None:
    """Each vector core takes half of a tile from GM, and puts it back."""
    # The 950's half tile is 128 KiB, and so is done in place.
    shape = [tiling.base_m // 2, _BASE_N]
    count = shape[0] * shape[1]
    result = 0 if kernel.has_registers else 4 * count
    start = (row + f.query("sub_block_idx") * shape[0]) * tiling.size + column
    window = f.window(f.arguments[2], start, shape, tiling.size)
    f.emit(f"hivm.hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_S>] flag = {_READY}")
    f.op("load", [window], f.buffer("ub", 0, shape, "f32"))
    f.hand_over("MTE2", "V")
    x, out = (f.buffer("ub", address, [count], "f32") for address in (0, result))
    compute(kernel, f, GELU, {"x": x, "out": out})
    f.hand_over("V", "MTE3")
    f.op("store", [f.buffer("ub", result, shape, "f32")], window)
    f.barrier()
