"""Indices that are wrapped or clamped only so that the loads of a ragged tile need no mask.

Triton's tutorial loads row `i % M`, and stores row `i` if `i < M`. The rows that wrap are spare:
nothing that is computed from them reaches memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tilenpu import _ir
from tilenpu._analysis.control_flow import Use, slots_of, uses_of
from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.symbolic import Atom, Symbolic
from tilenpu._driver import Pass, run_pipeline
from tilenpu._frontends.triton import tiles
from tilenpu._frontends.triton.analysis import is_natural_ramp
from tilenpu._ir.arith import Expr, predicate_of
from tilenpu_dialects import tt
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_LANE = Symbolic.of(Atom())
_LIMITERS = ("arith.remsi", "arith.minsi", "arith.select")
_RESHAPES = ("tt.expand_dims", "tt.reshape")
_LANEWISE = (
    *("tt.addptr", "tt.approx_divf", "tt.bitcast", "tt.broadcast", "tt.clampf", "tt.fp_to_fp"),
    *("tt.extern_elementwise", "tt.mulhiui", "tt.precise_divf", "tt.precise_sqrt"),
)
_DIVISIONS = ("arith.divsi", "arith.divui", "arith.remsi", "arith.remui")
_MOST_STEPS = 16
"""How far back an index or a mask is read."""


@dataclass(frozen=True)
class MaskSpareLanes(Pass, name="tt-mask-spare-lanes"):
    """Replaces `i % n`, `min(i, n - 1)` and `where(i < n, i, 0)` by `i`, and a mask on the loads.

    Expects: `tt` with no calls, descriptors or block pointers.
    Guarantees: this is done in kernels with a dot, where every store that the lanes with `i >= n`
    reach has `i < n` in its mask. For `%`, `i` must be made of program ids, counters and constants
    that are not negative; what divides those is taken to be positive.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        names = {_ir.name_of(op) for op in _ir.walk(module) if _is_dot_or_limiter(op)}
        if "tt.dot" not in names or len(names) == 1:
            return
        # The store's mask may compute the index anew, and from a counter of its own.
        run_pipeline(module, ["cse"])
        if sum(
            map(_count_by_index, [op for op in _ir.walk(module) if _ir.name_of(op) == "scf.for"])
        ):
            run_pipeline(module, ["canonicalize,cse"])
        for op in [op for op in _ir.walk(module) if _is_limiter(op)]:
            _unwrap(op)


@dataclass(frozen=True)
class KeepUnitModuli(Pass, name="tt-keep-unit-moduli"):
    """Keeps `i % 1` for `tt-mask-spare-lanes`. Triton makes a constant of a size that is 1.

    Expects: `tt`.
    Guarantees: in a module with a dot, such a modulus is a `tt.splat`, which MLIR does not fold.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        ops = list(filter(_is_dot_or_limiter, _ir.walk(module)))
        for op in ops if any(isinstance(op, tt.DotOp) for op in ops) else ():
            if _ir.name_of(op) == "arith.remsi" and _ir.constant_of(op.operands[1]) == 1:
                with _ir.before(op):
                    one = _ir.constant(1, _ir.element_type(op.result))
                    op.operands[1] = tt.SplatOp(one, result=op.result.type).result


def _count_by_index(loop: ir.OpView) -> int:
    """Replaces the counters that keep their distance from the loop's index. Returns how many."""
    index, replaced = _ir.blocks_of(loop)[0].arguments[0], 0
    for (first, following), (counter, _) in slots_of(loop):
        if counter.type != index.type:
            continue
        lower, step, start, now, then = (
            symbolic(value, wraps=False)
            for value in (*loop.operands[0:3:2], first.value, counter, following.value)
        )
        if then - now == step and (distance := (start - lower).number) is not None:
            with _ir.after_definition(counter), loop.location:
                counter.replace_all_uses_with((Expr(index) + distance).value)
            replaced += 1
    return replaced


def _is_dot_or_limiter(op: ir.OpView) -> bool:
    return isinstance(op, tt.DotOp) or _is_limiter(op)


def _is_limiter(op: ir.OpView) -> bool:
    return _ir.name_of(op) in _LIMITERS and len(_ir.long_axes(shape_of(op.result))) == 1


def _unwrap(op: ir.OpView) -> None:
    shape = shape_of(op.result)
    axis = shape.index(max(shape))
    if (found := _plain_index(op, axis)) is None:
        return
    index, room = found
    if (loads := _loads_of_spare_lanes(op, axis, room)) is None:
        return
    with _ir.before(op):
        is_inside = _is_inside(op, index)
    for load, axes in loads.items():
        with _ir.before(load):
            mask = load.mask
            for each in axes:
                more = _spread(is_inside, each, shape_of(load.result))
                mask = more if mask is None else (Expr(mask) & Expr(more)).value
            _ir.replace(load, load.rebuild(mask=mask, result=load.result.type).result)
    _ir.replace(op, index)


def _plain_index(op: ir.OpView, axis: int) -> tuple[ir.Value, Symbolic] | None:
    """The op gives this operand in the lanes where this expression is positive."""
    if _ir.name_of(op) == "arith.select":
        rooms = list(_rooms(op.operands[0], axis))
        is_comparison = _ir.name_of(_ir.producer(op.operands[0])) == "arith.cmpi"
        return (op.operands[1], rooms[0]) if rooms and is_comparison else None
    index, limit = op.operands
    first, last = _ramp(index, axis), _ramp(limit, axis)
    if first is None or last is None:
        return None
    if _ir.name_of(op) == "arith.minsi":
        return index, last - first + 1
    return (index, last - first) if is_natural_ramp(index) else None


def _is_inside(op: ir.OpView, index: ir.Value) -> ir.Value:
    if _ir.name_of(op) == "arith.select":
        return op.operands[0]
    predicate = "sle" if _ir.name_of(op) == "arith.minsi" else "slt"
    return Expr(index).compare(predicate, Expr(op.operands[1])).value


def _spread(flags: ir.Value, axis: int, shape: list[int]) -> ir.Value:
    line = [size if k == axis else 1 for k, size in enumerate(shape)]
    reshaped = tt.ReshapeOp(flags, result=_ir.shaped(line, "i1")).result
    return tt.BroadcastOp(reshaped, result=_ir.shaped(shape, "i1")).result


def _source_axis(op: ir.OpView, axis: int | None) -> tuple[ir.Value, int | None] | None:
    """The source of a broadcast or of a reshape that moves nothing, and that axis in it."""
    if not isinstance(op, tt.BroadcastOp) and _ir.name_of(op) not in _RESHAPES:
        return None
    before, after = shape_of(op.src), shape_of(op.result)
    if isinstance(op, tt.BroadcastOp):
        return op.src, axis if axis is not None and before[axis] > 1 else None
    axes = tiles.unit_axis_map(before, after)
    return None if axes is None else (op.src, None if axis is None else axes[axis])


def _ramp(value: ir.Value, axis: int | None, steps: int = _MOST_STEPS) -> Symbolic | None:
    """An element in terms of its lane along the axis, if it varies along no other."""
    op, element = _ir.producer(value), _ir.element_type(value)
    if op is None or not steps or str(element) not in ("i32", "i64"):
        return None
    if (number := _ir.constant_of(value)) is not None:
        return Symbolic.of(int(number))
    if isinstance(op, tt.SplatOp):
        return symbolic(op.src, wraps=False)
    if isinstance(op, tt.MakeRangeOp):
        return _LANE + op.start if axis == 0 else None
    if source := _source_axis(op, axis):
        return _ramp(*source, steps - 1)
    name = _ir.name_of(op)
    if name not in ("arith.addi", "arith.subi", "arith.muli", "arith.extsi"):
        return None
    first, *rest = (_ramp(operand, axis, steps - 1) for operand in op.operands)
    if first is None or not rest:
        return first
    if (second := rest[0]) is None:
        return None
    if name == "arith.muli":
        return first * second
    return first + second if name == "arith.addi" else first - second


def _rooms(mask: ir.Value, axis: int | None, steps: int = _MOST_STEPS) -> Iterator[Symbolic]:
    """Expressions that are positive wherever the mask holds."""
    op = _ir.producer(mask)
    if op is None or not steps:
        return
    if source := _source_axis(op, axis):
        yield from _rooms(*source, steps - 1)
    elif _ir.name_of(op) == "arith.andi":
        for operand in op.operands:
            yield from _rooms(operand, axis, steps - 1)
    elif _ir.name_of(op) == "arith.cmpi" and (test := predicate_of(op))[0] == "s":
        low, high = (_ramp(operand, axis) for operand in op.operands)
        if low is not None and high is not None:
            yield (high - low if test[1] == "l" else low - high) + int(test[2] == "e")


def _loads_of_spare_lanes(
    limiter: ir.OpView, axis: int, room: Symbolic
) -> dict[tt.LoadOp, list[int]] | None:
    """The loads that the spare lanes reach, and along which axes. None if memory could tell."""
    loads: dict[tt.LoadOp, list[int]] = {}
    pending = [(limiter.result, axis)]
    seen = set(pending)
    while pending:
        value, axis = pending.pop()
        if isinstance(op := _ir.producer(value), tt.LoadOp):
            loads.setdefault(op, []).append(axis)
        for use in uses_of(value):
            if _is_masked_write(use.op, axis, room):
                continue
            if (reached := _reached(use, axis, limiter)) is None:
                return None
            pending += (each for each in reached if each not in seen)
            seen.update(reached)
    return loads


def _is_masked_write(op: ir.OpView, axis: int, room: Symbolic) -> bool:
    if not isinstance(op, tt.StoreOp | tt.AtomicRMWOp) or any(map(_ir.is_used, op.results)):
        return False
    rooms = () if op.mask is None else _rooms(op.mask, axis)
    return any((each - room).range.high <= 0 for each in rooms)


def _reached(use: Use, axis: int, limiter: ir.OpView) -> list[tuple[ir.Value, int]] | None:
    """Where the lanes along an axis of an operand go. None if they mix, or cannot be followed."""
    op, name = use.op, _ir.name_of(use.op)
    if name.startswith("scf."):
        owner = op if len(op.regions) else op.parent.opview
        if _ir.is_inside(limiter, owner):  # beyond this, the index is another or none
            return None
        return [(v, axis) for slot in slots_of(owner) if use in slot.sources for v in slot.targets]
    moved = _moved_axis(use, axis)
    return None if moved is None else [(result, moved) for result in op.results]


def _moved_axis(use: Use, axis: int) -> int | None:
    op, name, rank = use.op, _ir.name_of(use.op), len(shape_of(use.value))
    if name in _DIVISIONS and use.position == 1:
        return None  # a masked lane would divide by zero
    if _ir.is_elementwise(op) or name in _LANEWISE or isinstance(op, tt.LoadOp):
        return axis
    if name in _RESHAPES:
        axes = tiles.unit_axis_map(shape_of(op.src), shape_of(op.result))
        return None if axes is None else axes.index(axis)
    if isinstance(op, tt.TransOp):
        return list(op.order).index(axis)
    if isinstance(op, tt.DotOp):
        return None if axis == (rank - 1, rank - 2, None)[use.position] else axis
    if isinstance(op, tt.ReduceOp | tt.ScanOp) and axis != op.axis:
        return axis - int(isinstance(op, tt.ReduceOp) and axis > op.axis)
    return None
