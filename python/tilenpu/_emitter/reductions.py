"""Rules for reductions and scans."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tilenpu._emitter.elements import c_type, float_literal, from_float, per_repeat, to_float
from tilenpu._emitter.elementwise import FLOATS, NUMBERS
from tilenpu._emitter.filling import copy, fill
from tilenpu._emitter.function import Function, rule
from tilenpu._emitter.instructions import (
    MOST_REPEATS,
    along_row,
    are_aligned,
    issue,
    matrices,
    pitch_of,
)
from tilenpu._emitter.numbers import Index, high, limits
from tilenpu._emitter.views import View, in_rows
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm import ReduceKind
from tilenpu_dialects.hivm.scratch import BLOCKS_PER_REPEAT

_INSTRUCTIONS = {
    ReduceKind.SUM: "Add",
    ReduceKind.PROD: "Mul",
    ReduceKind.MAX: "Max",
    ReduceKind.MIN: "Min",
}
_FOLDS = {"Add": "SUM", "Max": "MAX", "Min": "MIN"}
_ON_FLOATS = {
    "Add": "{} + {}",
    "Mul": "{} * {}",
    "Max": "maxOrNan({}, {})",
    "Min": "-maxOrNan(-{}, -{})",
}
_ON_INTEGERS = {
    "Add": "uint64_t({}) + {}",
    "Mul": "uint64_t({}) * {}",
    "Max": "maxOf({}, {})",
    "Min": "minOf({}, {})",
}
_WIDEST_FOLD_STRIDE = 65535


def _combined(name: str, element: str, left: str, right: str) -> str:
    if element in FLOATS:
        operands = (to_float(text, element) for text in (left, right))
        return from_float(_ON_FLOATS[name].format(*operands), element)
    return f"{c_type(element)}({_ON_INTEGERS[name].format(left, right)})"


def _identity(name: str, element: str) -> str | int:
    if element in FLOATS:
        numbers = {"Add": -0.0, "Mul": 1, "Max": -math.inf, "Min": math.inf}
        return float_literal(numbers[name], element)
    least, most = limits(int(element[1:]))
    return {"Add": 0, "Mul": 1, "Max": least, "Min": most}[name]


def _axis_last(view: View, axis: int) -> View:
    return view.permuted([*(k for k in range(len(view.sizes)) if k != axis), axis])


def _on_scalar_unit(
    f: Function, name: str, target: View, source: View, is_scan: bool = False
) -> None:
    """Along the last axis."""
    with f.by_scalar_unit():
        for indices in f.code.nest(source.sizes[:-1]):
            to, line = target.at(indices), source.at(indices)
            total = f.code.variable(c_type(line.element), "total", f.read(line))
            if is_scan:
                f.write(to, total)
            length = line.sizes[0]
            is_short = isinstance(length, int) and length <= line.block
            for lane in range(1, high(length)) if is_short else f.code.loop("k", length, 1, 1):
                value = _combined(name, line.element, total, f.read(line.at([lane])))
                f.code.add(f"{total} = {value};")
                if is_scan:
                    f.write(to.at([lane]), total)
            if not is_scan:
                f.write(to, total)


def _has_instructions(views: list[View]) -> bool:
    is_contiguous = all(view.strides[-1] == 1 or view.sizes[-1] == 1 for view in views)
    return views[0].element in NUMBERS and is_contiguous and are_aligned(views) != 0


@rule(hivm.VReduceOp)
def _reduce(f: Function, op: hivm.VReduceOp) -> None:
    source, target = f.views[op.src], f.views[op.dst[0]]
    name = _INSTRUCTIONS.get(op.arith)
    if name is None or len(op.reduce_dims) != 1 or source.element not in (*NUMBERS, "i8", "i64"):
        raise f.refusal("unless it is a sum, a product, a maximum or a minimum along one axis")
    [axis], is_last = op.reduce_dims, op.reduce_dims[0] == len(source.sizes) - 1
    if is_last and _has_instructions([source]):
        for to, matrix in _matrices_of(f, target, source):
            _reduce_rows(f, name, to, matrix)
    elif not is_last and _has_instructions([source, target]) and isinstance(source.count, int):
        _reduce_across(f, name, target, source, axis)
    else:
        _on_scalar_unit(f, name, _axis_last(target, axis), _axis_last(source, axis))


def _matrices_of(f: Function, target: View, source: View) -> Iterator[list[View]]:
    starts = in_rows(
        [view.shaped(source.sizes[:-1], view.strides[:-1]) for view in (target, source)]
    )
    if starts[0].sizes[-1] == 1:
        starts = [view.shaped(view.sizes[:-1], view.strides[:-1]) for view in starts]
    length = source.sizes[-1]
    views = [view.shaped([*view.sizes, length], [*view.strides, 1]) for view in starts]
    for matrix in matrices(f, views):
        yield matrix
        if len(views[0].sizes) > 2:
            f.barrier()


def _reduce_across(f: Function, name: str, target: View, source: View, axis: int) -> None:
    """Halves the axis until one row is left."""
    count = high(source.sizes[axis])
    if count == 1:
        return copy(f, target, source)
    work = f.scratch_like(source.part(axis, 0, count // 2)) if count > 3 else target
    while count > 1:
        half = count // 2
        to = work.part(axis, 0, half) if half > 1 else target
        issue(f, name, [to, source.part(axis, 0, half), source.part(axis, half, half)])
        if count % 2:
            f.barrier()
            issue(f, name, [*[to.part(axis, 0, 1)] * 2, source.part(axis, count - 1, 1)])
        if half > 1:
            f.barrier()
        source, count = to, half
    return None


def _reduce_rows(f: Function, name: str, target: View, matrix: View) -> None:
    """`target` has the matrix's shape, and the first element of each of its rows is written."""
    lanes = per_repeat(matrix.element)
    can_fold = matrix.element in FLOATS and name in _FOLDS
    length = matrix.sizes[1]
    if not isinstance(length, int):
        matrix = _accumulate_any_length(f, name, matrix)
    elif length > lanes:
        matrix = _to_one_repeat(f, name, matrix, length)
    elif not can_fold and length >= 2 * matrix.block:
        rows = matrix.sizes[0]
        width = 1 << length.bit_length() - 2
        work = f.scratch(matrix.element, high(rows) * width).shaped([rows, width])
        matrix = _halve_into(f, name, work, matrix, length)
    if can_fold:
        return _fold(f, _FOLDS[name], target, matrix)
    while (length := high(matrix.sizes[1])) >= 2 * matrix.block:
        matrix = _halve_into(f, name, matrix.part(1, 0, length // 2), matrix, length)
    return _on_scalar_unit(f, name, target, matrix)


def _halve_into(f: Function, name: str, work: View, matrix: View, length: int) -> View:
    """Combines the runs of each row that are as long as a row of `work`."""
    width = high(work.sizes[1])
    if length < 2 * width:
        copy(f, work, matrix.part(1, 0, width))
    else:
        issue(f, name, [work, matrix.part(1, 0, width), matrix.part(1, width, width)])
    done = width if length < 2 * width else 2 * width
    for first, size in f.code.runs(length - done, width) if length > done else ():
        f.barrier()
        issue(f, name, [*[work.part(1, 0, size)] * 2, matrix.part(1, done + first, size)])
    f.barrier()
    return work


def _to_one_repeat(f: Function, name: str, matrix: View, length: int) -> View:
    rows, lanes = matrix.sizes[0], per_repeat(matrix.element)
    width = max(1 << length.bit_length() - 2, lanes)
    if f.scratch_room(matrix.element) >= high(rows) * width:
        work = f.scratch(matrix.element, high(rows) * width).shaped([rows, width])
        matrix = _halve_into(f, name, work, matrix, length)
        while (width := width // 2) >= lanes:
            matrix = _halve_into(f, name, matrix.part(1, 0, width), matrix, 2 * width)
        return matrix
    work = f.scratch(matrix.element, high(rows) * lanes).shaped([rows, lanes])
    if matrix.element == "i16" or length // lanes <= high(rows) + 2:
        return _halve_into(f, name, work, matrix, length)
    _halve_into(f, name, work, matrix, 2 * lanes)
    _accumulate(f, name, work, matrix.part(1, 2 * lanes, length - 2 * lanes))
    return work


def _accumulate_any_length(f: Function, name: str, matrix: View) -> View:
    rows, lanes = matrix.sizes[0], per_repeat(matrix.element)
    work = f.scratch(matrix.element, high(rows) * lanes).shaped([rows, lanes])
    fill(f, work, _identity(name, matrix.element))
    f.barrier()
    if matrix.element != "i16":
        _accumulate(f, name, work, matrix)
        return work
    for first, size in f.code.runs(matrix.sizes[1], lanes):
        issue(f, name, [*[work.part(1, 0, size)] * 2, matrix.part(1, first, size)])
        f.barrier()
    return work


def _accumulate(f: Function, name: str, work: View, matrix: View) -> None:
    """A repeat may read the last one's result as its second source, unless it is of i16."""
    for row in f.code.loop("row", matrix.sizes[0]):
        total = work.at([row]).shaped(matrix.sizes[1:])
        along_row(f, name, [total, matrix.at([row]), total], pitches=[0, BLOCKS_PER_REPEAT, 0])
    f.barrier()


def _fold(f: Function, kind: str, target: View, matrix: View) -> None:
    """Of rows that are at most one repeat."""
    (rows, length), pitch = matrix.sizes, pitch_of(matrix, _WIDEST_FOLD_STRIDE)
    step: Index = 1 if rows == 1 else target.strides[0]
    is_packed = step == 1 and target.shaped([rows]).is_aligned == 1
    if length == matrix.block and pitch == 1 and is_packed and isinstance(rows, int):
        whole, rest = divmod(rows, BLOCKS_PER_REPEAT)
        parts = f.code.runs(whole, MOST_REPEATS - 1) if whole else ()
        for first, repeats in parts:
            to, source = (f.tensor(v.at([first * BLOCKS_PER_REPEAT])) for v in (target, matrix))
            name, mask = f"ReduceDataBlock<ReduceType::{kind}>", per_repeat(matrix.element)
            f.code.call(name, to, source, mask, repeats, 1, 1, BLOCKS_PER_REPEAT)
        target, matrix, rows = (
            target.part(0, rows - rest, rest),
            matrix.part(0, rows - rest, rest),
            rest,
        )
    order = [] if kind == "SUM" else ["ReduceOrder::ORDER_ONLY_VALUE"]
    for row, repeats in f.code.runs(rows, 1 if pitch is None else MOST_REPEATS) if rows else ():
        to, source = (f.tensor(view.at([row])) for view in (target, matrix))
        name = f"ReduceRepeat<ReduceType::{kind}>"
        f.code.call(name, to, source, length, repeats, step, 1, pitch or 0, *order)


@rule(hivm.VCumsumOp, hivm.VCumprodOp)
def _scan(f: Function, op: hivm.VCumsumOp | hivm.VCumprodOp) -> None:
    name, [axis] = "Add" if isinstance(op, hivm.VCumsumOp) else "Mul", op.cum_dims
    views = [f.views[op.dst], f.views[op.src]]
    is_quick = axis < len(views[0].sizes) - 1 and _has_instructions(views)
    target, source = (view.reversed(axis) if op.reverse else view for view in views)
    if not is_quick:
        return _on_scalar_unit(f, name, _axis_last(target, axis), _axis_last(source, axis), True)
    copy(f, target.part(axis, 0, 1), source.part(axis, 0, 1))
    for row in f.code.loop("row", source.sizes[axis], 1, 1):
        f.barrier()
        parts = (target, row), (target, row - 1), (source, row)
        issue(f, name, [view.part(axis, index, 1) for view, index in parts])
    return None
