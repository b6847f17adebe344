"""Element-wise kernels: the examples add_high_performance, gelu_high_performance and
bank_conflict_ub."""

from collections.abc import Callable, Sequence

from .hivm import BYTES, Function, Index, Kernel, Value, element_of, zeros
from .registers import Registers

SIDE = 8192

Step = tuple[str, Sequence[str | float]]
"""An op that writes "out", and its inputs: "x", "y", "out" or a number."""

ADD: list[Step] = [("vadd", ("x", "y"))]
GELU: list[Step] = [
    ("vmul", ("x", "x")),
    ("vmul", ("out", "x")),
    ("vmul", ("out", 0.044715)),
    ("vadd", ("x", "out")),
    ("vmul", ("out", -1.595769)),
    ("vexp", ("out",)),
    ("vadd", ("out", 1.0)),
    ("vdiv", ("x", "out")),
]


def compute(
    kernel: Kernel, f: Function, steps: list[Step], buffers: dict[str, Value], fused: bool = True
) -> None:
    """On a 950 as vector functions, and otherwise as instructions from UB to UB."""
    if kernel.has_registers:
        for group in [steps] if fused else [[step] for step in steps]:
            f.call(_vector_function(kernel, group, buffers), list(buffers.values()))
        return
    element = element_of(buffers["out"])
    for position, (op, inputs) in enumerate(steps):
        if position:
            f.barrier("V")
        values = [buffers[x] if isinstance(x, str) else f.constant(x, element) for x in inputs]
        f.op(op, values, buffers["out"])


def _vector_function(kernel: Kernel, steps: list[Step], buffers: dict[str, Value]) -> Function:
    r = Registers(kernel, list(buffers.values()))
    f = r.function
    own = dict(zip(buffers, f.arguments, strict=True))
    with f.loop(0, f.length(own["out"]), r.lanes) as at:
        held: dict[str | float, Value] = {}
        for op, inputs in steps:
            for x in inputs:
                if x not in held:
                    held[x] = r.load(own[x], at) if isinstance(x, str) else f.constant(x, r.element)
            held["out"] = r.op(op, *(held[x] for x in inputs))
        r.store(held["out"], own["out"], at)
    return f


def add(kernel: Kernel, f: Function, buffers: Sequence[Value]) -> None:
    compute(kernel, f, ADD, dict(zip(("x", "y", "out"), buffers, strict=True)))


def scalar_add(kernel: Kernel, f: Function, buffers: Sequence[Value]) -> None:
    x, y, z = buffers
    f.barrier()
    with f.loop(0, f.length(z)) as i:
        f.store(f.load(x, i).apply("addf", f.load(y, i)), z, i)


def stream(
    target: str,
    body: Callable[[Kernel, Function, Sequence[Value]], None],
    cores: int,
    tile: int,
    depth: int,
    element: str = "f16",
    scale: int = 1,
) -> Kernel:
    """Each core takes its rows of two matrices through `depth` sets of buffers, into a third."""
    rows = SIDE // scale
    kernel = Kernel(target, cores, [zeros(element, rows, SIDE) for _ in "xyz"], scale)
    kernel.arrays[1] += element == "i32"  # Divisors.
    f = kernel.entry("AIV")
    room = max(tile * BYTES[element], 32768)
    core = f.query("block_idx")
    first, last = ((index * rows // cores) * SIDE for index in (core, core + 1))
    with (
        f.primed([("V", "MTE2"), ("MTE3", "V")], depth),
        f.loop(0, (last - first + (tile - 1)) // tile) as turn,
    ):
        start, side = first + turn * tile, turn % depth
        size = (last - start).apply("minui", tile)
        x, y, z = (f.buffer("ub", (side * 3 + i) * room, [size], element) for i in range(3))
        windows = [f.window(array, start, [size]) for array in f.arguments]
        f.flag("wait", "V", "MTE2", side)
        f.op("load", [windows[0]], x)
        f.op("load", [windows[1]], y)
        f.hand_over("MTE2", "V", side)
        f.flag("wait", "MTE3", "V", side)
        body(kernel, f, [x, y, z])
        _write_back(f, z, windows[2], side)
    return kernel


def _write_back(f: Function, buffer: Value, window: Value, side: Index) -> None:
    f.flag("set", "V", "MTE2", side)
    f.hand_over("V", "MTE3", side)
    f.op("store", [buffer], window)
    f.flag("set", "MTE3", "V", side)


def gelu(target: str, fused: bool) -> Kernel:
    """Each of 64 cores has 256 rows of 4096 columns, and takes two at a time."""
    rows, columns, tile = 256, 4096, 8192
    kernel = Kernel(target, 64, [zeros("f32", SIDE, SIDE) for _ in "xy"])
    f = kernel.entry("AIV")
    core = f.query("block_idx")
    corner = core % 32 * (rows * SIDE) + core // 32 * columns
    with f.primed([("V", "MTE2"), ("MTE3", "V")], 2), f.loop(0, rows // 2) as turn:
        side = turn % 2
        addresses = [(side + 2 * i) * (4 * tile) for i in range(2)]
        x, y = (f.buffer("ub", at, [2, columns], "f32") for at in addresses)
        flat_x, flat_y = (f.buffer("ub", at, [tile], "f32") for at in addresses)
        source, target_window = (
            f.window(array, corner + turn * (2 * SIDE), [2, columns], SIDE) for array in f.arguments
        )
        f.flag("wait", "V", "MTE2", side)
        f.op("load", [source], x)
        f.hand_over("MTE2", "V", side)
        f.flag("wait", "MTE3", "V", side)
        compute(kernel, f, GELU, {"x": flat_x, "out": flat_y}, fused)
        _write_back(f, y, target_window, side)
    return kernel


def repeated_add(target: str, addresses: Sequence[int]) -> Kernel:
    """A thousand additions of 4096 floats, with the operands at these addresses."""
    kernel = Kernel(target, 1, [])
    f = kernel.entry("AIV")
    x, y, z = (f.buffer("ub", address, [4096], "f32") for address in addresses)
    with f.loop(0, 1000):
        f.op("vadd", [x, y], z)
    return kernel
