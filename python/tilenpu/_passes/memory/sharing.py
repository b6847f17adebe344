"""Decides which tensors share a buffer.

Every tensor starts with a buffer of its own, and each flow of contents (into an op that updates
its destination, or along a loop or branch) with a copy. The two ends of a flow then take one
buffer, and the copy vanishes, unless that would overwrite something that is read later.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tilenpu._analysis.control_flow import Use, slots_of
from tilenpu._analysis.liveness import Interval, Timeline
from tilenpu._analysis.pipes import reusable_sources
from tilenpu._ir import is_tile, name_of
from tilenpu._passes.memory.coalescing import Groups
from tilenpu._passes.memory.in_place import RESHAPES, allocation_behind, may_write_slice
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

_UPDATES = ("tensor.insert", "tensor.insert_slice")


@dataclass(frozen=True)
class Sharing:
    groups: dict[ir.OpView, list[list[ir.Value]]]
    """The tensors of each buffer, under the op that the buffer must precede."""
    undefined: set[ir.Value]
    """Tensors whose contents need not be copied."""
    slices: dict[ir.Value, ir.OpView]
    """The first tensor of each group that may lie in the slice which that op inserts it into."""


def destinations(op: ir.OpView) -> list[int]:
    """For each result of a destination-passing op, the position of the operand it replaces."""
    if name_of(op) in _UPDATES:
        return [1]
    if isinstance(op, hivm.StructuredOp):
        return [i for i in op.operand_indices(op.output_field) if is_tile(op.operands[i])]
    return []


def keeps_destination(op: ir.OpView) -> bool:
    """Whether the op's results depend on what its destinations held."""
    return name_of(op) in _UPDATES or op.reads_outputs


def plan_sharing(function: ir.OpView, in_gm: set[ir.Value]) -> Sharing:
    """`in_gm` holds the tensors that stand for GM, which need no buffer."""
    planner = _Planner(Timeline(function), in_gm)
    for op in planner.timeline.places:
        planner.visit(op)
    return planner.finish()


class _Planner:
    def __init__(self, timeline: Timeline, in_gm: set[ir.Value]) -> None:
        self.timeline = timeline
        self._in_gm = in_gm
        self._lives: dict[ir.Value, Interval] = {}
        self._makers: dict[ir.Value, ir.OpView] = {}
        self._owner: dict[ir.Value, ir.Value] = {}
        """The tensor whose bytes a value names: itself, unless it is a view."""
        self._whole: set[ir.Value] = set()
        self._undefined: set[ir.Value] = set()
        self._flows: list[tuple[Use, ir.Value]] = []
        self._slots: list[tuple[ir.Value, ...]] = []
        self._passed: set[Use] = set()
        self._apart: list[tuple[ir.Value, ir.Value]] = []
        """Operands, each with a result that may not overwrite it although another result may."""
        self._overwritable: dict[ir.Value, list[ir.Value]] = {}

    def visit(self, op: ir.OpView) -> None:
        for slot in slots_of(op):
            if is_tile(slot.targets[0]):
                for target in slot.targets:
                    self._define(target, op)
                self._slots.append(slot.targets)
                self._flows += [(source, slot.targets[0]) for source in slot.sources]
                self._passed.update(slot.sources)
        self._read_operands(op)
        if len(op.regions):
            return
        if replaced := destinations(op):
            for position, result in zip(replaced, op.results, strict=True):
                self._define(result, op)
                if keeps_destination(op):
                    self._flows.append((Use(op, position), result))
        elif len(op.results) and isinstance(op.results[0].type, ir.ShapedType):
            self._view_or_define(op)

    def _view_or_define(self, op: ir.OpView) -> None:
        result = op.results[0]
        source = next((v for v in op.operands if isinstance(v.type, ir.ShapedType)), None)
        if source is None:
            self._define(result, op)
        elif allocation := allocation_behind(op, self.timeline.places):
            self._define(result, allocation)
            if result in self._lives:
                birth = self.timeline.birth(allocation.result)
                self._lives[result] = self._lives[result].hull(Interval(birth, birth))
        elif source in self._owner:
            self._owner[result] = self._owner[source]
            if source in self._whole and name_of(op) in RESHAPES:
                self._whole.add(result)
        if name_of(op) == "tensor.empty" or source in self._undefined:
            self._undefined.add(result)

    def _define(self, value: ir.Value, maker: ir.OpView) -> None:
        if is_tile(value) and value not in self._in_gm:
            birth = self.timeline.birth(value)
            self._lives[value] = Interval(birth, birth)
            self._makers[value] = maker
            self._owner[value] = value
            self._whole.add(value)

    def _read_operands(self, op: ir.OpView) -> None:
        if self._owner.keys().isdisjoint(op.operands):
            return
        place = self.timeline.places[op]
        replaced = destinations(op)
        keeps = bool(replaced) and keeps_destination(op)
        by_result = [] if keeps else [reusable_sources(op, k) for k in range(len(replaced))]
        reusable = {value for sources in by_result for value in sources}
        for result, sources in zip(op.results, by_result, strict=False):
            self._overwritable[result] = [self._owner[v] for v in sources if v in self._whole]
        self._apart += [
            (self._owner[value], result)
            for result, sources in zip(op.results, by_result, strict=False)
            for value in reusable.difference(sources)
            if value in self._owner and result not in self._in_gm
        ]
        for position, value in enumerate(op.operands):
            if value not in self._owner or (position in replaced and not keeps):
                continue
            # An operand that lasts until the results are born cannot share their buffer.
            early = position in replaced or value in reusable
            done = Use(op, position) in self._passed or (early and value in self._whole)
            owner = self._owner[value]
            needed = self.timeline.needed(owner, op, place.start if done else place.end)
            self._lives[owner] = self._lives[owner].hull(needed)

    def finish(self) -> Sharing:
        groups = Groups(self._lives, self._apart)
        for first, *others in self._slots:
            for other in others:
                groups.merge(first, other)
        places = self.timeline.places
        # Copies in inner loops cost the most.
        for use, target in sorted(self._flows, key=lambda flow: -len(places[flow[0].op].loops)):
            source = use.value
            if source in self._whole and source not in self._undefined and target in self._lives:
                groups.merge(self._owner[source], target)
        self._update_carried_in_place(groups)
        members: dict[ir.Value, list[ir.Value]] = {}
        for value in self._lives:
            members.setdefault(groups.leader(value), []).append(value)
        by_op: dict[ir.OpView, list[list[ir.Value]]] = {}
        for group in members.values():
            by_op.setdefault(self._makers[group[0]], []).append(group)
        return Sharing(by_op, self._undefined, dict(self._in_slices(groups, members)))

    def _update_carried_in_place(self, groups: Groups[ir.Value]) -> None:
        """In `x = x * a + b`, the product takes the buffer that the loop carries."""
        carried = {groups.leader(slot[0]) for slot in self._slots}
        for result, temporaries in self._overwritable.items():
            if result in self._lives and groups.leader(result) in carried:
                for each in temporaries:
                    leader = groups.leader(result)
                    if leader in map(groups.leader, self._overwritable.get(each, ())):
                        groups.merge(each, result)
                        carried.add(groups.leader(result))

    def _in_slices(
        self, groups: Groups[ir.Value], members: dict[ir.Value, list[ir.Value]]
    ) -> Iterator[tuple[ir.Value, ir.OpView]]:
        places = self.timeline.places
        for (op, _), result in self._flows:
            if name_of(op) != "tensor.insert_slice":
                continue
            source, destination = op.operands[:2]
            if source not in self._whole or not {destination, result} <= self._owner.keys():
                continue
            leaders = {value: groups.leader(owner) for value, owner in self._owner.items()}
            views = {value for value, leader in leaders.items() if leader == leaders[result]}
            part = members[leaders[source]]
            if (
                destination in views
                and source not in views
                and all(self._lives[each].end <= places[op].end for each in part)
                and may_write_slice(op, self._makers[part[0]], places, views)
            ):
                yield part[0], op
