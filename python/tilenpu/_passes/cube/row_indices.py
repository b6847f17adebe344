"""Computes the offsets and the mask of gathered rows on the scalar unit, a run of rows at a time.

Within a run every tile of integers that leads to them is linear in the row. A run ends where a
quotient or a comparison changes, or where another index has to be loaded.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from tilenpu._analysis.layout import slice_of
from tilenpu._builders import elements
from tilenpu._ir import (
    build,
    constant,
    constant_of,
    element_type,
    is_elementwise,
    is_splat,
    is_tile,
    long_axes,
    name_of,
    producer,
    splat_scalar,
)
from tilenpu._ir.arith import (
    Expr,
    Index,
    add,
    index_expr,
    is_number,
    known,
    mul,
    predicate_of,
    sub,
    to_index,
)
from tilenpu._ir.control import branch
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_MOST_OPS = 64
_ENDLESS = 1 << 30
_VIEWS = ("tile.reshape", "tile.broadcast", "tile.transpose", "tensor.extract_slice")
_QUOTIENTS = ("arith.divsi", "arith.divui")
_REMAINDERS = ("arith.remsi", "arith.remui")
_SHIFTS = ("arith.shrsi", "arith.shrui")
_EXTREMA = {"arith.minsi": "slt", "arith.maxsi": "sgt"}


def recipe_of(choosers: list[ir.Value]) -> list[ir.OpView] | None:
    """The ops that make these tiles, each after its operands, if the scalar unit can run them."""
    found: dict[ir.OpView, None] = {}
    seen: set[ir.Value] = set()

    def visit(value: ir.Value) -> bool:
        if not is_tile(value) or value in seen:
            return True
        seen.add(value)
        op = producer(value)
        if op is None or len(seen) > _MOST_OPS or not _is_readable(op):
            return False
        is_whole = all(map(visit, op.operands))
        found[op] = None
        return is_whole

    return list(found) if all(map(visit, choosers)) else None


def _is_readable(op: ir.OpView) -> bool:
    if len(op.results) != 1 or len(long_axes(shape_of(op.result))) > 1:
        return False
    if not isinstance(element_type(op.result), ir.IntegerType):
        return False
    if name_of(op) == "tensor.extract_slice":
        return all(is_number(step, 1) for step in slice_of(op)[2])
    is_source = isinstance(op, tile.ArangeOp | tile.LoadOp) or is_splat(op.result)
    return is_source or name_of(op) in _VIEWS or is_elementwise(op)


@dataclass(frozen=True)
class Lane:
    """One element of a tile."""

    value: Expr
    step: Index = 0
    """By how much the next one is greater, within the run."""

    @property
    def moves(self) -> bool:
        return not is_number(self.step, 0)

    @property
    def index(self) -> Index:
        return to_index(self.value.value)


@dataclass
class Run:
    """The rows from `first` on, for as long as all that was read from them stays linear."""

    first: Index
    rooms: list[Index] = field(default_factory=list)
    """It is no longer than any of these, which are all positive."""
    _lanes: dict[tuple[ir.Value, Index], Lane] = field(default_factory=dict)

    @property
    def is_one_row(self) -> bool:
        return any(is_number(room, 1) for room in self.rooms)

    def read(self, value: ir.Value, at: Index | None = None) -> Lane:
        """Builds the run's first element of a tile that has a recipe."""
        if not is_tile(value):
            return Lane(Expr(value))
        key = value, (self.first if at is None else at) if long_axes(shape_of(value)) else 0
        if key not in self._lanes:
            self._lanes[key] = self._compute(value.owner.opview, key[1])
        return self._lanes[key]

    def _compute(self, op: ir.OpView, at: Index) -> Lane:
        step = len(long_axes(shape_of(op.result)))
        if is_splat(op.result):
            return Lane(Expr(splat_scalar(op.result)))
        if isinstance(op, tile.ArangeOp):
            return Lane(Expr(op.start) + index_expr(at).cast("index_cast", "i32"), step)
        if isinstance(op, tile.LoadOp):
            return self._load(op, at)
        if name_of(op) in _VIEWS:
            source = shape_of(op.operands[0])
            if name_of(op) == "tensor.extract_slice":
                at = add(at, slice_of(op)[0][source.index(max(source))])
            lane = self.read(op.operands[0], at)
            return lane if step else Lane(lane.value)
        operands = [self.read(operand, at) for operand in op.operands]
        scalars = [each.value.value for each in operands]
        kept = {key: each for key, each in op.attributes.items() if not key.startswith("tile.")}
        value = Expr(build(name_of(op), scalars, element_type(op.result), **kept))
        if not any(each.moves for each in operands):
            return Lane(value)
        rule = _RULES.get(name_of(op))
        # Shorter integers wrap too soon to be taken for ramps.
        is_wide = value.width >= 32 or name_of(op) == "arith.cmpi"
        found = rule(self, op, *operands) if rule and is_wide else None
        if found is None:
            self.rooms.append(1)
        return Lane(value, 0 if found is None else found)

    def _load(self, op: tile.LoadOp, at: Index) -> Lane:
        offset, step, tests = known(op.offset), 0, []
        for axis, size in enumerate(shape_of(op.result)):
            index = Lane(index_expr(at), 1) if size > 1 else Lane(index_expr(0))
            stride = known(op.strides[axis]) if size > 1 else 0
            offset, step = add(offset, mul(at, stride)), add(step, stride)
            for bounds, predicate in (op.lower, "sge"), (op.upper, "slt"):
                if bounds:
                    self.until_equal(index, Lane(Expr(bounds[axis])))
                    tests.append(index.value.compare(predicate, Expr(bounds[axis])))
        if op.indirect is not None:
            moved = self.read(op.indirect, at)
            offset, step = add(offset, moved.index), add(step, moved.step)
        if op.mask is not None:
            tests.append(self.read(op.mask, at).value)
        if not is_number(step, 0):
            self.rooms.append(1)
        if not tests:
            return Lane(Expr(elements.load(op.base, [offset])))
        for test in tests[1:]:
            tests[0] &= test
        type = element_type(op.result)
        [loaded] = branch(
            tests[0].value,
            [type],
            lambda: [elements.load(op.base, [offset])],
            lambda: [constant(0, type) if op.other is None else op.other],
        )
        return Lane(Expr(loaded))

    def until_equal(self, a: Lane, b: Lane) -> None:
        """Ends the run before the order of the two changes."""
        closing = sub(a.step, b.step)
        if not isinstance(closing, int):
            self.rooms.append(1)
        elif closing:
            gap = index_expr(sub(b.index, a.index) if closing > 0 else sub(a.index, b.index))
            rows = gap if abs(closing) == 1 else (gap - 1) / abs(closing) + 1
            self.rooms.append((gap < 0).select(gap.like(_ENDLESS), rows.maximum(1)).value)

    def until_multiple(self, dividend: Lane, divisor: Index) -> bool:
        """Ends the run before a quotient changes. False if that cannot be told."""
        if not is_number(dividend.step, 1):
            return False
        x, n = index_expr(dividend.index), index_expr(divisor)
        room = n - x.apply("arith.remsi", n.maximum(1))
        self.rooms.append(((x >= 0) & (n > 0)).select(room, 1).value)
        return True


def _product(run: Run, op: ir.OpView, a: Lane, b: Lane) -> Index | None:
    if a.moves and b.moves:
        return None
    return mul(a.step, b.index) if a.moves else mul(b.step, a.index)


def _shifted_left(run: Run, op: ir.OpView, a: Lane, b: Lane) -> Index | None:
    bits = constant_of(op.operands[1])
    return mul(a.step, 1 << int(bits)) if bits is not None and 0 <= bits < 31 else None


def _divided(run: Run, op: ir.OpView, a: Lane, b: Lane) -> Index | None:
    if b.moves or not run.until_multiple(a, b.index):
        return None
    return int(name_of(op) in _REMAINDERS)


def _shifted_right(run: Run, op: ir.OpView, a: Lane, b: Lane) -> Index | None:
    bits = constant_of(op.operands[1])
    is_division = bits is not None and 0 <= bits < 31
    return 0 if is_division and run.until_multiple(a, 1 << int(bits or 0)) else None


def _low_bits(run: Run, op: ir.OpView, a: Lane, b: Lane) -> Index | None:
    size = int(constant_of(op.operands[1]) or 0) + 1
    is_remainder = 1 < size < _ENDLESS and size.bit_count() == 1
    return 1 if is_remainder and run.until_multiple(a, size) else None


def _compared(run: Run, op: ir.OpView, a: Lane, b: Lane) -> Index | None:
    if predicate_of(op).startswith("u"):
        return None
    run.until_equal(a, b)
    return 0


def _chosen(run: Run, op: ir.OpView, flag: Lane, a: Lane, b: Lane) -> Index:
    if isinstance(a.step, int) and is_number(b.step, a.step):
        return a.step
    return flag.value.select(index_expr(a.step), index_expr(b.step)).value


def _extreme(run: Run, op: ir.OpView, a: Lane, b: Lane) -> Index:
    run.until_equal(a, b)
    return _chosen(run, op, Lane(a.value.compare(_EXTREMA[name_of(op)], b.value)), a, b)


_RULES: dict[str, Callable[..., Index | None]] = {
    "arith.addi": lambda run, op, a, b: add(a.step, b.step),
    "arith.subi": lambda run, op, a, b: sub(a.step, b.step),
    "arith.muli": _product,
    "arith.shli": _shifted_left,
    "arith.andi": _low_bits,
    "arith.cmpi": _compared,
    "arith.select": _chosen,
    **dict.fromkeys(("arith.extsi", "arith.trunci"), lambda run, op, a: a.step),
    **dict.fromkeys((*_QUOTIENTS, *_REMAINDERS), _divided),
    **dict.fromkeys(_SHIFTS, _shifted_right),
    **dict.fromkeys(_EXTREMA, _extreme),
}
"""The step of an op's result, if any operand has one. None ends the run after one row."""
