"""Translates a SIMT function into a program for the register machine in lib/simt.

Nothing is compiled to native code, so a function costs little before its first launch.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilenpu import _native
from tilenpu._analysis.layout import static_layout
from tilenpu._ir import blocks_of, constant_of, walk
from tilenpu._native import Space, Type
from tilenpu._simulator.lowering.function import FunctionLowering
from tilenpu._simulator.lowering.views import type_and_space
from tilenpu._simulator.simt import arithmetic, control, floats, memory, threads, views
from tilenpu._simulator.simt.translation import Memory, Translation, Value, scalar_of
from tilenpu._support.errors import CompileError
from tilenpu._targets import Simt
from tilenpu_dialects import ascend_dpx, hivm
from tilenpu_dialects.mlir import ir

__all__ = ["arithmetic", "build_function", "floats", "memory", "threads", "views"]


def build_function(
    caller: FunctionLowering, function: ir.OpView, regions: Sequence[int | None]
) -> _native.Function:
    """`regions` has the region of each argument that is known to be in that one of GM."""
    simt = caller.target.simt
    assert simt is not None
    shared_bytes = caller.target.ub_size - simt.least_cache_size
    is_first = not any(isinstance(f, _native.SimtFunction) for f in caller.sites.functions.values())
    for kernel in blocks_of(function.parent)[0].operations if is_first else ():
        if not hivm.is_simt_function(kernel) and not hivm.is_vector_function(kernel):
            _require_room_for_cache(kernel, shared_bytes, simt)
    translation = Translation(caller, _block_shape(function, simt))
    translation.regions = {root: known for root, known in enumerate(regions) if known is not None}
    parameters = _Parameters(translation)
    arguments = [parameters.receive(argument) for argument in blocks_of(function)[0].arguments]
    control.run_function(translation, function, arguments)
    program, written = translation.program, translation.written
    built = _native.SimtFunction(
        function.attributes["sym_name"].value,
        math.prod(translation.block_shape),
        shared_bytes,
        -(-translation.stack_bytes // 8) * 8,
        program.allocate(),
        list(program.known.values()),
        parameters.scalars,
        [
            (*buffer, not written.isdisjoint({root, None}))
            for root, buffer in parameters.buffers.items()
        ],
        None in written,
    )
    kernel = caller.sites.kernel
    for step in program.steps:
        built.add_step(
            kernel, step.opcode, step.arithmetic, step.output, step.inputs, step.option, step.site
        )
    return built


class _Parameters:
    """Takes the words that `FunctionLowering.call` passes."""

    def __init__(self, translation: Translation) -> None:
        self.program = translation.program
        self.scalars: list[int] = []
        self.buffers: dict[int, tuple[int, int, Type]] = {}

    def receive(self, argument: ir.BlockArgument) -> Value:
        program, first = self.program, len(self.program.words)
        if isinstance(argument.type, ir.MemRefType):
            return self._receive_memref(argument)
        type = scalar_of(argument)
        self.scalars.append(first)
        bits, _ = program.next_word(type.is_wide), program.next_word()
        return program.with_number("ne", bits, 0) if type.width == 1 else bits

    def _receive_memref(self, argument: ir.BlockArgument) -> Memory:
        program, (element, space) = self.program, type_and_space(argument)
        if space is Space.UB:
            self.buffers[argument.arg_number] = len(program.words), argument.type.rank, element
        elif space is not Space.GM:
            raise CompileError.at(argument, f"a thread cannot reach {space.name}")
        sizes, strides, offset = static_layout(argument.type)
        static = [
            None,
            None,
            offset,
            *(n for axis in zip(sizes, strides, strict=True) for n in axis),
        ]
        words = [program.next_word() for _ in static]
        region, address, start, *axes = (
            word if n is None else program.constant(n)
            for word, n in zip(words, static, strict=True)
        )
        return Memory(space, argument.arg_number, region, address, start, axes[::2], axes[1::2])


def _block_shape(function: ir.OpView, simt: Simt) -> list[int]:
    given = function.attributes.get(ascend_dpx.BLOCK_SHAPE)
    if given is None:
        return [ascend_dpx.DEFAULT_THREADS, 1, 1]
    shape = list(given) if isinstance(given, ir.DenseI32ArrayAttr) else []
    most = simt.max_warps * simt.warp_size
    if not 1 <= len(shape) <= 3 or min(shape) < 1 or math.prod(shape) > most:
        raise CompileError.at(
            function,
            f"'{ascend_dpx.BLOCK_SHAPE}' must be an array<i32: x, y, z> of 1 to {most} threads "
            f"in all, but is {given}",
        )
    return [*shape, 1, 1][:3]


def _require_room_for_cache(kernel: ir.OpView, shared_bytes: int, simt: Simt) -> None:
    for op in walk(kernel):
        if not isinstance(op, hivm.PointerCastOp):
            continue
        type = op.result.type
        if hivm.space_of(type) is not hivm.AddressSpace.UB or not type.has_static_shape:
            continue
        bits = math.prod(type.shape) * getattr(type.element_type, "width", 64)
        end = max(int(constant_of(address) or 0) for address in op.addrs) + -(-bits // 8)
        if end > shared_bytes:
            raise CompileError.at(
                op,
                f"this buffer ends at byte {end} of UB, but a kernel that calls a SIMT function "
                f"may use only {shared_bytes}: the last {simt.least_cache_size} are its data cache",
            )
