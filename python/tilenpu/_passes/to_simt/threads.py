"""The threads of one function: their layout, their shared memory, and the barriers between them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from tilenpu._analysis.hazards import Hazards
from tilenpu._analysis.integers import index_below
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._builders.elements import load, store
from tilenpu._ir import element_type, shaped
from tilenpu._ir.arith import Expr, index_expr, to_index
from tilenpu._ir.control import loop, when
from tilenpu._passes.outline.builder import Outliner
from tilenpu._passes.to_simt.regions import Accesses
from tilenpu_dialects import ascend_dpx as dpx
from tilenpu_dialects import erase
from tilenpu_dialects.mlir import ir


class _Touch(NamedTuple):
    """An access to shared memory."""

    at: Symbolic
    writes: bool
    is_own: bool
    """Element `i` is touched by thread `i % count` alone."""
    stage: _Stage


@dataclass(eq=False)
class _Stage:
    """Code in which no thread depends on another."""

    number: int
    barriers: int = 0
    """How many come before it."""
    buffers: set[ir.Value] = field(default_factory=set)
    together: frozenset[Symbolic] = frozenset()
    """The positions that a thread visits at once."""


class Threads:
    """Builds the body of a function for `count` threads, a stage at a time."""

    def __init__(self, outliner: Outliner, count: int, hazards: Hazards) -> None:
        self.outliner = outliner
        self.count = count
        self.id = thread_id(count)
        self._hazards = hazards
        self._stages: list[_Stage] = []
        self._unordered = Accesses(hazards)
        """Those to global memory since the last barrier."""
        self._touches: defaultdict[ir.Value, list[_Touch]] = defaultdict(list)
        self._spare: defaultdict[ir.Type, list[ir.Value]] = defaultdict(list)

    @contextmanager
    def stage(self, accesses: Sequence[ir.OpView] = ()) -> Iterator[None]:
        """What is built inside follows a barrier if it needs other threads to have finished.

        `accesses` are the tile ops whose accesses to global memory it makes.
        """
        barrier = dpx.SyncThreadsOp()
        barriers = self._stages[-1].barriers if self._stages else 0
        stage = _Stage(len(self._stages), barriers)
        self._stages.append(stage)
        yield
        depends_in_global_memory = any(any(self._unordered.that_precede(op)) for op in accesses)
        if depends_in_global_memory or self._depends_in_shared_memory(stage):
            stage.barriers += 1
            self._unordered = Accesses(self._hazards)
        else:
            erase(barrier)
        for op in accesses:
            self._unordered.add(op)

    def _depends_in_shared_memory(self, stage: _Stage) -> bool:
        return any(
            (old.writes or new.writes) and not (old.is_own and new.is_own)
            for touches in map(self._touches.__getitem__, stage.buffers)
            for new in touches
            if new.stage is stage
            for old in touches
            if old.stage is not stage and old.stage.barriers == stage.barriers
        )

    def each(self, count: int) -> AbstractContextManager[Symbolic]:
        return each_position(self.id, count)

    @contextmanager
    def each_few(
        self, count: int, few: int, place: Callable[[Symbolic], Symbolic]
    ) -> Iterator[list[Symbolic]]:
        """A thread takes several positions a step. `place` says where in the tile each is."""
        with self.each(count // few) as position:
            step, thread = divmod(position, self.count)
            positions = [place((step * few + k) * self.count + thread) for k in range(few)]
            self._stages[-1].together = frozenset(positions)
            yield positions

    def allocate(self, type: ir.Type) -> ir.Value:
        """Shared memory for a tile that stays in the function."""
        element = "i8" if str(type.element_type) == "i1" else type.element_type
        flat = shaped([math.prod(type.shape)], element)
        return self._spare[flat].pop(0) if self._spare[flat] else self.outliner.output(flat)

    def release(self, buffer: ir.Value) -> None:
        """Later stages may use the buffer for another tile."""
        self._spare[shaped(buffer.type.shape, element_type(buffer))].append(buffer)

    def read(self, buffer: ir.Value, at: Symbolic, element: ir.Type) -> ir.Value:
        self.touch(buffer, at, writes=False)
        return Expr(load(buffer, [at.build()])).cast("trunci", element).value

    def write(self, buffer: ir.Value, at: Symbolic, value: ir.Value) -> None:
        self.touch(buffer, at, writes=True)
        store(Expr(value).cast("extui", element_type(buffer)).value, buffer, [at.build()])

    def touch(self, buffer: ir.Value, at: Symbolic, writes: bool) -> None:
        """Records an access of the current stage."""
        stage, is_own = self._stages[-1], divmod(at, self.count)[1] == self.id
        stage.buffers.add(buffer)
        self._touches[buffer].append(_Touch(at, writes, is_own, stage))

    def overwrites(self) -> list[tuple[ir.Value, ir.Value]]:
        """Each buffer that is written, with each input that is read before it is overwritten."""
        writes = {
            buffer: [touch for touch in touches if touch.writes]
            for buffer, touches in self._touches.items()
        }
        return [
            (output, source)
            for output in writes
            for source, reads in self._touches.items()
            if writes[output] and not writes[source] and output.type == source.type
            if all(_is_before(read, write) for read in reads for write in writes[output])
        ]


def _is_before(read: _Touch, write: _Touch) -> bool:
    if read.stage is write.stage:
        # A thread writes its elements when it has read all that they need.
        return read.at == write.at or {read.at, write.at} <= read.stage.together
    is_ordered = read.stage.barriers < write.stage.barriers or (read.is_own and write.is_own)
    return read.stage.number < write.stage.number and is_ordered


def power_of_two_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


def warps_for(elements: int, most: int) -> int:
    """More threads than elements would only wait at the barriers."""
    return min(most, power_of_two_above(-(-elements // dpx.WARP_SIZE)))


def thread_id(threads: int) -> Symbolic:
    return index_below(to_index(dpx.ThreadIdXOp().res), threads)


@contextmanager
def each_position(thread: Symbolic, count: int) -> Iterator[Symbolic]:
    """Runs for `count` positions, of which neighbouring threads take neighbours."""
    threads = int(thread.range.high) + 1
    steps = -(-count // threads)
    with loop(0, steps) as step:
        position = index_below(step, steps) * threads + thread
        with when(is_below(position, count)):
            yield position


def is_below(index: Symbolic, bound: int) -> ir.Value | None:
    """None if it always is."""
    return None if index.range.high < bound else (index_expr(index.build()) < bound).value


def all_of(conditions: Iterable[ir.Value | None]) -> ir.Value | None:
    """None stands for a condition that always holds."""
    result: Expr | None = None
    for condition in conditions:
        if condition is not None:
            result = Expr(condition) if result is None else result & Expr(condition)
    return None if result is None else result.value
