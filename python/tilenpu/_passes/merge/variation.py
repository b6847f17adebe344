"""How the values of a kernel differ between neighbouring programs along one axis of the grid.

A value is the same for a whole group of programs, or is an integer that grows by a step from each
to the next, or is irregular. A value that only changes now and then, such as `pid < n` or
`pid // heads`, counts as the same: it is *steady*, and a group ends where it would change.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from tilenpu._analysis.control_flow import slots_of
from tilenpu._analysis.hazards import Hazards, accesses_in
from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.symbolic import Atom, Symbolic
from tilenpu._ir import (
    blocks_of,
    constant_of,
    element_type,
    is_elementwise,
    is_inside,
    is_tile,
    name_of,
    producer,
    walk,
)
from tilenpu._ir.arith import Expr, Index, index_expr, predicate_of, to_index
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_ZERO_EXTENSIONS = ("arith.extui", "arith.index_castui")
_CASTS = ("arith.extsi", "arith.trunci", "arith.index_cast", *_ZERO_EXTENSIONS)
_DIVISIONS = ("arith.divsi", "arith.remsi")
_EVEN_DIVISIONS = (*_DIVISIONS, "arith.divui", "arith.remui", "arith.floordivsi")
_POLYNOMIAL = ("arith.addi", "arith.subi", "arith.muli")
_CHOICES = ("arith.minsi", "arith.maxsi", "arith.select")
_ON_TILES = (tile.ArangeOp, tile.RearrangeOp, tile.JoinOp, tile.SortOp, tile.RegionOp)
_SHORTEST_GROUP = 4
"""A quotient that changes more often than this is not worth ending groups for."""
_SAME = Symbolic()


class UnmergeableError(Exception):
    """Why programs cannot run as one."""

    def __init__(self, op: ir.OpView, reason: str) -> None:
        self.op, self.reason = op, reason


class Watch(Enum):
    """What must be equal for the first and the last program of a group."""

    RESULT = "the value"
    LESS = "whether it is less than the other"
    QUOTIENT = "its quotient by the other"
    CLAMPED = "the value, limited to the axis of a tile"
    ORIGIN = "the value less its steps, which differs if arithmetic wraps"


@dataclass(frozen=True)
class Probe:
    watch: Watch
    value: ir.Value
    other: ir.Value | int = 0


@dataclass(frozen=True, eq=False)
class EitherStep(Atom):
    """The step of a minimum, a maximum or a select: that of the operand which it takes."""

    op: ir.OpView
    steps: tuple[Symbolic, Symbolic]


class Variation:
    """Raises UnmergeableError if an op cannot run for several programs at once."""

    def __init__(
        self,
        owner: ir.OpView,
        counters: Mapping[ir.Value, Symbolic],
        hazards: Hazards,
        axis: int = 0,
    ) -> None:
        """The owner is a kernel, whose counters are its program ids, or a loop with its index."""
        self.owner, self.counters, self.axis, self._hazards = owner, counters, axis, hazards
        self._steps: dict[ir.Value, Symbolic | None] = {}
        for counter, step in counters.items():
            self._set(counter, step)
        self.probes: dict[Probe, None] = {}
        """In the order of the kernel's text."""
        self._visit(blocks_of(owner)[0])

    def step(self, value: ir.Value) -> Symbolic | None:
        """Zero for what is the same in a group, and None for what is irregular."""
        return self._steps.get(value, _SAME)

    def number_step(self, dividend: ir.Value) -> int:
        """The size of the step of a value whose quotient is watched."""
        step = self.step(dividend)
        assert step is not None
        return abs(step.constant)

    def varies(self, value: ir.Value) -> bool:
        return value in self._steps

    def touches(self, op: ir.OpView) -> bool:
        """Whether the op takes or gives a value that varies."""
        return any(map(self.varies, (*op.operands, *op.results)))

    def split_bound(self, upper: ir.Value) -> tuple[ir.Value | None, ir.Value]:
        """An irregular condition without which the bound is zero, if any, and its value with it."""
        op = producer(upper)
        if op is None or name_of(op) != "arith.select" or constant_of(op.operands[2]) != 0:
            return None, upper
        condition, chosen, _ = op.operands
        return (condition, chosen) if self.varies(condition) else (None, upper)

    def is_total(self, op: ir.OpView) -> bool:
        """Whether it is an atomic with which all programs add to the same elements."""
        if not isinstance(op, tile.AtomicOp):
            return False
        place = (op.offset, op.indirect, op.mask, *op.lower, *op.upper)
        return not any(self.varies(each) for each in place if each is not None)

    def is_given(self, value: ir.Value) -> bool:
        """Whether it is there before any program runs."""
        is_argument = value.owner == blocks_of(self.owner)[0] if producer(value) is None else False
        return value not in self.counters and (is_argument or not is_inside(value, self.owner))

    def sources_of(self, values: Iterable[ir.Value]) -> list[ir.Value]:
        """The values and all that the body computes them from, each after its operands."""
        found: dict[ir.Value, None] = {}
        pending = [(value, False) for value in values][::-1]
        while pending:
            value, has_operands = pending.pop()
            if has_operands or (op := producer(value)) is None or self.is_given(value):
                found[value] = None
            elif value not in found:
                pending += [(value, True), *((operand, False) for operand in op.operands)]
        return list(found)

    def is_known_ahead(self, value: ir.Value, for_all: bool = False) -> bool:
        """Whether it can be computed before a program runs, or once for all of them."""
        for each in self.sources_of([value]):
            op = producer(each)
            if each in self.counters:
                is_known = not for_all
            elif op is None or self.is_given(each):
                is_known = self.is_given(each)
            elif name_of(op) == "memref.load":
                is_first_level = op.operation.parent == self.owner.operation
                is_constant = not self._hazards.may_be_written(*accesses_in([op]))
                is_known = is_first_level and is_constant and not for_all
            else:
                is_known = isinstance(op, tile.GridOp) or name_of(op).startswith(
                    ("arith.", "math.")
                )
            if not is_known:
                return False
        return True

    def has_one_step(self, offset: ir.Value) -> bool:
        """Whether it grows by the same step from each program to the next, in all groups."""

        def is_linear(value: ir.Value) -> bool:
            if value in self.counters or self.is_known_ahead(value, for_all=True):
                return True
            op = producer(value)
            is_sum = self.varies(value) and name_of(op) in (*_CASTS, *_POLYNOMIAL)
            return op is not None and is_sum and all(map(is_linear, op.operands))

        return self.step(offset) is not None and is_linear(offset)

    def _set(self, value: ir.Value, step: Symbolic | None) -> None:
        if step == 0:
            self._steps.pop(value, None)
        else:
            self._steps[value] = step

    def _visit(self, block: ir.Block) -> None:
        for op in block.operations:
            name = name_of(op)
            if name == "scf.for":
                self._visit_loop(op)
            elif name == "scf.if":
                self._visit_branch(op)
            elif isinstance(op, tile.AtomicOp):
                self._check_access(op)
                self._set(op.result, None)  # it counts for each program, even if all are alike
            elif op.regions and any(map(self.touches, walk(op))):
                raise UnmergeableError(op, "this uses a value of its own program inside")
            elif name != "scf.yield" and any(map(self.varies, op.operands)):
                step = self._step_of(op)
                for result in op.results:
                    self._set(result, step)

    def _visit_loop(self, loop: ir.OpView) -> None:
        if any(map(self.varies, loop.operands[:3])):
            raise UnmergeableError(loop, "this loop has other bounds in each")
        slots = slots_of(loop)
        steps = [self.step(slot.sources[0].value) for slot in slots]
        while True:
            for slot, step in zip(slots, steps, strict=True):
                for target in slot.targets:
                    self._set(target, step)
            self._visit(blocks_of(loop)[0])
            yielded = (self.step(slot.sources[1].value) for slot in slots)
            kept = [old if old == new else None for old, new in zip(steps, yielded, strict=True)]
            if kept == steps:
                return
            steps = kept

    def _visit_branch(self, op: ir.OpView) -> None:
        for block in blocks_of(op):
            self._visit(block)
        for slot in slots_of(op):
            if any(map(self.varies, (op.operands[0], *(use.value for use in slot.sources)))):
                self._set(slot.targets[0], None)

    def _step_of(self, op: ir.OpView) -> Symbolic | None:
        name = name_of(op)
        if any(isinstance(each.type, ir.MemRefType) for each in (*op.results, *op.operands)):
            self._check_access(op)
        elif is_elementwise(op):
            return None if is_tile(op.results[0]) else self._scalar_step(op)
        elif name == "tensor.extract" and set(shape_of(op.operands[0])) == {1}:
            pass
        elif name != "tensor.splat" and not isinstance(op, _ON_TILES):
            raise UnmergeableError(op, f"'{name}' has no form for several at once")
        elif any(name_of(each) in ("scf.for", "scf.while") for each in walk(op)):
            raise UnmergeableError(op, "this has a loop for each element")
        return None

    def _check_access(self, op: ir.OpView) -> None:
        if isinstance(op, tile.AccessOp):
            fixed, place = [op.base, *op.strides], [op.offset, op.indirect]
            fixed += [op.other] if isinstance(op, tile.LoadOp) and op.other is not None else []
            uppers = [self.split_bound(bound)[1] for bound in op.upper]
            for bounds in (op.lower, uppers):
                for bound, size in zip(bounds, shape_of(op.tile), strict=False):
                    self._keep_steady(op, bound, size)
        elif name_of(op) in ("memref.load", "memref.store") and len(shape_of(op.operands[-2])) == 1:
            fixed, place = [op.operands[-2]], [op.operands[-1]]
        else:
            raise UnmergeableError(op, "each has an array of its own here")
        if any(map(self.varies, fixed)):
            raise UnmergeableError(op, "this access has another array, stride or `other` in each")
        if isinstance(op, tile.LoadOp) or name_of(op) == "memref.load":
            return
        if not any(self.varies(each) for each in place if each is not None) and not self.is_total(
            op
        ):
            raise UnmergeableError(op, "they all store to the same place")

    def _keep_steady(self, access: ir.OpView, bound: ir.Value, size: int) -> None:
        if not self.varies(bound):
            return
        step = self.step(bound)
        if step is None or not _leaps(step, size) or not self._watch(Watch.CLAMPED, bound, size):
            raise UnmergeableError(access, "this access has another mask in each")

    def _watch(self, watch: Watch, value: ir.Value, other: ir.Value | int = 0) -> bool:
        """Ends groups where something changes, if that can be known before they run."""
        values = [value] if isinstance(other, int) else [value, other]
        if not all(map(self.is_known_ahead, values)):
            return False
        for each in self._may_have_wrapped(values):
            self.probes[Probe(Watch.ORIGIN, each)] = None
        self.probes[Probe(watch, value, other)] = None
        return True

    def _may_have_wrapped(self, values: Iterable[ir.Value]) -> Iterator[ir.Value]:
        """The values that these come from, and whose arithmetic may overflow. Indices do not."""
        for value in filter(self.varies, values):
            for source in (atom.value for atom in symbolic(value).leaves()):
                op = producer(source)
                if op is not None and isinstance(source.type, ir.IndexType):
                    yield from self._may_have_wrapped(op.operands)
                elif self.varies(source) and source not in self.counters:
                    yield source

    def _scalar_step(self, op: ir.OpView) -> Symbolic | None:
        name, operands = name_of(op), list(op.operands)
        steps = [step for step in map(self.step, operands) if step is not None]
        if len(steps) < len(operands) or not _is_wide_integer(operands[-1]):
            return None
        if name == "arith.cmpi":
            return _SAME if self._watch_order(op) else None
        if not _is_wide_integer(op.results[0]):
            return None
        if name in _CASTS:
            return (
                steps[0] if name not in _ZERO_EXTENSIONS or self._keeps_sign(operands[0]) else None
            )
        if name in ("arith.addi", "arith.subi"):
            total = steps[0] + steps[1] if name == "arith.addi" else steps[0] - steps[1]
            return total if total != 0 or self._cancels(op.result) else None
        if name == "arith.muli" and 0 in steps:
            return steps[0] * _factor(operands[1]) + steps[1] * _factor(operands[0])
        if name == "arith.shli" and 0 <= (shift := constant_of(operands[1]) or -1) < 31:
            return steps[0] * (1 << int(shift))
        share = _divided(steps[0], operands[1]) if name in _EVEN_DIVISIONS else None
        # Rounding towards zero is only even while the sign stays.
        if share is not None and ("floor" in name or self._keeps_sign(operands[0])):
            return _SAME if "rem" in name else share
        if name in _DIVISIONS and steps[1] == 0 and self._watch_quotient(op, steps[0]):
            return steps[0] if "rem" in name else _SAME
        if name in _CHOICES:
            a, b = steps[-2:]
            if a == b or name == "arith.select" or self._watch(Watch.LESS, *operands):
                return a if a == b else Symbolic.of(EitherStep(op, (a, b)))
        return None

    def _keeps_sign(self, value: ir.Value) -> bool:
        """Whether it is negative for all programs of a group or for none."""
        return symbolic(value).range.low >= 0 or self._watch(Watch.LESS, value, 0)

    def _cancels(self, value: ir.Value) -> bool:
        """Whether steps that add up to zero leave the value the same, though one may wrap."""
        if not list(self._may_have_wrapped(value.owner.operands)):
            return True
        if is_known := self.is_known_ahead(value):
            self.probes[Probe(Watch.RESULT, value)] = None
        return is_known

    def _watch_order(self, compare: ir.OpView) -> bool:
        predicate = predicate_of(compare)
        if predicate.startswith("u") or not self._watch(Watch.LESS, *compare.operands):
            return False
        if predicate not in ("slt", "sge"):
            self.probes[Probe(Watch.RESULT, compare.result)] = None
        return True

    def _watch_quotient(self, op: ir.OpView, step: Symbolic) -> bool:
        dividend, divisor = op.operands
        number = constant_of(divisor)
        if not step.number or (number is not None and number < _SHORTEST_GROUP * abs(step.number)):
            return False
        # A divisor that the launch cannot test may leave every group with a program or two.
        is_tested = self.is_known_ahead(divisor, for_all=True)
        return is_tested and self._watch(Watch.QUOTIENT, dividend, divisor)


def _is_wide_integer(value: ir.Value) -> bool:
    type = element_type(value)
    return isinstance(type, ir.IndexType) or (isinstance(type, ir.IntegerType) and type.width >= 32)


def _factor(value: ir.Value) -> Symbolic:
    return symbolic(value, is_opaque=lambda _: True)


def _divided(step: Symbolic, divisor: ir.Value) -> Symbolic | None:
    """The step of a quotient, if the divisor is a constant that goes into that of the dividend."""
    number = int(constant_of(divisor) or 0)
    if number <= 0 or step.number is None or step.number % number:
        return None
    return Symbolic.of(step.number // number)


def _leaps(step: Symbolic, size: int) -> bool:
    """Whether a bound crosses an axis within a program or two, so that few groups end early."""
    if step.number is not None:
        return abs(step.number) >= size
    return all(isinstance(atom, EitherStep) for atom in step.atoms) or step.factor >= size


def build_step(step: Symbolic, read: Callable[[ir.Value], ir.Value]) -> Index:
    """`read` gives each value of the kernel as the first program of the group has it."""

    def index_of(atom: Any) -> Index:
        if not isinstance(atom, EitherStep):
            return to_index(read(atom.value))
        *condition, a, b = (Expr(read(operand)) for operand in atom.op.operands)
        first, second = (index_expr(build_step(each, read)) for each in atom.steps)
        if name_of(atom.op) == "arith.maxsi":
            first, second = second, first
        return (condition[0] if condition else a < b).select(first, second).value

    return step.build(index_of)
