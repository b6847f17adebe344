"""The trap: a launch that stores a NaN or an infinity raises, at the op that made it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, reduce
from operator import or_

import numpy as np

from tilenpu._compile.options import Options
from tilenpu._debugger.causes import Causes, Origin, stored_faults
from tilenpu._debugger.dataflow import Dataflow
from tilenpu._debugger.recording import Call, ProgramId, Recorder
from tilenpu._runtime.snapshots import Array
from tilenpu._simulator import memory
from tilenpu._support.diagnostics import Diagnostic, Trace
from tilenpu._support.errors import DeviceError

_NAN, _INFINITY = 1, 2
_NOUNS = {
    "arith.addf": "the sum",
    "arith.constant": "the constant",
    "arith.divf": "the division",
    "arith.mulf": "the product",
    "arith.remf": "the remainder",
    "arith.subf": "the difference",
    "arith.truncf": "the cast",
    "arith.sitofp": "the cast",
    "arith.uitofp": "the cast",
    "tt.fp_to_fp": "the cast",
    "tt.load": "the load",
    "tt.precise_divf": "the division",
    "tt.reduce": "the reduction",
}


class TrapError(DeviceError):
    """Its `kind` is "nan" or "infinity"."""

    program: ProgramId
    lane: tuple[int, ...]
    operands: tuple[float, ...]


class Trap:
    """For one kernel. The copies with probes are compiled only once a launch is suspect."""

    def __init__(self, ttir: Callable[[], str], options: Options) -> None:
        self._ttir, self._options = ttir, options

    @cached_property
    def _stores(self) -> Recorder:
        return Recorder(self._ttir(), self._options, Dataflow(only_stores=True).add_probes)

    @cached_property
    def _everything(self) -> tuple[Dataflow, Recorder]:
        flow = Dataflow(only_stores=False)
        return flow, Recorder(self._ttir(), self._options, flow.add_probes)

    def launch(self, call: Call, with_infinities: bool) -> None:
        before = memory.Snapshot(call.regions)
        call.program.launch(call.grid, *call.args)
        floats, has_others = _float_arrays(call)
        found = [_kinds_in([array]) for _, array in floats]
        wanted = _NAN | _INFINITY * with_infinities
        if not (has_others or any((each & wanted).any() for each in found)):
            return
        with memory.restored(call.regions):
            before.restore()
            new = {
                name: _union(now & ~_kinds_in([array]))
                for (name, array), now in zip(floats, found, strict=True)
            }
            stored = {
                program: reduce(or_, (_union(_kinds_in(arrays)) for _, arrays in events), 0)
                for program, events in self._stores.record(call)
            }
            if suspects := [program for program, kinds in stored.items() if kinds & wanted]:
                self._blame(call, suspects, with_infinities)
        explained = reduce(or_, stored.values(), 0)
        for name, kinds in new.items():
            if unexplained := kinds & wanted & ~explained:
                raise _unexplained(name, bool(unexplained & _NAN))

    def _blame(self, call: Call, suspects: list[ProgramId], with_infinities: bool) -> None:
        flow, recorder = self._everything
        loaded = None
        # Most often the first will do, and logs of it alone are small.
        for some in filter(None, (suspects[:1], suspects[1:])):
            for program, events in recorder.record(call, some):
                for origin, store in Causes(flow).of_stores(events, with_infinities):
                    error = _error(origin, store, program, with_infinities)
                    error.kernel = call.program._executable.name
                    if origin.op != "tt.load":
                        raise error
                    loaded = loaded or error  # perhaps from another program's store
        if loaded:
            raise loaded


def _kinds_in(arrays: list[Array]) -> Array:
    """For each value that the mask, if there is one, lets through: _NAN, _INFINITY or 0."""
    nan, either = (stored_faults(arrays, infinities) for infinities in (False, True))
    return np.asarray(either * np.uint8(_INFINITY) - nan)


def _union(kinds: Array) -> int:
    return int(np.bitwise_or.reduce(kinds, axis=None))


def _float_arrays(call: Call) -> tuple[list[tuple[str, Array]], bool]:
    """The storage of each float argument, and whether the kernel can store floats elsewhere."""
    floats = [(name, array) for name, array in call.storages if array.dtype.kind not in "biu"]
    is_bare = any(region.kind.name == "ADDRESS" for region in call.regions)
    tile = call.program._contents.stages.get("tile", "")
    return floats, is_bare or "tile.from_address" in tile or "tile.reinterpret" in tile


def _describe(origin: Origin) -> str:
    is_argument = origin.op.startswith("argument")
    name = origin.op.rpartition(".")[2].removeprefix("__nv_")
    noun = origin.op if is_argument else _NOUNS.get(origin.op, f"'{name}'")
    if is_argument or origin.op == "arith.constant":
        return f"{noun} is {origin.value}"
    source = f" from {' and '.join(map(str, origin.operands))}" if origin.operands else ""
    lane = f" in lane {list(origin.lane)}" if origin.lane else ""
    again = f", in pass {origin.execution + 1} over it" if origin.execution else ""
    return f"{noun} gives {origin.value}{source}{lane}{again}"


def _error(origin: Origin, store: Trace, program: ProgramId, with_infinities: bool) -> TrapError:
    notes = []
    if (infinity := origin.infinity) and with_infinities and not infinity.is_meant:
        notes.append(Diagnostic("note", f"then {_describe(origin)}", origin.trace))
        origin = infinity
    elif infinity:
        notes.append(Diagnostic("note", f"before that, {_describe(infinity)}", infinity.trace))
    notes.append(Diagnostic("note", "it reaches memory here", store))
    if not (math.isnan(origin.value) or infinity):
        notes.append(Diagnostic("note", "if that is meant, --trap=nan or trap='nan' lets it pass"))
    message = f"{_describe(origin)} (program id {program})"
    is_nan = math.isnan(origin.value)
    error = TrapError("nan" if is_nan else "infinity", message, origin.trace, tuple(notes))
    error.program, error.lane, error.operands = program, origin.lane, origin.operands
    return error


def _unexplained(name: str, is_nan: bool) -> DeviceError:
    advice = "an atomic may have made it, or an optimisation; `tilenpu-run --bisect` finds the pass"
    return DeviceError(
        "nan" if is_nan else "infinity",
        f"the launch leaves one in {name}, although the kernel as written stores none",
        notes=(Diagnostic("note", advice),),
    )
