"""Vector functions of the 950: the examples softmax_high_performance and
simd_simt_high_performance, and what the element-wise kernels share."""

from collections.abc import Callable, Sequence

from .hivm import BYTES, Function, Index, Kernel, Value, element_of

_SIDE = 128
_LANES = 64


class Registers:
    """Writes a vector function on these buffers, all of one element type."""

    def __init__(self, kernel: Kernel, arguments: Sequence[Value]) -> None:
        core = "hivm.func_core_type = #hivm.func_core_type<AIV>"
        self.function = kernel.function(
            f"registers_{len(kernel.functions)}",
            [argument.type for argument in arguments],
            f"{core}, hivm.vector_function, no_inline",
        )
        self.element = element_of(arguments[0])
        self.lanes = 256 // BYTES[self.element]
        self.vector, self.mask = (f"vector<{self.lanes}x{x}>" for x in (self.element, "i1"))
        self.active = self.function.value(f"ave.hir.pge <ALL> : {self.mask}", self.mask)

    def count_lanes(self, at: Value, length: Index) -> None:
        """Makes the mask anew, as a loop does that may end in a part of a register."""
        f = self.function
        text = f"ave.hir.pltm {at}, {f.index(length)} : {self.mask}"
        self.active = f.value(text, self.mask)

    def load(self, buffer: Value, at: Index) -> Value:
        place = f"{buffer}[{self.function.index(at)}] : {buffer.type}"
        return self._value(f"vload <NORM> {place} into {self.vector}")

    def store(self, value: Value, buffer: Value, at: Index) -> None:
        self.function.emit(
            f"ave.hir.masked_store <NORM_B{8 * BYTES[self.element]}> "
            f"{buffer}[{self.function.index(at)}], {self.active}, {value}"
            f" : {buffer.type}, {self.mask}, {self.vector}"
        )

    def op(self, name: str, *operands: Value) -> Value:
        """Of registers, or of a register and a scalar."""
        scalar = operands[-1].type == self.element
        name, types = (
            (f"{name}s", f"{self.vector}, {self.element}") if scalar else (name, self.vector)
        )
        return self._value(
            f"{name} {', '.join(map(str, operands))}, {self.active} : {types}, {self.mask}"
        )

    def splat(self, number: float) -> Value:
        scalar = self.function.constant(number, self.element)
        return self._value(f"scalar_broadcast {scalar} : {self.element} -> {self.vector}")

    def reduce(self, kind: str, value: Value) -> Value:
        return self._value(f"reduction <{kind}>, {value}, {self.active} : {self._masked}")

    def spread(self, value: Value) -> Value:
        return self._value(f"vector_broadcast {value}, {self.active}, true : {self._masked}")

    def differ(self, left: Value, right: Value) -> Value:
        types = f"{self.vector}, {self.mask} -> {self.mask}"
        text = f"ave.hir.vcmp <NE> {left}, {right}, {self.active} : {types}"
        return self.function.value(text, self.mask)

    def both(self, left: Value, right: Value) -> Value:
        text = f"ave.hir.preg.and <b32> {left}, {right}, {self.active} : {self.mask}"
        return self.function.value(text, self.mask)

    def select(self, mask: Value, chosen: Value, other: Value) -> Value:
        return self._value(f"vsel {mask}, {chosen}, {other} : {self.mask}, {self.vector}")

    @property
    def _masked(self) -> str:
        return f"{self.vector}, {self.mask} -> {self.vector}"

    def _value(self, text: str) -> Value:
        return self.function.value(f"ave.hir.{text}", self.vector)


def floor_mod(kernel: Kernel, f: Function, buffers: Sequence[Value]) -> None:
    r = Registers(kernel, buffers)
    dividends, divisors, out = r.function.arguments
    zero, none, sign = r.splat(0), r.splat(-1), r.splat(-(1 << 31))
    length = r.function.length(out)
    with r.function.loop(0, length, r.lanes) as at:
        r.count_lanes(at, length)
        x, y = r.load(dividends, at), r.load(divisors, at)
        rest = r.select(
            r.differ(y, zero), r.op("vsub", x, r.op("vmul", y, r.op("vdiv", x, y))), none
        )
        signs_differ = r.differ(r.op("vand", rest, sign), r.op("vand", y, sign))
        adjusts = r.both(signs_differ, r.differ(rest, zero))
        r.store(r.select(adjusts, r.op("vadd", rest, y), rest), out, at)
    f.call(r.function, buffers)


def _on_chip(target: str) -> tuple[Kernel, Function, list[Value]]:
    """Only the time of pipe V was published, so nothing is loaded or stored."""
    kernel = Kernel(target, 1, [])
    f = kernel.entry("AIV")
    size = _SIDE * _SIDE
    return kernel, f, [f.buffer("ub", 4 * size * i, [size], "f32") for i in range(3)]


def _total(
    r: Registers, kind: str, source: Value, rows: Sequence[Index], masks: bool
) -> list[Value]:
    """Stands for each row's total: the same instructions, but the loop carries no value."""
    starts, full = [r.splat(0.0) for _ in rows], r.active
    with r.function.loop(0, _SIDE, _LANES) as column:
        if masks:
            r.count_lanes(column, _SIDE)
        for start, row in zip(starts, rows, strict=True):
            r.op(f"v{kind}", start, r.load(source, column + row))
    r.active = full
    return [r.reduce(kind, start) for start in starts]


def _along(
    r: Registers, rows: Sequence[Index], masks: bool, body: Callable[[int, Value], None]
) -> None:
    full = r.active
    with r.function.loop(0, _SIDE, _LANES) as column:
        if masks:
            r.count_lanes(column, _SIDE)
        for number, row in enumerate(rows):
            body(number, column + row)
    r.active = full


def fused_softmax(target: str, unrolled: int, masks: bool) -> Kernel:
    """One function takes `unrolled` rows at a time. With `masks`, each register has its own."""
    kernel, f, buffers = _on_chip(target)
    r = Registers(kernel, buffers)

    def scale_rows(kind: str, op: str, source: Value, out: Value) -> None:
        with r.function.loop(0, _SIDE * _SIDE, unrolled * _SIDE) as first:
            rows = [first + row * _SIDE for row in range(unrolled)]
            totals = [r.spread(total) for total in _total(r, kind, source, rows, masks)]
            _along(
                r,
                rows,
                masks,
                lambda i, at: r.store(r.op(op, r.load(source, at), totals[i]), out, at),
            )

    x, powers, y = r.function.arguments
    scale_rows("max", "vexpdif", x, powers)
    r.function.emit(f"ave.hir.membar {r.function.constant(0, 'i32')}")
    scale_rows("add", "vdiv", powers, y)
    f.call(r.function, buffers)
    return kernel


def unfused_softmax(target: str) -> Kernel:
    """Seven calls for each row."""
    kernel, f, _ = _on_chip(target)

    def call(op: str, *buffers: Value) -> None:
        r = Registers(kernel, buffers)
        *inputs, out = r.function.arguments
        if op in ("max", "add"):
            r.store(*_total(r, op, inputs[0], [0], masks=True), out, 0)
        elif op == "spread":
            value = r.spread(r.load(inputs[0], 0))
            _along(r, [0], True, lambda _, at: r.store(value, out, at))
        else:
            _along(
                r,
                [0],
                True,
                lambda _, at: r.store(r.op(op, *(r.load(x, at) for x in inputs)), out, at),
            )
        f.call(r.function, buffers)

    with f.loop(0, 4 * _SIDE * _SIDE, 4 * _SIDE) as row:
        x, powers, y = (
            f.buffer("ub", row + 4 * _SIDE * _SIDE * i, [_SIDE], "f32") for i in range(3)
        )
        call("max", x, powers)
        call("spread", powers, powers)
        call("vsub", x, powers, powers)
        call("vexp", powers, powers)
        call("add", powers, y)
        call("spread", y, y)
        call("vdiv", powers, y, y)
    return kernel
