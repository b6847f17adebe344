"""Decides which ops share a vector function."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tilenpu._analysis.layout import byte_size, is_whole_blocks
from tilenpu._builders.masks import is_from_bytes
from tilenpu._ir import (
    blocks_of,
    element_type,
    is_splat,
    is_tile,
    long_axes,
    name_of,
    producer,
    users,
    walk,
)
from tilenpu._passes.to_ave import instructions
from tilenpu._passes.to_ave.instructions import Instruction
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

# A tile of indices that takes no more ops than this is computed by each function that needs it.
_LONGEST_RECIPE = 4
# Planning a function is quadratic in its ops, and by this many the call costs next to nothing.
_MOST_MEMBERS = 256


class Kind(enum.Enum):
    STORED = enum.auto()
    """Made by something other than a vector function."""
    SPLAT = enum.auto()
    ARANGE = enum.auto()
    RESHAPE = enum.auto()
    VIEW = enum.auto()
    GATHER = enum.auto()
    ELEMENTWISE = enum.auto()
    REDUCE = enum.auto()


_KINDS = {
    **dict.fromkeys(instructions.VIEWS, Kind.VIEW),
    "tile.reshape": Kind.RESHAPE,
    "tile.arange": Kind.ARANGE,
    "tile.gather": Kind.GATHER,
    "tile.reduce": Kind.REDUCE,
}


@dataclass(eq=False)
class Node:
    """A tile, and how a vector function gets it."""

    value: ir.Value
    number: int
    """Greater than those of its operands."""
    kind: Kind = Kind.STORED
    operands: Sequence[Node] = ()
    instruction: Instruction | None = None
    recipe: float = math.inf
    """How many ops make it from scalars alone."""
    is_free: bool = False
    """Whether every function that needs it makes it again."""
    shape: tuple[int, ...] = field(init=False)
    """Without unit axes."""

    def __post_init__(self) -> None:
        self.shape = long_axes(self.value.type.shape)

    @property
    def op(self) -> ir.OpView:
        return self.value.owner.opview


def closure(members: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """What a function of these members computes, in order, and what it reads."""
    inside, pending = set(members), list(members)
    inputs: set[Node] = set()
    while pending:
        for operand in pending.pop().operands:
            if operand in inside:
                continue
            if operand.is_free:
                inside.add(operand)
                pending.append(operand)
            else:
                inputs.add(operand)
    return in_order(inside), in_order(inputs)


def in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: node.number)


def _gathered(source: Node, indices: Node) -> tuple[Kind, list[Node]]:
    """A gather reads its source in UB, where reshapes change nothing."""
    if not source.shape:
        return Kind.VIEW, [source]
    while source.kind is Kind.RESHAPE:
        [source] = source.operands
    return Kind.GATHER, [source, indices]


class Groups:
    """Runs of ops that can wait for the last of them, as nothing else uses them until then.

    `budget` bounds the bytes of the tiles that are kept waiting for a load.
    """

    def __init__(self, kernel: ir.OpView, budget: int) -> None:
        self.members: list[list[Node]] = []
        self.needed: set[ir.Value] = set()
        """The tiles that must be in UB."""
        self._budget = budget
        self._nodes: dict[ir.Value, Node] = {}
        self._held: set[ir.Value] = set()
        """The results of ops that a vector function can hold."""
        self._fused: dict[ir.Value, tuple[Instruction, list[ir.Value]]] = {}
        self._absorbed: set[ir.Value] = set()
        for op in reversed(list(walk(kernel))):
            self._classify(op)
        self._group(blocks_of(kernel)[0])
        for members in self.members:
            self.needed.update(node.value for node in closure(members)[1])

    def _classify(self, op: ir.OpView) -> None:
        if instructions.executes(op):
            self._held.update(op.results)
            if op.results[0] not in self._absorbed:
                self._fuse(op)
            if not self._is_alias(op):
                return
        self.needed.update(filter(is_tile, op.operands))

    def _is_alias(self, op: ir.OpView) -> bool:
        """Whether the op stays, to name part of a buffer for something else."""
        name = name_of(op)
        is_slice = name == "tensor.extract_slice" and is_whole_blocks(op, op.result, op.operands[0])
        return (is_slice or name == "tile.reshape") and op.result in self.needed

    def _fuse(self, op: ir.OpView) -> None:
        name, operands = name_of(op), list(op.operands)
        if name not in ("arith.addf", "math.exp") or str(element_type(op.result)) != "f32":
            return
        inner, instruction = (
            ("arith.subf", instructions.exp_of_difference)
            if name == "math.exp"
            else ("arith.mulf", instructions.multiply_add)
        )
        for position, operand in enumerate(operands):
            maker = producer(operand)
            if maker is None or name_of(maker) != inner or len(users(operand)) > 1:
                continue
            if maker.operation.block == op.operation.block:
                others = operands[:position] + operands[position + 1 :]
                self._fused[op.result] = instruction, [*maker.operands, *others]
                self._absorbed.add(operand)
                return

    def _group(self, block: ir.Block) -> None:
        members: list[Node] = []
        for op in block.operations:
            is_held = len(op.results) > 0 and op.results[0] in self._held
            nodes = list(self._add_nodes(op)) if is_held else []
            if is_held and not self._is_alias(op):
                members += (n for n in nodes if not n.is_free or n.value in self.needed)
                is_complete = len(members) >= _MOST_MEMBERS
            else:
                is_complete = bool(members) and self._cannot_wait(members, op)
            if is_complete:
                self.members.append(members)
                members = []
            for nested in () if is_held else blocks_of(op):
                self._group(nested)
        if members:
            self.members.append(members)

    def _cannot_wait(self, members: list[Node], op: ir.OpView) -> bool:
        nested = [op, *walk(op)]
        used = {self._nodes.get(value) for each in nested for value in each.operands}
        if not used.isdisjoint(members):
            return True
        if any(result in self._held for each in nested[1:] for result in each.results):
            return True
        if not any(isinstance(each, hivm.StructuredOp) for each in nested):
            return False
        return sum(byte_size(node.value.type) for node in closure(members)[1]) > self._budget

    def _add_nodes(self, op: ir.OpView) -> Iterator[Node]:
        for value in op.results:
            if value in self._absorbed:
                continue
            instruction, values = self._fused.get(value, (None, filter(is_tile, op.operands)))
            operands = list(map(self._node, values))
            kind = Kind.SPLAT if is_splat(value) else _KINDS.get(name_of(op), Kind.ELEMENTWISE)
            if kind is Kind.GATHER:
                kind, operands = _gathered(*operands)
            node = self._nodes[value] = Node(value, len(self._nodes), kind, operands)
            node.recipe = sum(operand.recipe for operand in operands)
            if kind is Kind.ELEMENTWISE:
                node.instruction = instruction or instructions.instruction_for(op)
                node.recipe += math.inf if name_of(op) in instructions.SLOW else 1
                node.is_free = node.recipe <= _LONGEST_RECIPE or is_from_bytes(op)
            elif kind in (Kind.GATHER, Kind.REDUCE):
                node.recipe = math.inf
            else:
                node.is_free = True
            yield node

    def _node(self, value: ir.Value) -> Node:
        if value not in self._nodes:
            self._nodes[value] = Node(value, len(self._nodes))
        return self._nodes[value]
