"""Makes an input smaller, by delta debugging, for as long as a test holds."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeAlias

import tilenpu_dialects
from tilenpu._driver.source import Source
from tilenpu._ir import is_dead, name_of, walk
from tilenpu._support.errors import CompileError
from tilenpu_dialects import erase, syntax
from tilenpu_dialects.mlir import ir

_Edit: TypeAlias = Callable[[ir.OpView], None]
_CONSTANT = "arith.constant"
_LOOP_BOUNDS = 3


def shrink(text: str, still_fails: Callable[[str], bool]) -> Iterator[str]:
    """Yields smaller and smaller texts that fail. They are valid IR, if the first one is."""
    start = ""
    while text != start:
        start = text
        for propose, count in _ways(text):
            chunk = max(count(text), 1)
            while chunk:
                # From the end, as users go before what they use, and earlier positions stay.
                for first in reversed(range(0, count(text), chunk)):
                    smaller = propose(text, slice(first, first + chunk))
                    if smaller and _size(smaller) < _size(text) and still_fails(smaller):
                        yield (text := smaller)
                chunk //= 2


def _size(text: str) -> tuple[int, int]:
    """A constant counts for less than the op that it replaces."""
    return 2 * len(text.strip().splitlines()) - text.count(_CONSTANT), len(text)


def _ways(text: str) -> list[tuple[Callable[[str, slice], str | None], Callable[[str], int]]]:
    if _edited(text, slice(0), _remove) is None:
        return [(_without_lines, lambda text: len(text.splitlines()))]
    edits = (_remove, _remove_if_dead, _bypass, _unwrap)
    return [(lambda text, part, edit=e: _edited(text, part, edit), _count_ops) for e in edits]  # type: ignore[misc]


def _without_lines(text: str, part: slice) -> str:
    lines = text.splitlines(keepends=True)
    del lines[part]
    return "".join(lines)


def _ops(module: ir.Module) -> list[ir.OpView]:
    """Each op comes before those inside it, so editing from the end meets no erased op."""
    ops: list[ir.OpView] = []

    def collect(op: ir.Operation) -> ir.WalkResult:
        ops.append(op.opview)
        return ir.WalkResult.ADVANCE

    module.operation.walk(collect, ir.WalkOrder.PRE_ORDER)
    return ops[1:]


def _count_ops(text: str) -> int:
    with tilenpu_dialects.context():
        return len(_ops(Source.from_text(text).parse()))


def _edited(text: str, part: slice, edit: _Edit) -> str | None:
    """None if the text, or the result, is not valid IR."""
    with tilenpu_dialects.context(), suppress(CompileError, ir.MLIRError):
        module = Source.from_text(text).parse()
        for op in reversed(_ops(module)[part]):
            if not op.operation.has_trait(ir.IsTerminatorTrait):
                edit(op)
        for op in [op for op in walk(module.operation) if name_of(op) == _CONSTANT]:
            _remove_if_dead(op)
        module.operation.verify()
        return syntax.print_op(module.operation).rstrip() + "\n"
    return None


def _remove_if_dead(op: ir.OpView) -> None:
    if is_dead(op):
        erase(op)


def _remove(op: ir.OpView) -> None:
    """Zeros take the place of its results."""
    used = [result for result in op.results if any(True for _ in result.uses)]
    zeros = [_zero(result.type) for result in used]
    if name_of(op) == _CONSTANT or any(zero is None for zero in zeros):
        return
    for result, zero in zip(used, zeros, strict=True):
        with ir.InsertionPoint(op):
            constant = ir.Operation.create(_CONSTANT, [result.type], attributes={"value": zero})
        result.replace_all_uses_with(constant.result)
    erase(op)


def _zero(type: ir.Type) -> ir.Attribute | None:
    if isinstance(type, ir.IntegerType | ir.IndexType):
        return ir.IntegerAttr.get(type, 0)
    if isinstance(type, ir.FloatType):
        return ir.FloatAttr.get(type, 0)
    if isinstance(type, ir.RankedTensorType) and type.has_static_shape:
        element = _zero(type.element_type)
        return None if element is None else ir.DenseElementsAttr.get_splat(type, element)
    return None


def _bypass(op: ir.OpView) -> None:
    """An operand of the same type takes the place of each result."""
    by_type = {operand.type: operand for operand in reversed(list(op.operands))}
    if len(op.results) and all(result.type in by_type for result in op.results):
        _replace(op, [by_type[result.type] for result in op.results])


def _unwrap(op: ir.OpView) -> None:
    """A loop becomes its first iteration, and a branch its first arm."""
    if name_of(op) not in ("scf.for", "scf.if"):
        return
    body, operands = op.regions[0].blocks[0], list(op.operands)
    for argument, value in zip(
        body.arguments, operands[:1] + operands[_LOOP_BOUNDS:], strict=False
    ):
        argument.replace_all_uses_with(value)
    *inner, terminator = body.operations
    for each in inner:
        each.move_before(op)
    _replace(op, list(terminator.operands))


def _replace(op: ir.OpView, values: list[ir.Value]) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    erase(op)
