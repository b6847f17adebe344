"""Decides which ops share a kernel."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

from tilenpu._driver import Pass, option
from tilenpu._frontends.graph import views
from tilenpu._frontends.graph.generics import Generic
from tilenpu._ir import blocks_of, is_tile, name_of, producer, users, walk
from tilenpu_dialects.mlir import ir

KERNEL = "graph.kernel"
"""Numbers the kernel that an op belongs to. The last op with a number is that kernel's root."""


_TAKE_VIEWS = (
    *views.SLICES,
    *views.INSERTIONS,
    "tensor.extract",
    "tensor.gather",
    "tensor.pad",
    "graph.scatter",
)


@dataclass(frozen=True)
class Fuse(Pass, name="graph-fuse"):
    """Puts each op into the kernel that first needs its result, if that can compute it in place.

    Expects: a program after `graph-normalize`.
    Guarantees: each `linalg.generic` on tensors has a `graph.kernel` number, except fills,
    broadcasts and transposes that their users can read through, and extremes of whole tensors
    that are stored anyway. A kernel with a contraction has no other reduction, and holds nothing
    that feeds the contraction's factors, except the left one of a narrow product of integers.
    """

    max_ops: int = option(48, "the most ops in one kernel")

    def run(self, module: ir.Operation) -> None:
        groups: list[_Group] = []
        for op in walk(module):
            if name_of(op) == "func.func" or name_of(op).startswith("scf."):
                for block in blocks_of(op):
                    groups += _Fusion(block, self.max_ops).groups[::-1]
        for number, group in enumerate(groups):
            for member in group.members:
                i64 = ir.IntegerType.get_signless(64)
                member.op.attributes[KERNEL] = ir.IntegerAttr.get(i64, number)


@dataclass(eq=False)
class _Group:
    position: int
    members: list[Generic] = field(default_factory=list)


@dataclass(frozen=True)
class _Demand:
    """One use of a tensor, by the kernel or the other op at a position of the block."""

    position: int
    group: _Group | None = None
    """The kernel, if it could compute the elements itself."""
    repeats: bool = False
    """Whether the kernel reads each element more than once."""
    needs_buffer: bool = False
    """Whether the tensor must be dense in memory, and not just a strided view of it."""


class _Fusion:
    """Goes backwards through a block, so that all uses of an op are known when it is reached."""

    def __init__(self, block: ir.Block, max_ops: int) -> None:
        self.groups: list[_Group] = []
        self._max_ops = max_ops
        self._demands: dict[ir.Value, list[_Demand]] = defaultdict(list)
        self._summarised = _scalars_of_summaries(block)
        for position, op in reversed(list(enumerate(block.operations))):
            wanted = [demand for result in op.results for demand in self._demands[result]]
            if name_of(op) == "linalg.generic":
                self._place(Generic(op), position, wanted)
            else:
                self._pass_on(op, position, wanted)

    def _pass_on(self, op: ir.OpView, position: int, wanted: list[_Demand]) -> None:
        name = name_of(op)
        if name in views.RESHAPES and not views.merges_axes(op):
            self._demands[op.operands[0]] += wanted
        elif name != "tensor.dim":
            needs_buffer = name not in _TAKE_VIEWS
            for value in filter(is_tile, op.operands):
                self._demands[value].append(_Demand(position, needs_buffer=needs_buffer))
            for value in (value for nested in walk(op) for value in nested.operands):
                self._demands[value].append(_Demand(position))

    def _place(self, generic: Generic, position: int, wanted: list[_Demand]) -> None:
        if not generic.op.results or not generic.can_tile:
            self._pass_on(generic.op, position, wanted)
            if generic.op.results:
                self.groups.append(_Group(position, [generic]))
            return
        if generic.summary:  # Its users compute it, from what the tensor's own kernel leaves.
            self._demands[generic.operands[0]].append(_Demand(position, needs_buffer=True))
            self._demands[generic.operands[1]] += wanted
            return
        if generic.op.results[0] in self._summarised:
            return
        is_move = generic.only_moves or (generic.is_dynamic_broadcast and _are_factors(generic))
        if not is_move or any(demand.needs_buffer for demand in wanted):
            group, repeats = self._join(generic, wanted) or (self._start(position), False)
            group.members.append(generic)
            wanted = [_Demand(group.position, group, repeats)]
        for operand, value in enumerate(generic.operands):
            if generic.reads(operand):
                self._demands[value] += [_through(generic, operand, each) for each in wanted]
        for value in generic.gathered:
            for each in wanted:
                reader = each.group if generic.is_dynamic_broadcast else None
                self._demands[value].append(_Demand(each.position, reader, repeats=True))

    def _start(self, position: int) -> _Group:
        self.groups.append(_Group(position))
        return self.groups[-1]

    def _join(self, generic: Generic, wanted: list[_Demand]) -> tuple[_Group, bool] | None:
        """The first kernel to need the op. It stores the result as well, if later ones do."""
        earliest = min((demand.position for demand in wanted), default=None)
        first = [demand for demand in wanted if demand.position == earliest]
        group = first[0].group if first and all(demand.group for demand in first) else None
        if group is None or len(group.members) >= self._max_ops:
            return None
        repeats = any(demand.repeats for demand in first)
        if generic.is_contraction:
            is_refused = repeats or any(member.reduced for member in group.members)
        else:
            is_refused = bool(generic.reduced) and any(m.is_contraction for m in group.members)
        return None if is_refused else (group, repeats)


def _are_factors(generic: Generic) -> bool:
    """Whether only products read its results. They can do so with a stride of 0."""
    readers = (op for op in users(generic.op.results[0]) if name_of(op) != "tensor.dim")
    return all(name_of(op) == "linalg.generic" and Generic(op).is_contraction for op in readers)


def _scalars_of_summaries(block: ir.Block) -> set[ir.Value]:
    """The summaries, and what is computed from them and constants alone. Each user repeats that."""
    found: set[ir.Value] = set()
    for op in block.operations:
        if name_of(op) == "linalg.generic" and op.results and (generic := Generic(op)).can_tile:
            read = [value for k, value in enumerate(generic.operands) if generic.reads(k)]
            varying = {value for value in read if name_of(producer(value)) != "arith.constant"}
            is_scalar = not generic.loop_count and not generic.gathered
            if generic.summary or (is_scalar and varying and varying <= found):
                found.update(op.results)
    return found


def _through(generic: Generic, operand: int, demand: _Demand) -> _Demand:
    """What a demand for an op's result asks of one of its operands."""
    is_input = operand < generic.input_count
    if operand == 0 and generic.is_narrow_integer_product:  # each element is quantised once
        return demand
    if not generic.is_one_to_one(operand) or (is_input and generic.is_contraction):
        return _Demand(demand.position)
    return replace(demand, repeats=demand.repeats or (is_input and generic.repeats(operand)))
