"""Launches a Triton kernel under the debugger."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from triton._C.libtriton import ir
from triton.compiler import make_backend

from tilenpu._adapters.triton import source_hooks
from tilenpu._adapters.triton.compiler import fields_of
from tilenpu._compile.options import Options
from tilenpu._debugger import stops
from tilenpu._debugger.recording import Call, Recorder
from tilenpu._debugger.stops import Place, Stop
from tilenpu._debugger.trap import Trap
from tilenpu._runtime.program import KernelProgram, Program


class Debugger:
    """For one compiled kernel. It runs Triton's frontend again, on the same source."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._source, self._metadata = source, metadata
        self._options = Options.restore(fields_of(Options, metadata._asdict()))
        self._trap = Trap(lambda: self._ttir(source_hooks.Hooks()), self._options)
        self._stopping: dict[tuple[Place, ...], tuple[Recorder, list[Stop]] | None] = {}

    def launch(
        self, program: Program, grid: tuple[int, int, int], args: Sequence[Any], trap: bool | str
    ) -> None:
        assert isinstance(program, KernelProgram)
        call = Call(program, grid, args)
        places = tuple(dict.fromkeys(capture.place for capture in stops.active_captures()))
        if places or getattr(self._metadata, "has_breakpoints", False):
            if places not in self._stopping:
                self._stopping[places] = self._with_stops(places)
            if found := self._stopping[places]:
                stops.visit(*found, call)
        if trap:
            self._trap.launch(call, with_infinities=trap != "nan")
        else:
            program.launch(grid, *args)

    def _with_stops(self, places: Sequence[Place]) -> tuple[Recorder, list[Stop]] | None:
        if places:
            source_hooks.install_captures()
        hooks = source_hooks.Hooks(stops=[], places=places)
        ttir = self._ttir(hooks)
        return (Recorder(ttir, self._options), hooks.stops) if hooks.stops else None

    def _ttir(self, hooks: source_hooks.Hooks) -> str:
        target = self._metadata.target
        backend = make_backend(target)
        options = backend.parse_options(self._metadata._asdict())
        context = ir.context()
        ir.load_dialects(context)
        functions = backend.get_codegen_implementation(options) | {source_hooks.KEY: hooks}
        return str(
            self._source.make_ir(target, options, functions, backend.get_module_map(), context)
        )
