"""PTO's flash_atten, with the tiles and the pipeline that are its defaults.

The published table does not say that it used those. The original reduces rows with other
instructions than the library behind `vreduce`.
"""

from collections.abc import Callable, Sequence

from .hivm import Function, Index, Kernel, Value, zeros

_SIDE = 128  # The size of a head, the queries of a block, and the keys of one product.
_KEYS = 256  # Of a step.
_SLOTS, _AHEAD = 8, 4  # The steps that GM has room for, and by which the scores lead.
_CORES = 24
_SCORED, _WEIGHED, _MIXED = range(3)  # The cross-core flags.
_SQUARE, _FRACTALS = _SIDE * _SIDE, [8, 8, 16, 16]
_ROWS = 32  # Of scores, that a vector core takes at once.


def attention(target: str, length: int) -> Kernel:
    blocks = length // _SIDE
    inputs = [zeros("f16", length, _SIDE) for _ in "qkv"]
    passed = (("f32", _KEYS), ("f16", _KEYS), ("f32", _SIDE))
    queues = [zeros(element, _CORES, _SLOTS, _SIDE, width) for element, width in passed]
    kernel = Kernel(target, blocks, [*inputs, *queues, zeros("f32", length, _SIDE)])
    _cube(kernel.entry("AIC", "kernel_mix_aic"), length // _KEYS)
    _vector(kernel.entry("AIV", "kernel_mix_aiv"), length // _KEYS)
    return kernel


def _skewed(f: Function, steps: int, *stages: Callable[[Value], None]) -> None:
    first, second = stages
    with f.loop(0, _AHEAD) as step:
        first(step)
    with f.loop(_AHEAD, steps) as step:
        first(step)
        second(step - _AHEAD)
    with f.loop(steps - _AHEAD, steps) as step:
        second(step)


def _signal(f: Function, action: str, core: str, pipe: str, flag: int) -> None:
    f.emit(f"hivm.hir.sync_block_{action}[<{core}>, <PIPE_{pipe}>, <PIPE_S>] flag = {flag}")


def _slot(f: Function, step: Value, width: int) -> Value:
    """The queues belong to a core, which the blocks take in turn."""
    return (f.query("block_idx") % _CORES * _SLOTS + step % _SLOTS) * (_SIDE * width)


def _cube(f: Function, steps: int) -> None:
    """Events 0 and 1 are those of the keys' buffers, 2 and 3 the weights', 4 and 5 the values'."""
    q, k, v, scores, weights, mixed, _ = f.arguments

    def fetch(array: Value, start: Value, pitch: int, event: int) -> Value:
        buffer = f.buffer("cbuf", event * 2 * _SQUARE, _FRACTALS, "f16")
        f.flag("wait", "MTE1", "MTE2", event)
        f.op("nd2nz {dst_continuous}", [f.window(array, start, [_SIDE] * 2, pitch)], buffer)
        f.hand_over("MTE2", "MTE1", event)
        return buffer

    def multiply(name: str, factors: Sequence[Value], starts: bool, side: Index) -> Value:
        sums = f.buffer("cc", f.index(side) * (4 * _SQUARE), _FRACTALS, "f32")
        if starts:
            f.flag("wait", "FIX", "M", side)
        f.op(name, [*factors, f.constant(int(starts), "i1"), *[f.index(_SIDE)] * 3], sums)
        return sums

    def send(sums: Value, window: Value, side: Index) -> None:
        f.hand_over("M", "FIX", side)
        f.op("fixpipe {enable_nz2nd}", [sums], window)
        f.flag("set", "FIX", "M", side)

    def score(step: Value) -> None:
        for half in range(2):
            keys = fetch(k, (step * 2 + half) * _SQUARE, _SIDE, half)
            sums = multiply("mmadL1 {b_transpose}", [query, keys], True, half)
            f.flag("set", "MTE1", "MTE2", half)
            start = _slot(f, step, _KEYS) + half * _SQUARE
            send(sums, f.window(scores, start, [_SIDE] * 2, _SIDE), half)
        _signal(f, "set", "CUBE", "FIX", _SCORED)

    def mix(step: Value) -> None:
        _signal(f, "wait", "CUBE", "MTE3", _WEIGHED)
        for half in range(2):
            left = fetch(weights, _slot(f, step, _KEYS) + half * _SQUARE, _SIDE, 2 + half)
            right = fetch(v, (step * 2 + half) * _SQUARE, _SIDE, 4 + half)
            sums = multiply("mmadL1", [left, right], half == 0, 0)
            f.flag("set", "MTE1", "MTE2", 2 + half)
            f.flag("set", "MTE1", "MTE2", 4 + half)
        send(sums, f.window(mixed, _slot(f, step, _SIDE), [_SIDE] * 2, _SIDE), 0)
        _signal(f, "set", "CUBE", "FIX", _MIXED)

    with f.primed([("MTE1", "MTE2")], 7), f.primed([("FIX", "M")], 2):
        query = fetch(q, f.query("block_idx") * _SQUARE, _SIDE, 6)
        _skewed(f, steps, score, mix)
        f.flag("set", "MTE1", "MTE2", 6)


def _vector(f: Function, steps: int) -> None:
    """Each core has half of the rows. Events 0 and 1 are the scores', and 2 is the products'."""
    *_, scores, weights, mixed, out = f.arguments
    own, size = 2 * _ROWS, _ROWS * _KEYS
    top = f.query("sub_block_idx") * own
    peak, mass, decay, found = (
        f.buffer("ub", 22 * size + 256 * i, [_ROWS, 1], "f32") for i in range(4)
    )
    total, part = (f.buffer("ub", i * size, [own, _SIDE], "f32") for i in (12, 16))
    scale = f.constant(_SIDE**-0.5, "f32")

    def compute(*ops: tuple[str, Sequence[Value], Value, str]) -> None:
        for op in ops:
            f.op(*op)
            f.barrier("V")

    def weigh(step: Value) -> None:
        _signal(f, "wait", "VECTOR", "FIX", _SCORED)
        for side in range(2):
            # Each product is contiguous in GM, so this has a half from each.
            start, pieces = _slot(f, step, _KEYS) + (top + side * _ROWS) * _SIDE, [2, size // 2]
            tile = f.buffer("ub", 4 * size * side, [_ROWS, _KEYS], "f32")
            halves = f.buffer("ub", (8 + 2 * side) * size, [_ROWS, _KEYS], "f16")
            f.flag("wait", "V", "MTE2", side)
            window = f.window(scores, start, pieces, _SQUARE)
            f.op("load", [window], f.buffer("ub", 4 * size * side, pieces, "f32"))
            f.hand_over("MTE2", "V", side)
            f.flag("wait", "MTE3", "V", side)
            compute(
                ("vreduce <max>", [tile], found, "reduce_dims = [1]"),
                ("vmax", [found, peak], found, ""),
                ("vsub", [peak, found], decay, ""),
                ("vabs", [found], peak, ""),
                ("vsub", [tile, found], tile, "broadcast = [1]"),
                *(("vmul", [each, scale], each, "") for each in (decay, tile)),
                *(("vexp", [each], each, "") for each in (decay, tile)),
                ("vcast", [tile], halves, ""),
                ("vmul", [decay, mass], mass, ""),
                ("vreduce <sum>", [tile], found, "reduce_dims = [1]"),
                ("vadd", [mass, found], mass, ""),
            )
            f.flag("set", "V", "MTE2", side)
            f.hand_over("V", "MTE3", side)
            sent = f.buffer("ub", (8 + 2 * side) * size, pieces, "f16")
            f.op("store", [sent], f.window(weights, start, pieces, _SQUARE))
            f.flag("set", "MTE3", "V", side)
        _signal(f, "set", "VECTOR", "MTE3", _WEIGHED)

    def update(step: Value) -> None:
        _signal(f, "wait", "VECTOR", "FIX", _MIXED)
        f.flag("wait", "V", "MTE2", 2)
        start = _slot(f, step, _SIDE) + top * _SIDE
        f.op("load", [f.window(mixed, start, [own, _SIDE], _SIDE)], part)
        f.hand_over("MTE2", "V", 2)
        decays = f.buffer("ub", 22 * size + 512, [own, 1], "f32")
        compute(
            ("vmul", [total, decays], total, "broadcast = [1]"), ("vadd", [total, part], total, "")
        )
        f.flag("set", "V", "MTE2", 2)

    with f.primed([("V", "MTE2"), ("MTE3", "V")], 3):
        _skewed(f, steps, weigh, update)
    f.hand_over("V", "MTE3")
    start = f.query("block_idx") * _SQUARE + top * _SIDE
    f.op("store", [total], f.window(out, start, [own, _SIDE], _SIDE))
