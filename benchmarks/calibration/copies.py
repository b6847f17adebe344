"""Kernels that only load: the example data_copy, and the copies behind mskpp's tables."""

from .hivm import Function, Kernel, Value, zeros

SIDE = 12288


def _copy_in(f: Function, space: str, window: Value, rows: int, columns: int) -> None:
    if space == "ub":
        f.op("load", [window], f.buffer("ub", 0, [rows, columns], "f16"))
    else:
        fractals = f.buffer("cbuf", 0, [columns // 16, -(-rows // 16), 16, 16], "f16")
        f.op("nd2nz {dst_continuous}", [window], fractals)


def matrix(
    target: str,
    space: str,
    cores: int,
    tile: tuple[int, int],
    width: int = SIDE,
    times: int = 1,
    strips: int = 1,
) -> Kernel:
    """Each core reads its rows of each strip of columns `times` over, all into one buffer."""
    kernel = Kernel(target, cores, [zeros("f16", SIDE, SIDE)])
    f = kernel.entry("AIV" if space == "ub" else "AIC")
    (rows, columns), share = tile, SIDE // cores
    first = f.query("block_idx") * share
    with (
        f.loop(0, SIDE, SIDE // strips) as left,
        f.loop(0, times),
        f.loop(first, first + share, rows) as row,
    ):
        start = row * width
        with f.loop(left, left + SIDE // strips, columns) as column:
            used = columns if width == SIDE else (f.index(width) - column).apply("minui", columns)
            window = f.window(f.arguments[0], start + column, [rows, used], width)
            _copy_in(f, space, window, rows, columns)
    return kernel


def lone(target: str, space: str, kibibytes: int) -> Kernel:
    """One core repeats one copy 1024 times, and waits for each."""
    rows, columns = kibibytes, 512
    kernel = Kernel(target, 1, [zeros("f16", rows, columns)])
    f = kernel.entry("AIV" if space == "ub" else "AIC")
    if space != "ub":
        rows, columns = 32 * kibibytes, 16
    window = f.window(f.arguments[0], 0, [rows, columns], columns)
    with f.loop(0, 1024):
        _copy_in(f, space, window, rows, columns)
        f.barrier("MTE2")
    return kernel


def factors(target: str, tile: tuple[int, int]) -> Kernel:
    """The loads of one core's product of 8192 cubed, in steps of 64. Nearly all are from L2."""
    size, depth, passes = 8192, 64, 64
    tiles = (size // tile[0]) * (size // tile[1])
    kernel = Kernel(target, 1, [zeros("f16", rows, size) for rows in tile], tiles / passes)
    f = kernel.entry("AIC")
    with f.loop(0, passes), f.loop(0, size, depth) as k:
        for array, rows in zip(f.arguments, tile, strict=True):
            _copy_in(f, "l1", f.window(array, k, [rows, depth], size), rows, depth)
    return kernel
