"""The loops that are open while a kernel is built, and what has been computed inside each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from tilenpu._frontends.graph.expressions import Axis, Node
from tilenpu._ir.arith import Index
from tilenpu._ir.control import carrying_loop
from tilenpu_dialects.mlir import ir


@dataclass
class _Scope:
    starts: dict[Axis, Index]
    """Where the tile starts, along each axis that this scope runs over."""
    loop: ir.Operation | None = None
    values: dict[object, Sequence[ir.Value]] = field(default_factory=dict)


class Scopes:
    """A node is computed just inside the innermost loop that it depends on, and only once there."""

    def __init__(self, starts: dict[Axis, Index]) -> None:
        self._open = [_Scope(starts)]

    def _depth(self, axes: Iterable[Axis]) -> int:
        depths = range(len(self._open))
        return max(
            (depth for axis in axes for depth in depths if axis in self._open[depth].starts),
            default=0,
        )

    def start(self, axis: Axis) -> Index:
        return self._open[self._depth([axis])].starts[axis]

    def values_beside(self, node: Node) -> dict[object, Sequence[ir.Value]]:
        """What is known in the scope where the node belongs."""
        return self._open[self._depth(node.axes)].values

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """What is built inside goes ahead of the loops that the node does not depend on."""
        inside = self._open
        depth = self._depth(node.axes) + 1
        point = ir.InsertionPoint(inside[depth].loop) if inside[depth:] else None
        self._open = inside[:depth]
        with point or ir.InsertionPoint.current, node.location:
            yield
        self._open = inside

    def loops(
        self,
        ranges: Sequence[tuple[Axis, Index, int]],
        initial: Sequence[ir.Value],
        body: Callable[[Sequence[ir.Value]], Sequence[ir.Value]],
    ) -> Sequence[ir.Value]:
        """Carries values through a nest of loops, each over an axis, up to a size, in steps."""
        if not ranges:
            return body(initial)
        (axis, size, step), *inner = ranges

        def step_once(start: ir.Value, carried: list[ir.Value]) -> Sequence[ir.Value]:
            self._open.append(_Scope({axis: start}, start.owner.owner.operation))
            updated = self.loops(inner, carried, body)
            self._open.pop()
            return updated

        return carrying_loop(0, size, initial, step_once, step)
