"""Decides what runs on the cube core, and makes the traffic to and from it explicit."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilenpu._driver import AliasAware, remark
from tilenpu._driver.remarks import retract
from tilenpu._ir import (
    after_definition,
    ancestors,
    before,
    by_name,
    clone,
    constant,
    element_type,
    erase_dead_ops,
    find,
    is_inside,
    is_tile,
    kernels,
    name_of,
    producer,
    rewrite,
    users,
    walk,
)
from tilenpu._ir.arith import Expr, index_value
from tilenpu._ir.shapes import dense_strides
from tilenpu._passes.buffer_instructions import ON_SCALARS
from tilenpu._passes.cube import capabilities as cube
from tilenpu._passes.cube.direct_paths import CROSSING
from tilenpu._passes.cube.row_indices import recipe_of
from tilenpu._targets import target_of
from tilenpu_dialects import tile
from tilenpu_dialects.hivm.cube import ACCUMULATORS
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_BY_PARTS = "this load moves one"
_LOADED_BY_VECTOR = (
    "the vector core loads this for the cube, which needs contiguous rows, zeros as padding, and "
    "indices that are plain arithmetic on arrays that the kernel never writes"
)


@dataclass(frozen=True)
class PlaceDots(AliasAware, name="tile-place-dots"):
    """Gives the cube core each dot, with the loads, accumulation and stores that it can do itself.

    Expects: `tile` kernels.
    Guarantees: the cube's ops are marked `tile.cube`, and tiles pass between them and other ops
    only through `tile.workspace`, marked `tile.crossing` if the chip has paths that can bypass it.
    A kernel with dots is marked `tile.mixed`, or `tile.cube` if the vector cores have nothing to
    do. The indices of rows that the cube gathers are marked `tile.on_scalars` too. Dots of types
    that the cube lacks stay unmarked.
    """

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            if not find(kernel, tile.DotOp):
                continue
            rewrite(kernel, normalize_dots)
            erase_dead_ops(kernel)
            placer = _Placer()
            for op in list(walk(kernel)):
                placer.start_accumulators(op)
            erase_dead_ops(kernel)
            ops = list(walk(kernel))
            if any(map(_is_on_cube, ops)):
                mark = tile.MIXED if any(map(_needs_vector_core, ops)) else tile.CUBE
                kernel.attributes[mark] = ir.UnitAttr.get()


def _is_on_cube(op: ir.OpView) -> bool:
    return tile.CUBE in op.attributes


def _on_cube(op: ir.OpView) -> ir.OpView:
    op.attributes[tile.CUBE] = ir.UnitAttr.get()
    return op


def _copy_to_cube(op: ir.OpView, operands: dict[ir.Value, ir.Value]) -> ir.Value:
    """The original stays for as long as the vector core needs it."""
    with before(op):
        return _on_cube(clone(op, operands)).result


def _gather_on_cube(op: tile.LoadOp) -> ir.Value:
    """The cube gets tiles of indices of its own, outside the loops that do not change them."""
    copies: dict[ir.Value, ir.Value] = {}
    for step in recipe_of(cube.choosers_of(op)) or ():
        place, operands = op, [copies.get(value, value) for value in step.operands]
        for outer in ancestors(op)[1:]:
            if name_of(outer) != "scf.for" or any(is_inside(value, outer) for value in operands):
                break
            place = outer
        with before(place):
            _on_cube(clone(step, copies)).attributes[ON_SCALARS] = ir.UnitAttr.get()
        if isinstance(step, tile.LoadOp):
            retract(step, _BY_PARTS)
    retract(op, _BY_PARTS)
    remark(op, "the cube copies this itself, one copy for each run of evenly spaced rows")
    return _copy_to_cube(op, copies)


def _needs_vector_core(op: ir.OpView) -> bool:
    if _is_on_cube(op) or name_of(op).startswith("scf."):
        return False
    has_effects = name_of(op) in ("memref.store", "tile.atomic", "tile.print", "tile.assert")
    return has_effects or any(map(is_tile, (*op.operands, *op.results)))


def _in_cube_types(op: tile.DotOp) -> ir.Value | None:
    """Widens the operands to a type that the cube has, or else to the accumulator's."""
    lhs, rhs, acc = map(Expr, (op.lhs, op.rhs, op.acc))
    if acc.element == "f32" and cube.takes_as_is(op, op.lhs) and cube.takes_as_is(op, op.rhs):
        return None
    factors = {"f16" if each.element.startswith("f8") else each.element for each in (lhs, rhs)}
    common = factors.pop() if len(factors) == 1 else "f32" if acc.is_float else acc.element
    product = ACCUMULATORS.get(common)
    if product is None or acc.width > 32:
        common = product = acc.element
    if (lhs.element, rhs.element, acc.element) == (common, common, product):
        return None
    extend, narrow = ("extf", "truncf") if acc.is_float else ("extsi", "trunci")
    wide = [lhs.cast(extend, common), rhs.cast(extend, common), acc.cast(extend, product)]
    if cube.is_zero(op.acc):
        wide[2] = Expr(constant(0, wide[2].value.type))
    return Expr(tile.DotOp(*(each.value for each in wide)).result).cast(narrow, acc.element).value


def _addition_into_dot(op: ir.OpView) -> ir.Value | None:
    """`x + dot(a, b, 0)` is `dot(a, b, x)`, which may stay in the accumulator."""
    for other, product in (op.operands, reversed(op.operands)):
        dot = producer(product)
        if cube.is_cube_dot(dot) and cube.is_zero(dot.acc) and cube.only_use(product) is not None:
            with dot.location:
                return tile.DotOp(dot.lhs, dot.rhs, other).result
    return None


normalize_dots = by_name(
    {
        "tile.dot": [_in_cube_types],
        **dict.fromkeys(("arith.addf", "arith.addi"), (_addition_into_dot,)),
    }
)


def _through_workspace(value: ir.Value) -> tuple[tile.StoreOp, tile.LoadOp]:
    shape = shape_of(value)
    buffer = ir.MemRefType.get([math.prod(shape)], element_type(value))
    workspace = tile.WorkspaceOp(result=buffer)
    if target_of(workspace).has_direct_paths:
        workspace.attributes[CROSSING] = ir.UnitAttr.get()
    address = {
        "base": workspace.result,
        "offset": index_value(0),
        "strides": list(map(index_value, dense_strides(shape))),
    }
    return tile.StoreOp(value=value, **address), tile.LoadOp(result=value.type, **address)


class _Placer:
    """Follows each accumulator from its start, through dots and loops, to where it is read."""

    def __init__(self) -> None:
        self._in_l1: dict[tuple[ir.Value, bool], ir.Value] = {}

    def start_accumulators(self, op: ir.OpView) -> None:
        if _is_on_cube(op) or not (name_of(op) == "scf.for" or cube.is_cube_dot(op)):
            return
        for use in op.op_operands:
            initial = op.operands[use.operand_number]
            if not is_tile(initial) or cube.accumulates_into(use) is None:
                continue
            if cube.is_zero(initial) or cube.bias_of(initial) is not None:
                self._start(op, use)
            elif isinstance(op, tile.DotOp):
                self._add_afterwards(op)
                self._start(op, use)

    def _add_afterwards(self, dot: tile.DotOp) -> None:
        """The cube cannot load an accumulator, so the vector core adds it to the product."""
        with after_definition(dot.result), dot.location:
            total = (Expr(dot.acc) + Expr(dot.result)).value
        dot.result.replace_all_uses_except(total, total.owner.operation)
        with before(dot):
            dot.acc = constant(0, dot.result.type)

    def _start(self, op: ir.OpView, use: ir.OpOperand) -> None:
        initial = op.operands[use.operand_number]
        row = cube.bias_of(initial)
        bias = None if row is None else self._operand(row, op, is_matrix=False)
        with before(op):
            zero = constant(0, initial.type) if bias is None else None
            start = tile.BroadcastOp(bias, result=initial.type) if zero is None else producer(zero)
        op.operands[use.operand_number] = _on_cube(start).result
        self._leave(self._follow(use))

    def _follow(self, use: ir.OpOperand) -> ir.Value:
        """Places the dots that accumulate in place from this use on, and returns their sum."""
        while (value := cube.accumulates_into(use)) is not None:
            total, op = value, use.owner.opview
            if isinstance(op, tile.DotOp):
                _on_cube(op)
                op.lhs, op.rhs = self._operand(op.lhs, op), self._operand(op.rhs, op)
            else:
                carried = op.regions[0].blocks[0].arguments[1 + value.result_number]
                self._follow(cube.only_use(carried))
            use = cube.only_use(value)
        return total

    def _operand(self, value: ir.Value, user: ir.OpView, is_matrix: bool = True) -> ir.Value:
        """The same tile, in the cube's L1 buffer."""
        if (value, is_matrix) not in self._in_l1:
            self._in_l1[value, is_matrix] = self._fetch(value, user, is_matrix)
        return self._in_l1[value, is_matrix]

    def _fetch(self, value: ir.Value, user: ir.OpView, is_matrix: bool) -> ir.Value:
        op = producer(value)
        if is_matrix and cube.swaps_rows_and_columns(op):
            return _copy_to_cube(op, {op.source: self._operand(op.source, user)})
        if is_matrix and cube.loads_directly(op):
            return _copy_to_cube(op, {})
        if is_matrix and cube.gathers_directly(op):
            return _gather_on_cube(op)
        if not is_matrix and isinstance(op, tile.ReshapeOp):
            row = producer(op.source)
            if cube.loads_directly(row) and len(row.strides) == 1:
                return _copy_to_cube(op, {op.source: _copy_to_cube(row, {})})
        if isinstance(op, tile.LoadOp):
            remark(op, _LOADED_BY_VECTOR)
        with after_definition(value), user.location:
            return _on_cube(_through_workspace(value)[1]).result

    def _leave(self, accumulator: ir.Value) -> None:
        """Writes a finished accumulator out: to its destination, or else for the vector core."""
        epilogue = cube.epilogue_of(accumulator)
        value = epilogue[-1].result if epilogue else accumulator
        for op in epilogue:
            _on_cube(op)
            with before(op):
                for position, operand in enumerate(op.operands):
                    if cube.is_zero(operand):
                        op.operands[position] = _on_cube(producer(constant(0, operand.type))).result
        readers = users(value)
        if all(cube.stores_directly(op) and op.value == value for op in readers):
            for op in readers:
                _on_cube(op)
            return
        with after_definition(value), value.owner.location:
            store, load = _through_workspace(value)
        value.replace_all_uses_except(load.result, _on_cube(store).operation)
