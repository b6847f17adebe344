"""A kernel in C++ that Python launches."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from tilenpu import _native
from tilenpu._ascendc.kernels import Kernel
from tilenpu._ascendc.launcher import CppLauncher
from tilenpu._ascendc.unit import Unit
from tilenpu._hivm.abi import Parameter, Signature
from tilenpu._simulator import memory
from tilenpu._simulator.arguments import ANY_ELEMENT, Binder, Bound, normalize_grid
from tilenpu._simulator.devices import Launch
from tilenpu._support.errors import ArgumentError, CompileError

_TRAILER = """
extern "C" __attribute__((visibility("default"))) int tilenpu_describe(void* into) {{
  return AscendC::Internal::describeAll(&{0}, static_cast<AscendC::Internal::Described*>(into));
}}
extern "C" __attribute__((visibility("default"))) void tilenpu_call(const char* arguments) {{
  AscendC::Internal::callWith(&{0}, arguments);
}}"""
_MOST_PARAMETERS = 256


class _Kind(IntEnum):
    NUMBER = 0
    POINTER = 1
    BYTES = 2


class _Described(NamedTuple):
    """As in include/tilenpu/entry.h."""

    kind: int
    type: int
    size: int

    def parameter(self, name: str | None) -> Parameter:
        is_bytes = self.type < 0 or (self.kind == _Kind.POINTER and self.type == _native.Type.U8)
        element = ANY_ELEMENT if is_bytes else _native.Type(self.type).name.lower().lstrip("u")
        element = f"i{element}" if element.isdigit() else element
        return Parameter(name, element, None if self.kind == _Kind.NUMBER else (None,), (), None)


class Entry:
    def __init__(self, unit: Unit) -> None:
        kernel = _chosen_kernel(unit)
        loaded = unit.load(_TRAILER.format(unit.options.kernel or kernel.name))
        address = loaded.code.address_of
        self._thunks = address(loaded.libraries - 1, "tilenpu_call"), address(0, "tilenpu_call")
        words = np.zeros((_MOST_PARAMETERS, 3), np.int64)
        describe = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(address(0, "tilenpu_describe"))
        self._described = [
            _Described(*row) for row in words[: describe(words.ctypes.data)].tolist()
        ]
        self._is_emitted = unit.signature is not None
        self._signature = self._signature_of(kernel, unit.signature)
        self._binder = Binder(self._signature)
        self._launcher = CppLauncher(unit, loaded, kernel, self._signature.name)

    def _signature_of(self, kernel: Kernel, stated: Signature | None) -> Signature:
        names = (*kernel.parameters, *[None] * len(self._described))
        own = tuple(map(_Described.parameter, self._described, names))
        if stated is None:
            return Signature(kernel.name, kernel.trace, own, 1, None, None, 0, 0, 0)
        if [each.is_array for each in stated.parameters] != [each.is_array for each in own]:
            message = "the kernel's parameters are not those of the comment on how to launch it"
            raise CompileError(message, kernel.trace)
        return replace(stated, trace=kernel.trace)

    def launch(self, grid: int | Sequence[int], args: Sequence[Any], program: object) -> Launch:
        args = [_as_array(value) for value in args]
        try:
            sizes = normalize_grid(grid)
            programs = math.prod(sizes)
            if not self._is_emitted and sizes[1:] != (1, 1):
                raise ValueError(f"the grid of Ascend C is one number of blocks, not {grid!r}")
            blocks = min(programs, self._signature.max_blocks or programs)
            bound = self._binder.bind(args, sizes, blocks)
            arguments = b"".join(self._packed(bound))
        except (TypeError, ValueError, OverflowError) as error:
            raise ArgumentError(str(error), self._signature.trace) from None
        # Any integer may be made an address.
        bound.owners += (others := memory.registered())
        bound.regions += [memory.region_of(storage, "a registered array") for storage in others]
        launch = Launch(self._launcher.name, sizes, blocks, program=program)
        return self._launcher.launch(launch, self._thunks, arguments, bound, args)

    def _packed(self, bound: Bound) -> Iterator[bytes]:
        """Each argument starts a word."""
        words, regions = iter(bound.words), iter(bound.regions)
        for parameter, described in zip(self._signature.parameters, self._described, strict=True):
            if parameter.shape is None:
                yield next(words).to_bytes(8, "little", signed=True)
                continue
            for _ in range((parameter.shape + parameter.strides).count(None)):
                next(words)
            region = next(regions)
            if described.kind == _Kind.POINTER:
                yield region.pointer.to_bytes(8, "little")
            elif region.end - region.begin == region.end == described.size:
                yield ctypes.string_at(region.pointer, described.size) + bytes(-described.size % 8)
            else:
                size = described.size
                raise ValueError(f"{region.name} is a struct of {size} bytes, not {region.end}")


def _as_array(value: Any) -> Any:
    """A struct may come as bytes, as a NumPy record or from ctypes."""
    if isinstance(value, np.void):
        value = value.tobytes()
    if isinstance(value, bytes | bytearray | ctypes.Structure):
        return np.frombuffer(bytearray(value), np.uint8)
    return value


def _chosen_kernel(unit: Unit) -> Kernel:
    wanted, names = unit.options.kernel, ", ".join(unit.kernels)
    if not unit.kernels:
        raise CompileError(f"{unit.path} defines no __global__ function")
    if wanted is None and len(unit.kernels) > 1:
        raise CompileError(
            f"{unit.path} has several kernels; the option 'kernel' picks one: {names}"
        )
    name = names if wanted is None else wanted.partition("<")[0].rpartition("::")[2].strip()
    if (kernel := unit.kernels.get(name)) is None:
        raise CompileError(f"{unit.path} has no kernel '{name}'; it has {names}")
    if kernel.is_template and "<" not in (wanted or ""):
        advice = f"give the option 'kernel' its arguments, as in '{name}<...>'"
        raise CompileError(f"'{name}' is a template: {advice}", kernel.trace)
    if len(kernel.parameters) > _MOST_PARAMETERS:
        raise CompileError(f"a kernel has at most {_MOST_PARAMETERS} parameters", kernel.trace)
    return kernel
