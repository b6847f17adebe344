"""Which axes of which tiles move together, so that the same part of each can be computed alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from tilenpu._analysis.control_flow import Use, slots_of
from tilenpu._ir import is_elementwise, is_splat, is_tile, name_of, walk
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

SLICES = ("tensor.extract_slice", "tensor.insert_slice")


class Axis(NamedTuple):
    value: ir.Value
    number: int

    @property
    def size(self) -> int:
        return shape_of(self.value)[self.number]


class Role(Enum):
    """How the parts of an op along a dimension depend on one another."""

    PARALLEL = "is independent"
    MIRRORED = "is flipped"
    REDUCED = "is reduced"
    SCANNED = "is scanned"
    WHOLE = "is needed whole"


@dataclass(frozen=True, eq=False)
class Dimension:
    """One direction of an op's work: the operand axes that it reads, and the axes it defines.

    A part of it is the same fraction of each of those axes. Only a reshape gives them different
    sizes.
    """

    op: ir.OpView
    inputs: tuple[tuple[Use, int], ...]
    outputs: tuple[Axis, ...]
    role: Role = Role.PARALLEL

    @property
    def input_axes(self) -> list[Axis]:
        return [Axis(use.value, number) for use, number in self.inputs]

    @property
    def axes(self) -> list[Axis]:
        return [*self.input_axes, *self.outputs]

    @property
    def ends(self) -> set[Use | ir.Value]:
        """The operands and results that it runs through."""
        return {*(use for use, _ in self.inputs), *(axis.value for axis in self.outputs)}


def dimensions(op: ir.OpView) -> list[Dimension]:
    """A dimension for each axis longer than 1 of each tile that the op reads or defines.

    A loop or a branch answers for its terminators too.
    """
    if name_of(op) in ("scf.yield", "scf.condition"):
        return []
    if slots := slots_of(op):
        return [each for slot in slots for each in _aligned(op, slot.sources, slot.targets)]
    uses = [Use(op, position) for position in range(len(op.operands))]
    found = [each for each in _dimensions_by_kind(op, uses) if each.axes]
    read = {pair for each in found for pair in each.inputs}
    defined = {axis for each in found for axis in each.outputs}
    for use in uses:
        rest = [(use, k) for k in _long_axes(use.value) if (use, k) not in read]
        found += [Dimension(op, (pair,), (), Role.WHOLE) for pair in rest]
    for result in op.results:
        unknown = [Axis(result, k) for k in _long_axes(result) if Axis(result, k) not in defined]
        found += [Dimension(op, (), (axis,), Role.WHOLE) for axis in unknown]
    return found


def is_control(op: ir.OpView) -> bool:
    """Whether the op is a loop, a branch or the terminator of one."""
    return name_of(op).startswith("scf.")


def _long_axes(value: ir.Value) -> list[int]:
    return [k for k, size in enumerate(shape_of(value)) if size > 1] if is_tile(value) else []


def _dimension(
    op: ir.OpView,
    inputs: Iterable[tuple[Use, int]],
    outputs: Iterable[tuple[ir.Value, int]],
    role: Role = Role.PARALLEL,
) -> Dimension:
    return Dimension(
        op,
        tuple((use, k) for use, k in inputs if k in _long_axes(use.value)),
        tuple(Axis(value, k) for value, k in outputs if k in _long_axes(value)),
        role,
    )


def _aligned(op: ir.OpView, uses: Sequence[Use], results: Sequence[ir.Value]) -> list[Dimension]:
    """Axis `k` of every tile moves with axis `k` of the others."""
    read = [(use, _long_axes(use.value)) for use in uses]
    defined = [(result, _long_axes(result)) for result in results]
    return [
        Dimension(
            op,
            tuple((use, k) for use, axes in read if k in axes),
            tuple(Axis(result, k) for result, axes in defined if k in axes),
        )
        for k in sorted({k for _, axes in (*read, *defined) for k in axes})
    ]


def _with_role(found: list[Dimension], axis: int, role: Role) -> list[Dimension]:
    return [replace(each, role=role) if each.axes[0].number == axis else each for each in found]


_ALIGNED = (tile.AccessOp, tile.ArangeOp, tile.BroadcastOp, tile.MapOp, tile.AssertOp)
_ROLE_ALONG_AXIS = {
    tile.ReduceOp: Role.REDUCED,
    tile.ScanOp: Role.SCANNED,
    tile.FlipOp: Role.MIRRORED,
    tile.SortOp: Role.WHOLE,
}


def _is_uniform(op: ir.OpView) -> bool:
    return name_of(op) == "tensor.empty" or (len(op.results) == 1 and is_splat(op.result))


def _dimensions_by_kind(op: ir.OpView, uses: list[Use]) -> list[Dimension]:
    results = list(op.results)
    if isinstance(op, _ALIGNED) or is_elementwise(op) or _is_uniform(op):
        return _aligned(op, uses, results)
    if type(op) in _ROLE_ALONG_AXIS:
        return _with_role(_aligned(op, uses, results), op.axis, _ROLE_ALONG_AXIS[type(op)])
    if isinstance(op, tile.JoinOp | tile.SplitOp):
        return _with_role(_aligned(op, uses, results), op.lhs.type.rank, Role.WHOLE)
    if isinstance(op, tile.TransposeOp):
        moves = sorted((origin.axis or 0, k) for k, origin in enumerate(op.source_indices()))
        return [_dimension(op, [(uses[0], source)], [(op.result, k)]) for k, source in moves]
    if isinstance(op, tile.ReshapeOp):
        return list(_reshaped(op, uses[0]))
    if isinstance(op, tile.DotOp):
        return _multiplied(op, *uses)
    if isinstance(op, tile.HistogramOp):
        counted = _dimension(op, [(use, 0) for use in uses], [], Role.REDUCED)
        return [counted, _dimension(op, [], [(op.result, 0)])]
    if isinstance(op, tile.GatherOp):
        across = [each for each in _aligned(op, uses, results) if each.axes[0].number != op.axis]
        return [*across, _dimension(op, [(uses[1], op.axis)], [(op.result, op.axis)])]
    return list(_sliced(op, uses)) if name_of(op) in SLICES else []


def _sliced(op: ir.OpView, uses: list[Use]) -> Iterator[Dimension]:
    """The axes that a slice takes whole."""
    tiles = [use for use in uses if is_tile(use.value)]
    shapes = [shape_of(value) for value in (*(use.value for use in tiles), op.result)]
    if len({len(shape) for shape in shapes}) == 1:
        for k, stride in enumerate(op.attributes["static_strides"]):
            if stride == 1 and len({shape[k] for shape in shapes}) == 1:
                yield _dimension(op, [(use, k) for use in tiles], [(op.result, k)])


def _reshaped(op: tile.ReshapeOp, source: Use) -> Iterator[Dimension]:
    """Two axes move together if the axes before each hold as many elements."""
    before, after = shape_of(op.source), shape_of(op.result)
    starts = {math.prod(before[:k]): k for k in _long_axes(op.source)}
    for k in _long_axes(op.result):
        match = starts.get(math.prod(after[:k]))
        if match is not None and math.gcd(before[match], after[k]) > 1:
            yield _dimension(op, [(source, match)], [(op.result, k)])


def _multiplied(op: tile.DotOp, lhs: Use, rhs: Use, acc: Use) -> list[Dimension]:
    rows, columns = op.result.type.rank - 2, op.result.type.rank - 1
    batch = [_dimension(op, [(lhs, 0), (rhs, 0), (acc, 0)], [(op.result, 0)])] if rows else []
    return [
        *batch,
        _dimension(op, [(lhs, rows), (acc, rows)], [(op.result, rows)]),
        _dimension(op, [(rhs, columns), (acc, columns)], [(op.result, columns)]),
        _dimension(op, [(lhs, columns), (rhs, rows)], [], Role.REDUCED),
    ]


def generated_tiles(kernel: ir.OpView) -> set[ir.Value]:
    """The tiles that are computed from scalars alone, such as indices, masks and constants.

    Any part of one can be computed anywhere, so it does not tie its users' axes together.
    """
    generated: set[ir.Value] = set()
    for op in walk(kernel):
        if is_pointwise(op) and all(v in generated for v in op.operands if is_tile(v)):
            generated.update(filter(is_tile, op.results))
    return generated


def is_pointwise(op: ir.OpView) -> bool:
    if isinstance(op, tile.ReshapeOp):
        return op.source_indices() is not None
    return (
        isinstance(op, tile.ArangeOp | tile.BroadcastOp | tile.TransposeOp)
        or is_elementwise(op)
        or _is_uniform(op)
    )


@dataclass(eq=False)
class AxisClass:
    """Dimensions that can only be cut together, in program order."""

    dimensions: list[Dimension] = field(default_factory=list)

    @property
    def axes(self) -> list[Axis]:
        return list(dict.fromkeys(axis for each in self.dimensions for axis in each.axes))

    @cached_property
    def size(self) -> int:
        """The most equal parts that it can be cut into."""
        return math.gcd(*(axis.size for axis in self.axes))

    def self_crossing(self, cut: Set[Use | ir.Value] = frozenset()) -> Dimension | None:
        """A dimension of an op that meets the class twice in one tile, as in `x + trans(x)`, or
        that meets the `ends` which other classes have `cut`."""
        seen: set[Use | ir.Value] = set()
        for each in self.dimensions:
            ends = each.ends
            if ends & seen or ends & cut:
                return each
            seen |= ends
        return None


def axis_classes(
    ops: Iterable[ir.OpView], include: Callable[[Dimension], bool] = lambda _: True
) -> list[AxisClass]:
    """Groups the ops' dimensions by the axes that one defines and another reads."""
    found = [each for op in ops for each in dimensions(op) if include(each)]
    leaders = {each: each for each in found}

    def leader(each: Dimension) -> Dimension:
        while leaders[each] is not each:
            leaders[each] = leaders[leaders[each]]
            each = leaders[each]
        return each

    definitions = {axis: each for each in found for axis in each.outputs}
    for each in found:
        for axis in each.input_axes:
            if axis in definitions:
                leaders[leader(each)] = leader(definitions[axis])
    classes: dict[Dimension, AxisClass] = {}
    for each in found:
        classes.setdefault(leader(each), AxisClass()).dimensions.append(each)
    return list(classes.values())
