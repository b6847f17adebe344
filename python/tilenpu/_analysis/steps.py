"""Reduces a function with planned addresses to the bodies and steps of dependence analysis."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from tilenpu._analysis.aliases import Aliases, alternation_of
from tilenpu._analysis.arguments import argument_of
from tilenpu._analysis.control_flow import enclosing_loop, is_loop, require_structured
from tilenpu._analysis.dependences import (
    READ,
    SCALAR_STORES,
    WRITE,
    Body,
    CellAccess,
    Cells,
    Lane,
    Step,
)
from tilenpu._analysis.effects import effects_of, is_allocated
from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.layout import byte_size, is_dense, slice_of
from tilenpu._analysis.pipes import pipe_accesses
from tilenpu._ir import (
    APART,
    PROGRAM_LOOP,
    blocks_of,
    constant_of,
    is_inside,
    name_of,
    producer,
    users,
    walk,
)
from tilenpu._ir.aliasing import arguments_may_alias
from tilenpu._ir.arith import is_number
from tilenpu_dialects import hacc, hivm, memref_ext
from tilenpu_dialects.base import Effect
from tilenpu_dialects.hivm.granules import BLOCK_BITS
from tilenpu_dialects.mlir import ir

_WORKSPACE = "workspace"
_WHOLE_SPACE = range(-1 << 62, 1 << 62)


class Footprints:
    """Numbers the cells of memory, and tells which cells each root memref covers."""

    def __init__(self, function: ir.OpView, roots: list[ir.Value], arguments_alias: bool) -> None:
        workspace = argument_of(function, hacc.ArgType.WORKSPACE)
        self._ranges = {root: _ranges(root, workspace, arguments_alias) for root in roots}
        edges: defaultdict[Hashable, set[int]] = defaultdict(set)
        for space, copies in self._ranges.values():
            edges[space].update(*((copy.start, copy.stop) for copy in copies))
        edges[hivm.AddressSpace.GM].update((_WHOLE_SPACE.start, _WHOLE_SPACE.stop))
        ordered = ((space, edge) for space in edges for edge in sorted(edges[space]))
        self._cell_at = {place: cell for cell, place in enumerate(ordered)}
        self.device_memory = self._cells(hivm.AddressSpace.GM, _WHOLE_SPACE)
        self.everything = frozenset(self._cell_at.values())

    def copies(self, root: ir.Value) -> tuple[Cells, ...]:
        space, copies = self._ranges[root]
        return tuple(self._cells(space, copy) for copy in copies)

    def _cells(self, space: Hashable, addresses: range) -> Cells:
        first, last = (self._cell_at[space, edge] for edge in (addresses.start, addresses.stop))
        return frozenset(range(first, last))


def _ranges(
    root: ir.Value, workspace: ir.Value | None, arguments_alias: bool
) -> tuple[Hashable, list[range]]:
    """The memory that a root is in, and the addresses of each of its copies."""
    op, space = producer(root), hivm.space_of(root.type)
    if isinstance(op, memref_ext.AllocWorkspaceOp) and op.offset:
        return _WORKSPACE, _placed(root, op.offset)
    if workspace is not None and root == workspace:
        return _WORKSPACE, [_WHOLE_SPACE]
    if isinstance(op, hivm.PointerCastOp):
        return space, [_WHOLE_SPACE] if space is hivm.AddressSpace.GM else _placed(root, op.addrs)
    if op is None and space is hivm.AddressSpace.GM:
        # Arguments are kept apart by giving each an address of its own.
        number = ir.BlockArgument(root).arg_number
        return space, [_WHOLE_SPACE if arguments_alias else range(number, number + 1)]
    is_unknown = op is not None and not is_allocated(root) and name_of(op) != "memref.get_global"
    return space if is_unknown else root, [_WHOLE_SPACE]


def _placed(root: ir.Value, addresses: list[ir.Value]) -> list[range]:
    starts = [int(start) for start in map(constant_of, addresses) if start is not None]
    if len(starts) < len(addresses) or not is_dense(root.type):
        return [_WHOLE_SPACE]
    return [range(start, start + byte_size(root.type)) for start in starts]


def _is_row(view: ir.OpView, loop: ir.OpView) -> bool:
    """Whether it takes the loop's index along an axis whose rows are whole blocks of UB."""
    if name_of(view) != "memref.subview" or not is_dense(type := view.operands[0].type):
        return False
    if hivm.space_of(type) is not hivm.AddressSpace.UB or is_inside(view.operands[0], loop):
        return False
    index = blocks_of(loop)[0].arguments[0]
    offsets, sizes, _ = slice_of(view)
    return any(
        isinstance(offset, ir.Value)
        and offset == index
        and is_number(size, 1)
        and math.prod(type.shape[axis + 1 :]) * type.element_type.width % BLOCK_BITS == 0
        for axis, (offset, size) in enumerate(zip(offsets, sizes, strict=True))
    )


def _is_slab(view: ir.OpView, loop: ir.OpView) -> bool:
    """Whether it is a part of a workspace that lies beyond those of the earlier iterations."""
    if name_of(view) != "memref.reinterpret_cast" or is_inside(base := view.operands[0], loop):
        return False
    if producer(base) is None or hivm.space_of(base.type) is not hivm.AddressSpace.GM:
        return False
    [offset], sizes, strides = slice_of(view)
    reaches = [(symbolic(n) - 1) * symbolic(step) for n, step in zip(sizes, strides, strict=True)]
    if any(each.number is None or each.number < 0 for each in reaches):
        return False
    start = symbolic(offset, is_opaque=lambda value: not is_inside(value, loop))
    moving = {atom for atom in start.leaves() if is_inside(atom.value, loop)}
    if [atom.value for atom in moving] != [blocks_of(loop)[0].arguments[0]]:
        return False
    rate = start.coefficient(*moving)
    return rate is not None and (rate.number or 0) > sum(each.constant for each in reaches)


class Steps:
    """The steps of a function, and the way back from them to its ops.

    `cores` tells which cores run an op. Iterations of the program loop are Triton programs, which
    GM does not order, unless `order_programs`. With `is_one_core`, a scalar store to UB is also
    an access of the lane SCALAR_STORES, and a branch that starts and ends with a barrier on all
    pipes hides its accesses, so that it costs nothing unless it is taken.
    """

    def __init__(
        self,
        function: ir.OpView,
        cores: Callable[[ir.OpView], Iterable[str]],
        *,
        order_programs: bool = False,
        is_one_core: bool = False,
    ) -> None:
        self._cores = cores
        self.aliases = Aliases(function)
        self._footprints = Footprints(
            function, self.aliases.all_roots, arguments_may_alias(function)
        )
        self._order_programs = order_programs
        self._is_one_core = is_one_core
        self._loop_bodies: dict[ir.OpView, Body] = {}
        self.ops: dict[Step, ir.OpView] = {}
        self.owners: dict[Body, ir.OpView] = {}
        (self.root,) = self._bodies(function)

    def copies_of(self, root: ir.Value) -> tuple[Cells, ...]:
        return self._footprints.copies(root)

    def _bodies(self, op: ir.OpView) -> tuple[Body, ...]:
        if is_loop(op):
            bodies: tuple[Body, ...] = (self._loop_body(op),)
        else:
            bodies = tuple(Body(list(self._steps(block))) for block in blocks_of(op))
            for body in bodies if self._is_one_core else ():
                body.is_sealed = self._is_between_barriers(body)
        self.owners.update(dict.fromkeys(bodies, op))
        return bodies

    def _is_between_barriers(self, body: Body) -> bool:
        drains = [
            not step.accesses
            for step in body.steps
            if step.accesses
            or (isinstance(op := self.ops[step], hivm.PipeBarrierOp) and op.pipe is hivm.Pipe.ALL)
        ]
        return bool(drains) and drains[0] and drains[-1]

    def _loop_body(self, loop: ir.OpView) -> Body:
        body = self._loop_bodies[loop] = Body(repeats=True)
        if PROGRAM_LOOP in loop.attributes and not self._order_programs:
            body.unshared = self._footprints.device_memory
        for number, block in enumerate(blocks_of(loop)):
            body.exit = len(body.steps) if number else None
            body.steps += self._steps(block)
        if APART in loop.attributes:
            body.unshared = self._footprints.everything
        elif name_of(loop) == "scf.for":
            body.unshared |= self._cells_by_row(loop)
        return body

    def _cells_by_row(self, loop: ir.OpView) -> Cells:
        """Of the buffers that only one op of the loop accesses, and in a new part each time."""
        index = blocks_of(loop)[0].arguments[0]
        rows = {view.result for view in users(index) if _is_row(view, loop)}
        rows |= {op.result for op in blocks_of(loop)[0].operations if _is_slab(op, loop)}
        if not rows:
            return frozenset()
        accessors: defaultdict[int, list[ir.Value]] = defaultdict(list)
        for memref, _, _ in (effect for op in walk(loop) for effect in pipe_accesses(op)):
            for cell in {c for copies, _ in self._copies(memref) for copy in copies for c in copy}:
                accessors[cell].append(memref)
        return frozenset(
            cell for cell, (first, *others) in accessors.items() if first in rows and not others
        )

    def _steps(self, block: ir.Block) -> Iterator[Step]:
        for op in block.operations:
            if name_of(op).startswith("arith."):  # as most ops are
                continue
            require_structured(op)
            step = Step(tuple(self._accesses(op)), self._bodies(op) if len(op.regions) else ())
            if step.own or step.bodies or name_of(op).startswith("hivm."):
                self.ops[step] = op
                yield step

    def _accesses(self, op: ir.OpView) -> Iterator[CellAccess]:
        for effect, memref in effects_of(op):
            if memref is None and effect is not Effect.STATE:
                memory = self._footprints
                cells = memory.device_memory if effect is Effect.FENCE else memory.everything
                for core in self._cores(op):
                    lane = Lane(core, hivm.Pipe.S.name)
                    yield CellAccess(lane, READ if effect is Effect.READ else WRITE, (cells,))
        for memref, mode, pipe in pipe_accesses(op):
            in_ub = hivm.space_of(memref.type) is hivm.AddressSpace.UB
            for copies, chooser in self._copies(memref):
                loop = enclosing_loop(chooser) if len(copies) == 2 else None
                body = None if loop is None else self._loop_bodies[loop]
                for core in self._cores(op):
                    yield CellAccess(Lane(core, pipe.name), mode, copies, body)
                    if self._is_one_core and pipe is hivm.Pipe.S and mode == WRITE and in_ub:
                        yield CellAccess(Lane(core, SCALAR_STORES), mode, copies, body)

    def _copies(self, memref: ir.Value) -> Iterator[tuple[tuple[Cells, ...], ir.OpView]]:
        """The cells that a memref may cover, by iteration, and the op that chooses among them."""
        if select := alternation_of(memref):
            _, odd, even = select.operands
            cells = (frozenset().union(*self._footprints.copies(root)) for root in (even, odd))
            yield tuple(cells), select
        else:
            for root in self.aliases.roots(memref):
                yield self._footprints.copies(root), root.owner
