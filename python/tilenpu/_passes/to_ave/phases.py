"""Splits a vector function into loop nests, and decides what passes between them through UB."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from tilenpu._ir import long_axes, name_of
from tilenpu._passes.to_ave.groups import Kind, Node
from tilenpu._passes.to_ave.instructions import SLOW

# In instructions a register: what it costs to store a tile and load it again.
_ROUND_TRIP = 2


@dataclass
class Phase:
    """One loop nest over a shape, which may reduce along one axis."""

    shape: tuple[int, ...]
    axis: int | None
    roots: list[Node] = field(default_factory=list)
    """What it stores or reduces."""

    def suits(self, shape: tuple[int, ...], axis: int | None) -> bool:
        return self.shape == shape and (None in (axis, self.axis) or axis == self.axis)


class Plan:
    """The phases that compute `outputs`, given all that the function computes, in order."""

    def __init__(self, nodes: Sequence[Node], outputs: Collection[Node]) -> None:
        self.phases: list[Phase] = []
        self.nodes = nodes
        self._inside = set(nodes)
        self.kept = self._must_keep()
        """Tiles that later phases load. They compute any other tile again."""
        self.kept.update(node for node in outputs if node.shape and not node.is_free)
        self.homes: dict[Node, int] = {}
        self._place(self.kept.union(outputs))
        self._keep_shared()

    def is_loaded(self, node: Node, phase: int) -> bool:
        return node not in self._inside or (node in self.kept and self.homes[node] < phase)

    def _must_keep(self) -> set[Node]:
        """Reductions, and what cannot or should not be computed in another order."""
        kept: set[Node] = set()
        has_view: set[Node] = set()
        for node in self.nodes:
            source = node.operands[0] if node.operands else node
            hides_view = source.shape != node.shape and source in has_view
            if node.kind is Kind.REDUCE:
                kept.add(node)
            elif node.kind is Kind.GATHER or (node.kind is Kind.RESHAPE and hides_view):
                kept.add(source)
            elif node.kind is Kind.VIEW:
                kept.update(self._computed_under(source))
            rearranges = node.kind is Kind.GATHER or (node.kind is Kind.VIEW and source.shape)
            if rearranges or any(each in has_view and each not in kept for each in node.operands):
                has_view.add(node)
        return kept & self._inside

    def _computed_under(self, node: Node) -> list[Node]:
        """The nearest tiles that are too much work to compute for each use of an element."""
        if node not in self._inside or not node.shape:
            return []
        if not node.is_free:
            return [node]
        return [found for operand in node.operands for found in self._computed_under(operand)]

    def _place(self, roots: Collection[Node]) -> None:
        # The first phase that can have a tile: in the order that it is computed in, and in any.
        in_order: defaultdict[Node, int] = defaultdict(int)
        any_order: defaultdict[Node, int] = defaultdict(int)
        for node in self.nodes:
            any_order[node] = max(map(any_order.__getitem__, node.operands), default=0)
            moves = node.kind in (Kind.VIEW, Kind.GATHER)
            earliest = max(map(in_order.__getitem__, node.operands), default=0)
            in_order[node] = any_order[node] if moves else earliest
            if node in roots:
                home = self._join(node, in_order[node])
                if node in self.kept:
                    any_order[node] = home + 1
                    in_order[node] = home + (node.kind is Kind.REDUCE)

    def _join(self, root: Node, earliest: int) -> int:
        shape, axis = root.shape, None
        if root.kind is Kind.REDUCE:
            [source] = root.operands
            shape, axis = source.shape, len(long_axes(source.value.type.shape[: root.op.axis]))
        later = enumerate(self.phases[earliest:], earliest)
        home = next((k for k, phase in later if phase.suits(shape, axis)), len(self.phases))
        if home == len(self.phases):
            self.phases.append(Phase(shape, axis))
        phase = self.phases[home]
        phase.axis = phase.axis if axis is None else axis
        phase.roots.append(root)
        self.homes[root] = home
        return home

    def _keep_shared(self) -> None:
        """A tile that several phases need is stored by the first, unless it is cheap."""
        costs = self._costs()
        needed_in: defaultdict[Node, set[int]] = defaultdict(set)
        for node in reversed(self.nodes):
            phases = needed_in[node] | ({self.homes[node]} if node in self.homes else set())
            if len(phases) > 1 and node not in self.kept and costs[node] > _ROUND_TRIP:
                self.kept.add(node)
                self.homes[node] = min(phases)
                self.phases[min(phases)].roots.append(node)
            for operand in node.operands:
                needed_in[operand] |= {self.homes[node]} if node in self.kept else phases

    def _costs(self) -> dict[Node, int]:
        """Instructions for each register. Free and single elements are never worth storing."""
        costs: dict[Node, int] = {}
        for node in self.nodes:
            if node.is_free or not node.shape:
                costs[node] = 0
                continue
            loads = (1 if each in self.kept else costs.get(each, 1) for each in node.operands)
            costs[node] = sum(loads) + (1 + _ROUND_TRIP if name_of(node.op) in SLOW else 1)
        return costs
