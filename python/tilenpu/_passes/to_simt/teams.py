"""How threads share the lines of a tile, to reduce or scan along them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tilenpu._analysis.integers import index_below
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._ir import constant
from tilenpu._ir.arith import Expr, Index, sub
from tilenpu._ir.control import loop, when
from tilenpu._ir.shapes import power_of_two_below
from tilenpu._passes.to_simt.threads import Threads, all_of, is_below, power_of_two_above
from tilenpu_dialects import ascend_dpx as dpx
from tilenpu_dialects.mlir import ir


class Teams:
    """Each line along an axis has a team of `size` threads, which are `spacing` ids apart.

    The threads in between have neighbouring lines, and so neighbouring elements. A team is made
    of `parts`, each of `lanes` threads of one warp. If it has several, no thread has two lines.
    """

    def __init__(
        self,
        threads: Threads,
        shape: Sequence[int],
        axis: int,
        coalesce: bool = False,
        in_one_warp: bool = False,
    ) -> None:
        """Teams are as small as keeps all threads busy, or as lets warps `coalesce` accesses."""
        self.length, self._inner = shape[axis], math.prod(shape[axis + 1 :])
        self.lines = math.prod(shape) // self.length
        usable = power_of_two_below(threads.count)
        self._spacing = min(power_of_two_above(self._inner), usable)
        in_warp = max(1, dpx.WARP_SIZE // self._spacing)
        wanted = max(usable // power_of_two_above(self.lines), in_warp if coalesce else 1)
        self.size = min(wanted, power_of_two_below(self.length), in_warp if in_one_warp else usable)
        self.lanes = min(self.size, in_warp)
        self.parts = self.size // self.lanes
        self._groups = threads.count // (self._spacing * self.size)
        spaced, self._neighbour = divmod(threads.id, self._spacing)
        self._group, self.member = divmod(spaced, self.size)
        self.part, self.lane = divmod(self.member, self.lanes)

    @contextmanager
    def each_line(self) -> Iterator[Symbolic]:
        at_once = self._groups * self._spacing
        rounds = -(-self.lines // at_once)
        with loop(0, rounds) as turn:
            line = (
                index_below(turn, rounds) * at_once + self._group * self._spacing + self._neighbour
            )
            with when(all_of([is_below(line, self.lines), is_below(self._group, self._groups)])):
                yield line

    def position(self, line: Symbolic, index: Symbolic) -> Symbolic:
        """Where the element at an index of a line is in the tile."""
        outer, inner = divmod(line, self._inner)
        return (outer * self.length + index) * self._inner + inner

    def run(self) -> tuple[Symbolic, Index]:
        """The start and length of this thread's share of a line cut into runs, never empty."""
        start, end = (divmod((self.member + k) * self.length, self.size)[0] for k in (0, 1))
        if self.length % self.size == 0:
            return start, self.length // self.size
        return start, sub(end.build(), start.build())

    def exchange(
        self,
        shuffle: type[dpx.ShuffleOp],
        values: list[ir.Value],
        merge: Callable[[int, list[ir.Value], list[ir.Value]], list[ir.Value]],
    ) -> list[ir.Value]:
        """Merges each lane's values with those 1, 2, 4 and more lanes away, given the distance."""
        for distance in (1 << power for power in range(self.lanes.bit_length() - 1)):
            ids_apart = constant(distance * self._spacing, "i32")
            values = merge(distance, values, [_shuffled(shuffle, x, ids_apart) for x in values])
        return values


def _shuffled(shuffle: type[dpx.ShuffleOp], value: ir.Value, distance: ir.Value) -> ir.Value:
    """Types that the instruction lacks travel as integers."""
    own = Expr(value)
    is_native = own.element in ("i32", "i64", "f16", "f32")
    bits = own if is_native else own.cast("bitcast", f"i{own.width}")
    sent = bits if is_native else bits.cast("extui", f"i{max(own.width, 32)}")
    clamp = 0 if shuffle is dpx.ShuffleUpOp else dpx.WARP_SIZE - 1
    received = Expr(shuffle(sent.value, constant(0, "i32"), constant(clamp, "i32"), distance).res)
    return received.cast("trunci", bits.element).cast("bitcast", own.element).value
