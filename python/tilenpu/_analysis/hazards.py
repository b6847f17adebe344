"""Whether two accesses to global memory may be reordered, or done a part at a time."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from tilenpu._analysis.aliases import Aliases
from tilenpu._analysis.axes import Dimension
from tilenpu._analysis.control_flow import is_loop
from tilenpu._analysis.effects import is_allocated, own_accesses
from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._ir import ancestors, is_inside, name_of, ops_after, producer, walk
from tilenpu._ir.aliasing import arguments_may_alias
from tilenpu._ir.arith import Index, known
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True, eq=False)
class Footprint:
    """The addresses of an access. Without a base, they are all that are not private."""

    op: ir.OpView
    writes: bool
    base: ir.Value | None = None
    offset: ir.Value | None = None
    """None if the addresses are not strided."""
    shape: tuple[int, ...] = ()
    strides: tuple[Index, ...] = ()

    @cached_property
    def start(self) -> Symbolic | None:
        return None if self.offset is None else symbolic(self.offset, wraps=False)

    @cached_property
    def span(self) -> range | None:
        """The addresses that it may touch, less the terms of its start."""
        return None if self.start is None else _span(self, self.start.constant)


def accesses_in(ops: Iterable[ir.OpView]) -> list[Footprint]:
    """The accesses of the ops, and of those nested in them."""
    return [access for op in ops for each in (op, *walk(op)) for access in _accesses_of(each)]


def _accesses_of(op: ir.OpView) -> Iterator[Footprint]:
    written: dict[ir.Value | None, bool] = {}
    for access in own_accesses(op):
        written[access.memref] = access.writes or written.get(access.memref, False)
    for base, writes in written.items():
        if base is not None and isinstance(op, tile.AccessOp):
            shape, strides = tuple(shape_of(op.tile)), tuple(map(known, op.strides))
            offset = op.offset if op.indirect is None else None
            yield Footprint(op, writes, base, offset, shape, strides)
        elif base is not None and name_of(op) in ("memref.load", "memref.store"):
            yield Footprint(op, writes, base, op.operands[-1] if base.type.rank == 1 else None)
        else:
            yield Footprint(op, writes, base)


class Hazards:
    """Answers for one kernel, as it was when this was made."""

    def __init__(self, kernel: ir.OpView) -> None:
        self._arguments_alias = arguments_may_alias(kernel)
        self._aliases = Aliases(kernel)
        self._kernel = kernel

    def arrays_of(self, access: Footprint) -> list[ir.Value | None]:
        """The arrays that it may be in. None stands for any that is not private."""
        return [None if self._is_anywhere(root) else root for root in self._roots(access)]

    def may_change(self, read: Footprint) -> bool:
        """False if nothing writes to its array."""
        roots = self._aliases.roots(read.base)  # none for an array that is newer than this
        return not roots or any(
            self._is_anywhere(root) or not self._written.isdisjoint((root, None)) for root in roots
        )

    def may_be_written(self, access: Footprint) -> bool:
        """As `may_change`, but exact about which arrays may be one, and slower."""
        return any(self.may_share_array(access, write) for write in self._writes)

    @cached_property
    def _writes(self) -> list[Footprint]:
        return [access for access in accesses_in([self._kernel]) if access.writes]

    @cached_property
    def _written(self) -> set[ir.Value | None]:
        return {array for access in self._writes for array in self.arrays_of(access)}

    def conflict(self, a: Footprint, b: Footprint, across: Iterable[ir.OpView] = ()) -> bool:
        """Whether their order matters, taking any two iterations of the loops in `across`."""
        if not ((a.writes or b.writes) and self.may_share_array(a, b)):
            return False
        distance = _distance(a, b, across)
        return distance is None or not _apart(a, b, distance)

    def parts_conflict(
        self,
        a: Footprint,
        b: Footprint,
        axes: Mapping[ir.OpView, int],
        across: Iterable[ir.OpView] = (),
    ) -> bool:
        """Whether a part of one may touch another part of the other.

        `axes` gives the axis that each op is cut along. An op that is not in it runs whole.
        """
        if not self.conflict(a, b, across):
            return False
        distance = _distance(a, b, across)
        if distance is None or a.op not in axes or b.op not in axes:
            return True
        return not _same_parts(a, axes[a.op], b, axes[b.op], distance)

    def is_overwritten(self, load: tile.LoadOp, by: ir.OpView) -> bool:
        """Whether other ops may change what `load` read, before `by` has last run."""
        [read] = accesses_in([load])
        if not self.may_change(read):
            return False
        chain = ancestors(by)
        depth = next(k for k, op in enumerate(chain) if op.operation.block == load.operation.block)
        between = list(itertools.takewhile(partial(operator.ne, chain[depth]), ops_after(load)))
        for inner, outer in itertools.pairwise(chain[: depth + 1]):
            earlier = itertools.takewhile(partial(operator.ne, inner), inner.operation.block)
            between += [outer] if is_loop(outer) else earlier
        return any(self.conflict(read, access) for access in accesses_in(between))

    def may_share_array(self, a: Footprint, b: Footprint) -> bool:
        first, second = self._roots(a), self._roots(b)
        return any(
            (x is not None and y is not None and x == y)
            or (self._is_anywhere(x) and not is_private(y))
            or (self._is_anywhere(y) and not is_private(x))
            for x in first
            for y in second
        )

    def _is_anywhere(self, root: ir.Value | None) -> bool:
        if root is None or (producer(root) is not None and not is_private(root)):
            return True
        return self._arguments_alias and not is_private(root)

    def _roots(self, access: Footprint) -> list[ir.Value | None]:
        if access.base is None:
            return [None]
        return list(self._aliases.roots(access.base) or [access.base])


def cut_axes(found: Iterable[Dimension]) -> dict[ir.OpView, int]:
    """The axis that these dimensions cut each access along."""
    return {each.op: each.axes[0].number for each in found if isinstance(each.op, tile.AccessOp)}


def is_private(root: ir.Value | None) -> bool:
    if root is None:
        return False
    return is_allocated(root) or hivm.space_of(root.type) not in (None, hivm.AddressSpace.GM)


def _distance(a: Footprint, b: Footprint, across: Iterable[ir.OpView]) -> int | None:
    """How many elements `b` starts after `a`, if that is constant whenever they may meet."""
    if a.start is None or b.start is None or a.base != b.base:
        return None
    if (distance := (b.start - a.start).number) is None:
        return None
    loops = [op for op in across if is_loop(op)]

    def varies(value: Index) -> bool:
        return not isinstance(value, int) and any(is_inside(value, loop) for loop in loops)

    if any(map(varies, (a.base, *a.strides))):
        return None
    match list({atom: None for atom in a.start.leaves() if varies(atom.value)}):
        case []:
            return distance
        case [atom] if (stride := a.start.coefficient(atom)) and stride.number is not None:
            period = stride.number * _step_of(atom.value)
            return distance if _fit_within(_span(a, 0), _span(b, distance), period) else None
    return None


def _step_of(value: ir.Value) -> int:
    """The constant step of an induction variable, or else 0."""
    owner = value.owner
    if not isinstance(owner, ir.Block) or name_of(owner.owner) != "scf.for":
        return 0
    lower, _, step = map(known, list(owner.owner.operands)[:3])
    is_regular = value == owner.arguments[0] and isinstance(lower, int)
    return step if is_regular and isinstance(step, int) else 0


def _fit_within(first: range | None, second: range | None, period: Index) -> bool:
    """Whether the spans, repeated at this distance, never reach their repetitions."""
    if first is None or second is None or not isinstance(period, int):
        return False
    return max(first.stop, second.stop) - min(first.start, second.start) <= abs(period)


def _span(access: Footprint, start: int, without: int | None = None) -> range | None:
    """The addresses that the access may touch, if it is known, with one axis held at 0."""
    low = high = start
    for k, (size, stride) in enumerate(zip(access.shape, access.strides, strict=True)):
        if k != without and size > 1:
            if not isinstance(stride, int):
                return None
            low, high = low + min(0, stride * (size - 1)), high + max(0, stride * (size - 1))
    return range(low, high + 1)


def _apart(a: Footprint, b: Footprint, distance: int) -> bool:
    first, second = _span(a, 0), _span(b, distance)
    if first is None or second is None:
        return False
    return first.stop <= second.start or second.stop <= first.start


def _same_parts(a: Footprint, i: int, b: Footprint, j: int, distance: int) -> bool:
    """Whether index `n` along the cut axis of one only meets index `n` of the other."""
    stride = a.strides[i]
    if not _equal([stride], [b.strides[j]]) or a.shape[i] != b.shape[j]:
        return False
    is_in_place = (distance, i, a.shape) == (0, j, b.shape) and _equal(a.strides, b.strides)
    if is_in_place and (a.op == b.op or not _repeats(a, i)):  # an op's own elements have no order
        return True
    return _fit_within(_span(a, 0, without=i), _span(b, distance, without=j), stride)


def _repeats(access: Footprint, cut: int) -> bool:
    """Whether its constant strides may take different indices along an axis to one address.

    Strides that are only known at run time are trusted to keep the elements apart.
    """
    axes = enumerate(zip(access.shape, access.strides, strict=True))
    steps = sorted((abs(s), size, k) for k, (size, s) in axes if size > 1 and isinstance(s, int))
    reach, has_cut = 0, False
    for stride, size, axis in steps:
        has_cut = has_cut or axis == cut
        if has_cut and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False


def _equal(first: Iterable[Index], second: Iterable[Index]) -> bool:
    return all(
        isinstance(a, int) == isinstance(b, int) and a == b
        for a, b in zip(first, second, strict=True)
    )
