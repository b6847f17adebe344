"""Follows each NaN and infinity of one program, lane by lane, from the op that made it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from tilenpu._debugger.dataflow import Computed, Constant, Dataflow, Key, Passed, Stored
from tilenpu._debugger.recording import Event
from tilenpu._runtime.snapshots import Array
from tilenpu._support.diagnostics import Trace

# A cause is a birth's number and a lane of it, so that the least is the earliest. One that the
# kernel meant, such as a constant, is negative: it explains whatever it has a part in.
_LANE_BITS = 32
_MEANT = -1 << 62
_NONE = np.iinfo(np.int64).max

_REDUCTIONS = ("tt.reduce", "tt.scan", "tt.dot", "tt.dot_scaled")


class _Tile(NamedTuple):
    values: Array
    causes: Array | None
    """None if all are finite."""

    def causes_of(self, kind: float) -> Array:
        if self.causes is None:
            return np.broadcast_to(_NONE, self.values.shape)
        return np.where(_are(kind, self.values), self.causes, _NONE)


@dataclass(frozen=True)
class _Birth:
    op: str
    trace: Trace
    execution: int
    values: Array
    operands: list[Array]
    infinities: Array | None = None
    """The cause of one among each lane's operands."""


@dataclass(frozen=True)
class Origin:
    """Where one NaN or infinity was made."""

    op: str
    trace: Trace
    execution: int
    """How often the program had run the op before."""
    lane: tuple[int, ...]
    value: float
    operands: tuple[float, ...]
    is_meant: bool
    infinity: Origin | None
    """Of an operand that was one."""


def _are(kind: float, values: Array) -> Array:
    found: Array = np.isnan(values) if np.isnan(kind) else values == kind
    return found


def widened(array: Array) -> Array:
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return array if array.itemsize >= 4 else array.astype(np.float32)


def stored_faults(arrays: list[Array], with_infinities: bool) -> Array:
    """Which lanes of a store write a NaN, or an infinity."""
    values = widened(arrays[0])
    found: Array = ~np.isfinite(values) if with_infinities else np.isnan(values)
    return reduce(np.logical_and, arrays[1:], found)


class Causes:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._tiles: dict[Key, _Tile] = {}
        self._births: list[_Birth] = []

    def of_stores(
        self, events: Iterable[Event], with_infinities: bool
    ) -> Iterator[tuple[Origin, Trace]]:
        """For each store of values that the kernel did not mean, the earliest of them."""
        executions: Counter[int] = Counter()
        for number, arrays in events:
            match meaning := self._flow.probes[number]:
                case Passed(sources):
                    self._tiles |= {key: self._tile(source) for key, source in sources.items()}
                case Stored(trace, key):
                    if (causes := self._tile(key).causes) is not None:
                        faults = causes[stored_faults(arrays, with_infinities) & (causes >= 0)]
                        if (first := int(faults.min(initial=_NONE))) != _NONE:
                            yield self._origin(first), trace
                case Computed():
                    chooser = arrays[-1] if len(arrays) > len(meaning.results) else None
                    for key, array in zip(meaning.results, arrays, strict=False):
                        self._tiles[key] = self._made(
                            meaning, executions[number], widened(array), chooser
                        )
                    executions[number] += 1

    def _tile(self, key: Key) -> _Tile:
        match derived := self._flow.derived.get(key):
            case None:
                return self._tiles[key]
            case Constant(trace, array):
                if key not in self._tiles:
                    birth = _Birth("arith.constant", trace, 0, array, [])
                    causes = None if np.isfinite(array.flat[0]) else self._born(birth) + _MEANT
                    self._tiles[key] = _Tile(array, causes)
                return self._tiles[key]
            case _:
                values, causes = self._tile(derived.source)
                return _Tile(derived.move(values), None if causes is None else derived.move(causes))

    def _born(self, birth: _Birth) -> Array:
        self._births.append(birth)
        lanes = np.arange(birth.values.size).reshape(birth.values.shape)
        return np.asarray(lanes + (len(self._births) - 1 << _LANE_BITS))

    def _made(self, op: Computed, execution: int, values: Array, chooser: Array | None) -> _Tile:
        if np.isfinite(values).all():
            return _Tile(values, None)
        operands = list(map(self._tile, op.operands))

        def inherited(kind: float) -> Array:
            sources = [operand.causes_of(kind) for operand in operands]
            return _reaching(op, sources, chooser, values.shape)

        of_nan, above, below = map(inherited, (np.nan, np.inf, -np.inf))
        same, opposite = np.where(values > 0, above, below), np.where(values > 0, below, above)
        causes = np.where(np.isnan(values), of_nan, np.where(same == _NONE, opposite, same))
        is_new = ~np.isfinite(values) & (causes == _NONE)
        if not is_new.any():
            return _Tile(values, causes)
        # Of two infinities, the one that the kernel did not mean says more.
        infinities = np.where((above < 0) & (below != _NONE) | (above == _NONE), below, above)
        given = [operand.values for operand in operands]
        born = self._born(_Birth(op.op, op.trace, execution, values, given, infinities))
        if op.op == "tt.load" or op.op.startswith("argument"):  # such as an additive mask
            born = np.where(np.isnan(values), born, born + _MEANT)
        return _Tile(values, np.where(is_new, born, causes))

    def _origin(self, cause: int) -> Origin:
        number, flat = divmod(cause - _MEANT if cause < 0 else cause, 1 << _LANE_BITS)
        birth = self._births[number]
        lane = tuple(map(int, np.unravel_index(flat, birth.values.shape)))
        if birth.op in _REDUCTIONS:
            operands = [x for each in birth.operands for x in np.unique(each[np.isinf(each)])]
        else:
            alike = (each for each in birth.operands if each.shape == birth.values.shape)
            operands = [] if birth.op == "tt.load" else [each[lane] for each in alike]
        before = _NONE if birth.infinities is None else int(birth.infinities[lane])
        return Origin(
            birth.op,
            birth.trace,
            birth.execution,
            lane,
            float(birth.values[lane]),
            tuple(float(str(each)) for each in operands),  # with the digits of its own type
            cause < 0,
            None if before == _NONE else self._origin(before),
        )


def _reaching(
    op: Computed, sources: list[Array], chooser: Array | None, shape: tuple[int, ...]
) -> Array:
    """For each lane of the result, the least of the operands' lanes that it is made from."""
    nothing = np.broadcast_to(_NONE, shape)
    match op.op:
        case "arith.select":
            assert chooser is not None
            return np.where(chooser, *sources)
        case "tt.load":
            return (
                np.where(chooser, _NONE, *sources) if sources and chooser is not None else nothing
            )
        case "tt.reduce":
            parts = [each.min(op.axis).reshape(shape) for each in sources]
        case "tt.scan":
            axes = (op.axis,) * op.is_reversed
            parts = [
                np.flip(np.minimum.accumulate(np.flip(x, axes), op.axis), axes) for x in sources
            ]
        case "tt.dot":
            left, right, start = sources
            parts = [left.min(-1, keepdims=True), right.min(-2, keepdims=True), start]
        case "tt.join":
            parts = [np.stack(sources, -1)]
        case name if name.startswith(("tile.", "tt.gather", "tt.dot", "tt.split", "tt.cat")):
            parts = [np.asarray(each.min()) for each in sources]  # any lane may be the one
        case _:
            parts = [x if x.shape == shape else np.asarray(x.min()) for x in sources]
    return reduce(np.minimum, parts, nothing)
