"""The StableHLO ops that its own conversion to linalg leaves, or would get wrong."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import reduce

from tilenpu._importers.orders import first_in_order, gathered
from tilenpu._importers.scatters import scatter
from tilenpu._importers.tensors import Point, as_index, elementwise, read, sizes_of
from tilenpu._ir import (
    Rule,
    blocks_of,
    build,
    by_name,
    element_type,
    inline,
    name_of,
    producer,
    rewrite,
    users,
)
from tilenpu._ir.arith import Expr, index_expr
from tilenpu._ir.control import branch, while_loop
from tilenpu_dialects.mlir import ir

_ANNOTATIONS = ("Sharding", "LayoutConstraint", "annotate_device_placement")


def expand_stablehlo(module: ir.Operation) -> None:
    rules: dict[str, Rule] = {
        "case": _case,
        "convert": _saturating_convert,
        "convolution": _unsigned_product,
        "custom_call": _custom_call,
        "dot_general": _unsigned_product,
        "if": _if,
        "optimization_barrier": lambda op: list(op.operands),
        "scatter": _scatter,
        "sort": _sort,
        "while": _while,
    }
    rewrite(module, by_name({f"stablehlo.{name}": [rule] for name, rule in rules.items()}))


def _is_unsigned(x: ir.Value) -> bool:
    return str(element_type(x)).startswith("u")


def _retyped(x: ir.Value, type: ir.Type) -> ir.Value:
    """The same bits. The cast goes once all integers are signless."""
    return x if x.type == type else build("builtin.unrealized_conversion_cast", [x], type)


def _signless_type(x: ir.Value) -> ir.Type:
    element = ir.Type.parse(str(element_type(x)).removeprefix("u"))
    return ir.RankedTensorType.get(x.type.shape, element)


def _signless(x: ir.Value) -> ir.Value:
    return _retyped(x, _signless_type(x))


def _scalar(x: ir.Value) -> Expr:
    return read(_signless(x), [])


def _while(op: ir.OpView) -> Sequence[ir.Value]:
    test, body = blocks_of(op)

    def run(block: ir.Block, carried: list[ir.Value]) -> list[ir.Value]:
        return inline(block, list(map(_retyped, carried, block.arguments.types)))

    results = while_loop(
        list(map(_signless, op.operands)),
        lambda carried: _scalar(*run(test, carried)).value,
        lambda carried: list(map(_signless, run(body, carried))),
    )
    return list(map(_retyped, results, op.results.types))


def _first_that_holds(op: ir.OpView, holds: Callable[[int], Expr]) -> Sequence[ir.Value]:
    """Runs one of the op's branches, and the last if no other."""
    blocks, types = blocks_of(op), list(map(_signless_type, op.results))

    def starting_at(k: int) -> Sequence[ir.Value]:
        def taken() -> list[ir.Value]:
            return list(map(_signless, inline(blocks[k], [])))

        is_last = k + 1 == len(blocks)
        return (
            taken() if is_last else branch(holds(k).value, types, taken, lambda: starting_at(k + 1))
        )

    return list(map(_retyped, starting_at(0), op.results.types))


def _if(op: ir.OpView) -> Sequence[ir.Value]:
    return _first_that_holds(op, lambda _: _scalar(op.operands[0]))


def _case(op: ir.OpView) -> Sequence[ir.Value]:
    return _first_that_holds(op, _scalar(op.operands[0]).equals)


def _custom_call(op: ir.OpView) -> Sequence[ir.Value] | None:
    target = op.attributes["call_target_name"].value
    if target != "shape_assertion":
        return list(op.operands) if target in _ANNOTATIONS else None
    message = op.attributes["error_message"].value.partition(".")[0]
    holds = _scalar(op.operands[0]).value
    ir.Operation.create("cf.assert", [], [holds], {"msg": ir.StringAttr.get(message)})
    return []


def _saturating_convert(op: ir.OpView) -> ir.Value | None:
    """StableHLO leaves floats out of range open, but JAX and TensorFlow saturate, and NaN is 0."""
    [x], to = op.operands, _signless_type(op.result).element_type
    is_integer = isinstance(to, ir.IntegerType) and to.width > 1
    if not (isinstance(element_type(x), ir.FloatType) and is_integer):
        return None
    is_unsigned = _is_unsigned(op.result)
    end: int = 1 << to.width - (not is_unsigned)
    low = 0 if is_unsigned else -end

    def convert(given: Expr) -> Expr:
        value = given.cast("extf", "f32") if given.width < 32 else given
        is_below: Expr = value < end
        inside = is_below.select(value.maximum(low), 0)
        integer = inside.cast("fptoui" if is_unsigned else "fptosi", to)
        return (value >= end).select(integer.like(-1 if is_unsigned else end - 1), integer)

    return _retyped(elementwise([x], to, convert), op.result.type)


def _unsigned_product(op: ir.OpView) -> ir.Value | None:
    """linalg would extend narrow factors as if they had a sign."""
    wide = element_type(op.result)
    if not any(_is_unsigned(x) and element_type(x) != wide for x in op.operands):
        return None
    types = (ir.RankedTensorType.get(x.type.shape, wide) for x in op.operands)
    factors = [
        build("stablehlo.convert", [x], type) for x, type in zip(op.operands, types, strict=True)
    ]
    return build(name_of(op), factors, op.result.type, **dict(op.attributes.items()))


def _made_by(value: ir.Value, name: str) -> list[ir.Value]:
    """The operands of that op, if it gives the value."""
    op = producer(value)
    return list(op.operands) if op and name_of(op) == f"stablehlo.{name}" else []


def _keyword(value: ir.Value, attribute: str) -> str:
    return str(value.owner.attributes.get(attribute)).rpartition(" ")[2].rstrip(">")


def _without_signs_of_zero_and_nan(value: ir.Value) -> ir.Value | None:
    """The operand, if the value is what JAX compares in its place."""
    x = None
    for direction, replacement in (("NE", "nan"), ("EQ", "0.0")):
        if not (choice := _made_by(value, "select")):
            return None
        test, chosen, value = choice
        compared = _made_by(test, "compare")
        if _keyword(test, "comparison_direction") != direction if compared else True:
            return None
        x = compared[0] if x is None else x
        other_fits = compared[1] == x if direction == "NE" else _number(compared[1]) == "0.0"
        if compared[0] != x or not other_fits or _number(chosen) != replacement:
            return None
    return x if value == x else None


def _number(value: ir.Value) -> str:
    op = producer(value)
    is_constant = op is not None and name_of(op) == "stablehlo.constant"
    return str(op.attributes["value"].get_splat_value().value) if op and is_constant else ""


_Key = tuple[int, str, bool]
"""An operand, the direction of its comparison, and whether that tells -0 from 0."""


def _key(test: ir.Value, arguments: list[ir.Value]) -> _Key | None:
    sides = _made_by(test, "compare")
    plain = [each for side in sides if (each := _without_signs_of_zero_and_nan(side)) is not None]
    for operand in range(len(arguments) // 2):
        if (plain or sides) == arguments[2 * operand : 2 * operand + 2]:
            is_total = not plain and _keyword(test, "compare_type") == "TOTALORDER"
            return operand, _keyword(test, "comparison_direction"), is_total
    return None


def _keys(test: ir.Value, arguments: list[ir.Value]) -> list[_Key] | None:
    """Of a comparator `a < b`, or `a < b or (a == b and ...)`."""
    first, *later = _made_by(test, "or") or [test]
    key = _key(first, arguments)
    if key is None or key[1] not in ("LT", "GT"):
        return None
    if not later:
        return [key]
    tie = _made_by(later[0], "and")
    others = tie and _key(tie[0], arguments) == (key[0], "EQ", key[2]) and _keys(tie[1], arguments)
    return [key, *others] if others else None


def _total_order(x: ir.Value, to: ir.Type | str) -> ir.Value:
    """Floats to the integers that are in their total order, or back."""

    def flip(value: Expr) -> Expr:
        bits = value.cast("bitcast", f"i{value.width}")
        return (bits < 0).select(bits ^ (1 << bits.width - 1) - 1, bits).cast("bitcast", to)

    return elementwise([x], to, flip)


def _sort(op: ir.OpView) -> Sequence[ir.Value] | None:
    """A stable sort by each key, from the last to the first."""
    [block], rank = blocks_of(op), op.operands[0].type.rank
    if not (keys := _keys(block.operations[-1].operands[0], list(block.arguments))):
        return None
    axis = getattr(op.attributes.get("dimension"), "value", -1) % rank
    count = _longest_prefix_used(op, axis) if len(keys) == 1 else None
    columns = list(map(_signless, op.operands))
    is_iota = [_is_iota(x, axis) for x in op.operands]
    for operand, direction, is_total in reversed(keys):
        x, element = columns[operand], element_type(columns[operand])
        is_total = is_total and isinstance(element, ir.FloatType)
        key = _total_order(x, f"i{element.width}") if is_total else x
        is_unsigned = _is_unsigned(op.operands[operand])
        values, places = first_in_order(key, axis, count, direction == "GT", is_unsigned)
        columns = [
            places if is_iota[k] else gathered(x, axis, places) for k, x in enumerate(columns)
        ]
        columns[operand] = _total_order(values, element) if is_total else values
        is_iota = [False] * len(columns)
    if count is None:
        return list(map(_retyped, columns, op.results.types))
    for new, old in zip(columns, op.results, strict=True):
        for user in users(old):
            user.operands[0] = _retyped(
                new, ir.RankedTensorType.get(new.type.shape, element_type(old))
            )
    return list(op.operands)


def _is_iota(x: ir.Value, axis: int) -> bool:
    is_iota = name_of(producer(x)) == "stablehlo.iota" and str(element_type(x)) == "i32"
    return is_iota and x.owner.attributes["iota_dimension"].value == axis


def _longest_prefix_used(op: ir.OpView, axis: int) -> int | None:
    """A top-k is a sort and slices."""
    readers = [user for result in op.results for user in users(result)]
    if any(name_of(user) != "stablehlo.slice" for user in readers):
        return None
    return max((user.attributes["limit_indices"][axis] for user in readers), default=None)


def _combiner(op: ir.OpView) -> str | None:
    """That of `graph.scatter`, where replacing is the empty name."""
    [block], element = blocks_of(op), element_type(op.operands[0])
    [result], arguments = block.operations[-1].operands, list(block.arguments)
    if result == arguments[1]:
        return ""
    if isinstance(element, ir.FloatType):
        names = {"add": "addf", "multiply": "mulf", "maximum": "maximumf", "minimum": "minimumf"}
    else:
        sign = "u" if _is_unsigned(op.operands[0]) or element.width == 1 else "s"
        names = {"add": "addi" if element.width > 1 else "ori", "multiply": "muli"}
        names |= {"maximum": f"max{sign}i", "minimum": f"min{sign}i", "and": "andi", "or": "ori"}
    return next((names[n] for n in names if set(_made_by(result, n)) == set(arguments)), None)


def _scatter(op: ir.OpView) -> ir.Value | None:
    """A window that is not wholly inside the destination is dropped."""
    if len(op.operands) != 3 or (combiner := _combiner(op)) is None:
        return None
    x, indices, updates = map(_signless, op.operands)
    if element_type(op.result) != element_type(op.operands[0]):
        return None
    text = str(op.attributes["scatter_dimension_numbers"])

    def numbers(field: str) -> list[int]:
        found = re.search(rf"\b{field} = (\[.*?\]|\d+)", text)
        return list(map(int, re.findall(r"\d+", found[1]))) if found else []

    [vector], batches = numbers("index_vector_dim") or [0], numbers("input_batching_dims")
    whole = [k for k in range(x.type.rank) if k not in (*numbers("inserted_window_dims"), *batches)]
    windows = dict(zip(numbers("update_window_dims"), whole, strict=True))
    axes = [windows.get(k, -1) for k in range(updates.type.rank)]
    sizes, extents = sizes_of(x), dict(zip(axes, sizes_of(updates), strict=True))

    def place(at: Point) -> tuple[Point, Expr | None]:
        outer = [coordinate for coordinate, axis in zip(at, axes, strict=True) if axis < 0]
        target, inside = [index_expr(0)] * len(sizes), []
        for axis, source in zip(batches, numbers("scatter_indices_batching_dims"), strict=True):
            target[axis] = outer[source - (source > vector)]
        for column, axis in enumerate(numbers("scatter_dims_to_operand_dims")):
            index = read(
                indices, [*outer[:vector], index_expr(column), *outer[vector:]][: indices.type.rank]
            )
            index = index.cast("extui", "i64") if _is_unsigned(op.operands[1]) else index
            target[axis], last = (
                as_index(index),
                index_expr(sizes[axis]) - index_expr(extents.get(axis, 1)),
            )
            inside.append((target[axis] >= 0) & (target[axis] <= last))
        return target, reduce(Expr.__and__, inside) if inside else None

    is_unique = getattr(op.attributes.get("unique_indices"), "value", False)
    return _retyped(scatter(x, updates, axes, place, combiner or None, is_unique), op.result.type)
