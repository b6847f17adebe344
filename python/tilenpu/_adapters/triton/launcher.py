"""Turns the arguments of a Triton launch into those in the kernel's IR."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from tilenpu._adapters.triton.debugging import Debugger
    from tilenpu._runtime.program import Program

Hook = Callable[[object], None] | None

Diverted = list[tuple["Program", tuple[int, int, int], list[Any]]]

_VENDOR_MAX_PROGRAMS = 65535

is_trial = ContextVar("tilenpu.trial", default=False)
"""Whether launches only try a config for the autotuner."""

_diverted: ContextVar[tuple[object, Diverted] | None] = ContextVar("tilenpu.diverted", default=None)


@contextmanager
def launches_diverted(function: object) -> Iterator[Diverted]:
    """Lists the program, grid and arguments of each launch of this Python function's kernel.

    Those do not run. Others do, such as the kernels of a heuristic.
    """
    launches: Diverted = []
    token = _diverted.set((function, launches))
    try:
        yield launches
    finally:
        _diverted.reset(token)


@lru_cache(maxsize=1)
def load_program(binary: bytes, name: str) -> Program:
    """An entry of the cache is read to see that it is whole, and at once again to be launched."""
    from tilenpu._runtime.program import Program

    return Program.from_bytes(binary, name)


class Launcher:
    before_launch: ClassVar[
        Callable[[Any, Any, Program, tuple[int, int, int], list[Any]], None] | None
    ] = None
    """For `tilenpu-run`. It gets Triton's source and metadata, then what is to be launched."""

    def __init__(self, source: Any, metadata: Any) -> None:
        from tilenpu._debugger.stops import active_captures
        from tilenpu._simulator.devices import current_device, current_trap

        self._device, self._trap, self._captures = current_device, current_trap, active_captures
        self._source, self._metadata = source, metadata
        self._has_breakpoints = getattr(metadata, "has_breakpoints", False)
        self._has_idle_assertions = getattr(metadata, "has_idle_assertions", False)
        self._function = source.fn.fn if hasattr(source, "fn") else None
        self._signature = tuple(source.signature.values())
        self._for_any_descriptor = getattr(metadata, "for_any_descriptor", None)
        self._is_passed = [kind != "constexpr" for kind in self._signature]
        self._is_flat = all(
            isinstance(kind, str) and not kind.startswith("tensordesc") for kind in self._signature
        )

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: object,
        program: Program,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Hook,
        exit_hook: Hook,
        *args: Any,
    ) -> None:
        if self._has_idle_assertions and self._device().check:
            kernel, hooks = self._asserting, (enter_hook, exit_hook)
            run = kernel.run  # which loads its function
            run(x, y, z, stream, kernel.function, packed_metadata, launch_metadata, *hooks, *args)
            return
        if self._for_any_descriptor and not all(map(_is_plain, args)):
            program = self._general_program
        if (diverted := _diverted.get()) and diverted[0] is self._function:
            diverted[1].append((program, (x, y, z), list(self._arguments(args))))
            return
        if enter_hook:
            enter_hook(launch_metadata)
        _note_portability(x * y * z)
        if Launcher.before_launch and not is_trial.get():
            given = list(self._arguments(args))
            Launcher.before_launch(self._source, self._metadata, program, (x, y, z), given)
        trap = self._trap()
        if (trap or self._has_breakpoints or self._captures()) and not is_trial.get():
            self._debugger.launch(program, (x, y, z), list(self._arguments(args)), trap)
        else:
            program.launch((x, y, z), *self._arguments(args))
        if exit_hook:
            exit_hook(launch_metadata)

    @cached_property
    def _asserting(self) -> Any:
        """The kernel with its assertions, but without the checks of overflow that `debug` adds."""
        import triton

        options = self._metadata._asdict() | {"debug": True, "sanitize_overflow": False}
        return triton.compile(self._source, self._metadata.target, options)

    @cached_property
    def _debugger(self) -> Debugger:
        from tilenpu._adapters.triton.debugging import Debugger

        return Debugger(self._source, self._metadata)

    @cached_property
    def _general_program(self) -> Program:
        """The kernel, compiled for descriptors that pad with NaN or round to tf32 too."""
        from tilenpu._compile.options import Options
        from tilenpu._driver.source import Source
        from tilenpu._runtime.program import compile_cached
        from tilenpu._targets import Target

        assert self._for_any_descriptor is not None
        text, chip, options = self._for_any_descriptor
        return compile_cached(Source.from_text(text), Target.of(chip), Options.restore(options))

    def _arguments(self, args: Sequence[Any]) -> Iterator[Any]:
        if self._is_flat and len(args) == len(self._signature):
            return itertools.compress(args, self._is_passed)
        if len(args) == len(self._run_time_signature):
            return _flatten(self._run_time_signature, args)
        return _flatten(self._signature, args)

    @cached_property
    def _run_time_signature(self) -> tuple[Any, ...]:
        """Code for Triton 3.2, and so for Triton-Ascend, leaves constexpr parameters out."""
        if self._function is None:
            return self._signature
        constants = {each.name for each in self._source.fn.params if each.is_constexpr}
        return tuple(kind for name, kind in self._source.signature.items() if name not in constants)


def _is_plain(arg: Any) -> bool:
    if isinstance(arg, tuple):
        return all(map(_is_plain, arg))
    if not hasattr(arg, "block_shape"):
        return True
    rounds = getattr(arg, "round_f32_to_tf32", False)
    return not (rounds or arg.padding == "nan" or arg.strides[-1] != 1)


def _note_portability(programs: int) -> None:
    if programs == 0:
        warnings.warn("the grid is empty, which the vendor's runtime rejects", stacklevel=5)
    elif programs > _VENDOR_MAX_PROGRAMS:
        warnings.warn(
            f"the grid has more than {_VENDOR_MAX_PROGRAMS} programs, for which the vendor's stack "
            "may need TRITON_ALL_BLOCKS_PARALLEL=1",
            stacklevel=5,
        )


def _flatten(signature: Sequence[Any], args: Sequence[Any]) -> Iterator[Any]:
    if len(args) != len(signature):
        raise TypeError(f"the kernel takes {len(signature)} arguments, not {len(args)}")
    for kind, arg in zip(signature, args, strict=True):
        if isinstance(kind, tuple):
            yield from _flatten(kind, arg)
        elif kind.startswith("tensordesc"):
            yield from _descriptor_fields(arg)
        elif kind != "constexpr":
            yield arg


def _descriptor_fields(descriptor: Any) -> list[Any]:
    """What tt-lower-descriptors makes of the argument, then the sizes that Triton adds after it."""
    sizes = [*descriptor.shape, *descriptor.strides]
    rounds = getattr(descriptor, "round_f32_to_tf32", False)  # Triton 3.7 lacks it
    return [descriptor.base, *sizes, descriptor.padding == "nan", rounds, *sizes]
