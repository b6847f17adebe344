"""Tiles of i64 that come from memory have no known range, but seldom need more than 32 bits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from tilenpu._analysis.control_flow import uses_of
from tilenpu._analysis.elements import range_of_elements
from tilenpu._analysis.symbolic import Range
from tilenpu._driver import Pass
from tilenpu._ir import (
    before,
    clone,
    constant,
    constant_of,
    element_type,
    erase_dead_ops,
    find,
    is_elementwise,
    is_splat,
    is_tile,
    is_used,
    kernels,
    name_of,
    producer,
    recreate,
    replace,
    splat,
    splat_scalar,
    walk,
    with_element,
)
from tilenpu._ir.arith import Expr, predicate_of
from tilenpu._ir.control import branch
from tilenpu._ir.shapes import elements
from tilenpu._passes.buffer_instructions import FALLBACK, ON_SCALARS, executes
from tilenpu._passes.legalize.reductions import greatest
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_LEAST_ELEMENTS = 32
"""A scalar loop does fewer as soon as the test is over."""
_LIMIT = 2.0**30
"""Half of what i32 holds, so that the rounding of the bounds does not matter."""
_MOST_OPS = 32
_SHIFTS = ("arith.shli", "arith.shrsi")
_MOVES = ("tile.broadcast", "tile.reshape")

_BOUNDS: dict[str, Callable[..., Expr]] = {
    **dict.fromkeys(("arith.addi", "arith.subi"), Expr.__add__),
    "arith.muli": Expr.__mul__,
    **dict.fromkeys(("arith.maxsi", "arith.minsi", "arith.select"), Expr.maximum),
    **dict.fromkeys(("arith.andi", "arith.ori", "arith.xori"), lambda a, b: a.maximum(b) * 2 + 1),
    **dict.fromkeys((*_MOVES, "math.absi", "arith.divsi", "arith.shrsi"), lambda a, *_: a),
    "arith.remsi": Expr.minimum,
    "arith.shli": lambda a, amount: a * 2.0 ** (constant_of(amount.value) or 0),
}
"""A bound on the magnitude of an op's result, given those of its i64 operands."""


@dataclass(frozen=True)
class NarrowTestedIntegers(Pass, name="tile-narrow-tested-integers"):
    """Computes on tiles of i64 in 32-bit lanes, if a test at run time finds them small enough.

    Expects: `tile` kernels that fit a chip without 64-bit lanes, and are not yet legalised.
    Guarantees: exact results. The test bounds every intermediate value by the greatest
    magnitudes of the inputs, and the scalar loop runs if one may reach 2^30. What only addresses
    memory is left alone, as the scalar unit computes it on the way.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            roots = [op for op in walk(kernel) if _is_root(op)]
            if roots and any(map(_gives_undefined_elements, walk(kernel))):
                continue
            for op in reversed(roots):
                _narrow(op)
            if roots:
                _define_masked_elements(kernel)
                erase_dead_ops(kernel)


def _is_partial(op: tile.AccessOp) -> bool:
    return op.mask is not None or bool(op.lower or op.upper)


def _gives_undefined_elements(op: ir.OpView) -> bool:
    return isinstance(op, tile.AtomicOp) and is_used(op.result) and _is_partial(op)


def _define_masked_elements(kernel: ir.OpView) -> None:
    """The test branches on every element, also on those that a select or a mask drops later."""
    for op in [op for op in find(kernel, tile.LoadOp) if op.other is None]:
        if _is_partial(op):
            with before(op):
                zero = constant(0, element_type(op.result))
                replace(op, op.rebuild(other=zero, result=op.result.type).result)


def _is_wide(value: ir.Value) -> bool:
    return is_tile(value) and Expr(value).element == "i64"


def _is_step(op: ir.OpView | None) -> bool:
    """Whether the op takes i64 tiles, and would give the same on i32 if they were small."""
    name = name_of(op)
    if op is None or name not in (*_BOUNDS, "arith.cmpi", "arith.trunci", "arith.sitofp"):
        return False
    if not _is_wide(op.operands[-1]) or ON_SCALARS in op.attributes:
        return False
    if name in _SHIFTS:
        return constant_of(op.operands[1]) in range(31)
    return name != "arith.cmpi" or not predicate_of(op).startswith("u")


def _is_root(op: ir.OpView) -> bool:
    if not _is_step(op) or elements(op.result) < _LEAST_ELEMENTS:
        return False
    is_wide = _is_wide(op.result)
    uses = (use for use in uses_of(op.result) if not (is_wide and _is_step(use.op)))
    return not all(_only_addresses(*use) for use in uses)


def _only_addresses(op: ir.OpView, position: int) -> bool:
    if isinstance(op, tile.AccessOp):
        return position in (*op.operand_indices("indirect"), *op.operand_indices("mask"))
    is_passed_on = name_of(op) in (*_MOVES, "arith.andi", "arith.ori")
    return is_passed_on and all(_only_addresses(*use) for use in uses_of(op.result))


def _collect(op: ir.OpView, steps: dict[ir.Value, ir.OpView], inputs: dict[ir.Value, None]) -> None:
    """Adds the op behind those that make its operands."""
    for operand in filter(_is_wide, op.operands):
        maker = producer(operand)
        if maker is None or not _is_step(maker) or len(steps) + len(inputs) >= _MOST_OPS:
            inputs[operand] = None
        elif operand not in steps:
            steps[operand] = maker  # counts at once, and is put in order below
            _collect(maker, steps, inputs)
    steps.pop(op.result, None)
    steps[op.result] = op


def _narrow(root: ir.OpView) -> None:
    steps: dict[ir.Value, ir.OpView] = {}
    inputs: dict[ir.Value, None] = {}
    _collect(root, steps, inputs)
    if all(executes(op) or not is_elementwise(op) for op in steps.values()):
        return
    if any(abs(constant_of(value) or 0) >= _LIMIT for value in inputs):
        return

    def in_lanes() -> list[ir.Value]:
        narrow = {value: _low_half(value) for value in inputs}
        for result, op in steps.items():
            operands = [narrow.get(value, value) for value in op.operands]
            type = with_element(result, "i32") if _is_wide(result) else result.type
            is_same = name_of(op) == "arith.trunci" and type == operands[0].type
            [narrow[result]] = operands if is_same else recreate(op, operands, [type])
        found = Expr(narrow[root.result])
        return [(found.cast("extsi", "i64") if _is_wide(root.result) else found).value]

    def in_loop() -> list[ir.Value]:
        copies: dict[ir.Value, ir.Value] = {}
        for op in steps.values():
            clone(op, copies).attributes[FALLBACK] = ir.UnitAttr.get()
        return [copies[root.result]]

    with before(root):
        bounds = {value: _magnitude(value) for value in inputs}
        for result, op in steps.items():
            if _is_wide(result):
                bounds[result] = _BOUNDS[name_of(op)](
                    *(bounds[v] for v in op.operands if _is_wide(v))
                )
        is_small = reduce(Expr.maximum, bounds.values()) < _LIMIT
        [result] = branch(is_small.value, [root.result.type], in_lanes, in_loop)
    root.result.replace_all_uses_with(result)


def _extended(value: ir.Value) -> ir.Value | None:
    op = producer(value)
    is_extension = op is not None and name_of(op) == "arith.extsi"
    return (
        op.operands[0] if op and is_extension and element_type(op.operands[0]).width == 32 else None
    )


def _low_half(value: ir.Value) -> ir.Value:
    if (number := constant_of(value)) is not None:
        return constant(number, with_element(value, "i32"))
    if is_splat(value):
        return splat(Expr(splat_scalar(value)).cast("trunci", "i32").value, shape_of(value))
    source = _extended(value)
    return Expr(value).cast("trunci", "i32").value if source is None else source


def _magnitude(value: ir.Value) -> Expr:
    """The greatest of a tile, as an f32."""
    if (number := constant_of(value)) is not None:
        return Expr(constant(abs(number), "f32"))
    if is_splat(value):
        return Expr(splat_scalar(value)).cast("sitofp", "f32").apply("math.absf")
    if (source := _extended(value)) is not None:
        if (known := range_of_elements(source)).within(Range.signed(24)):
            return Expr(constant(max(-known.low, known.high), "f32"))
        value = source
    return greatest(Expr(value).cast("sitofp", "f32").apply("math.absf"))
