"""Rules for the ops that make memrefs and pointers. Subviews have been expanded into these."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tilenpu._analysis.layout import is_row_major, static_layout
from tilenpu._ir import constant_of, name_of, producer
from tilenpu._native import ANY_REGION, Space
from tilenpu._simulator.lowering.function import refuse
from tilenpu._simulator.lowering.views import type_and_space
from tilenpu._simulator.simt.program import Opcode, Program, Query, Register
from tilenpu._simulator.simt.translation import STACK, Memory, Translation, Value, rule
from tilenpu_dialects import ascend_dpx as dpx
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

_POINTER_SPACES = {"!llvm.ptr<1>": Space.GM, "!llvm.ptr<3>": Space.UB, "!llvm.ptr<6>": Space.UB}
_DYNAMIC_GEP_INDEX = -(2**31)
_MOST_STACK_BYTES = 1 << 16


def _mixed(
    translation: Translation, static: Iterable[int], dynamic: Iterator[ir.Value]
) -> list[Register]:
    marker, constant = ir.ShapedType.get_dynamic_size(), translation.program.constant
    return [translation[next(dynamic)] if n == marker else constant(n) for n in static]


def _row_major(program: Program, sizes: Sequence[Register]) -> list[Register]:
    strides = [program.constant(1)] * len(sizes)
    for axis in reversed(range(len(sizes) - 1)):
        strides[axis] = program.multiply(strides[axis + 1], sizes[axis + 1])
    return strides


def _bytes_of(op: ir.OpView, type: ir.Type) -> int:
    if isinstance(type, ir.IndexType):
        return 8
    if not isinstance(type, ir.IntegerType | ir.FloatType):
        raise refuse(op, f"on {type} in a SIMT function")
    return int(type.width + 7) // 8


def _at_address(translation: Translation, space: Space, address: ir.Value) -> Memory:
    program = translation.program
    translation.caller.sites.uses_addresses |= space is Space.GM
    start = program.resize(translation[address], True)
    return Memory(space, None, program.constant(ANY_REGION), start, program.constant(0))


@rule("hivm.hir.pointer_cast")
def _pointer_cast(translation: Translation, op: hivm.PointerCastOp) -> Memory:
    program, type, (_, space) = translation.program, op.result.type, type_and_space(op.result)
    _, steps, offset = static_layout(type)
    if len(op.addrs) != 1 or space not in (Space.GM, Space.UB):
        raise refuse(op, "in a SIMT function, unless it has one address in GM or UB")
    sizes = _mixed(translation, type.shape, iter(op.dynamic_sizes))
    strides = [program.constant(step) for step in steps if step is not None]
    if is_row_major(type):
        strides = _row_major(program, sizes)
    elif None in steps:
        raise refuse(op, "with dynamic strides")
    memory = _at_address(translation, space, op.addrs[0])
    return replace(memory, offset=program.constant(offset or 0), sizes=sizes, strides=strides)


@rule("memref.alloca")
def _alloca(translation: Translation, op: ir.OpView) -> Memory:
    program, type = translation.program, op.results[0].type
    if type.memory_space is not None or not type.has_static_shape or not is_row_major(type):
        raise refuse(op, "unless it is a plain array of a fixed size, for each thread to have")
    begin = -(-translation.stack_bytes // 8) * 8
    end = translation.stack_bytes = begin + math.prod(type.shape) * _bytes_of(op, type.element_type)
    if end > _MOST_STACK_BYTES:
        raise refuse(op, f"with more than {_MOST_STACK_BYTES} bytes of stack for a thread")
    region, address, offset, *sizes = map(
        program.constant, (begin << 32 | end, begin, 0, *type.shape)
    )
    return Memory(STACK, None, region, address, offset, sizes, _row_major(program, sizes))


@rule("memref.cast", "memref.memory_space_cast", "memref.assume_alignment", "llvm.addrspacecast")
def _cast(translation: Translation, op: ir.OpView) -> Memory:
    if isinstance(op.results[0].type, ir.UnrankedMemRefType):
        raise refuse(op, "with a result that has no rank")
    return translation.memory(op.operands[0])


@rule("memref.reinterpret_cast")
def _reinterpret_cast(translation: Translation, op: ir.OpView) -> Memory:
    dynamic = iter(op.operands)
    source = translation.memory(next(dynamic))
    (offset,), sizes, strides = (
        _mixed(translation, op.attributes[f"static_{name}"], dynamic)
        for name in ("offsets", "sizes", "strides")
    )
    return replace(source, offset=offset, sizes=sizes, strides=strides)


@rule("memref.view")
def _view(translation: Translation, op: ir.OpView) -> Memory:
    program, operands = translation.program, iter(op.operands)
    source = translation.memory(next(operands))
    address = program.add(program.add(source.address, source.offset), translation[next(operands)])
    sizes = _mixed(translation, op.results[0].type.shape, operands)
    strides = _row_major(program, sizes)
    return replace(
        source, address=address, offset=program.constant(0), sizes=sizes, strides=strides
    )


@rule("memref.extract_strided_metadata")
def _metadata(translation: Translation, op: ir.OpView) -> list[Value]:
    view = translation.memory(op.operands[0])
    base = replace(view, offset=translation.program.constant(0), sizes=(), strides=())
    return [base, view.offset, *view.sizes, *view.strides]


@rule("memref.dim")
def _dim(translation: Translation, op: ir.OpView) -> Register:
    sizes, axis = translation.memory(op.operands[0]).sizes, constant_of(op.operands[1])
    if axis is None or not 0 <= axis < len(sizes):
        raise refuse(op, "unless its index is a constant below the rank")
    return sizes[int(axis)]


@rule("memref.extract_aligned_pointer_as_index", "llvm.ptrtoint")
def _address_of(translation: Translation, op: ir.OpView) -> Register:
    program, memory = translation.program, translation.memory(op.operands[0])
    if memory.space is STACK:
        raise refuse(op, "on a thread's stack")
    address = memory.address
    if memory.space is Space.GM:
        start = program.new(True)
        program.emit(Opcode.QUERY, memory.region, output=start, option=Query.REGION_ADDRESS)
        address = program.add(start, address)
    return program.resize(address, _bytes_of(op, op.results[0].type) == 8)


@rule("llvm.inttoptr")
def _pointer(translation: Translation, op: ir.OpView) -> Memory:
    """A pointer to the start of an argument is held to the bounds of that argument."""
    if (space := _POINTER_SPACES.get(str(op.results[0].type))) is None:
        raise refuse(op, "unless the address space is 1, for GM, or 3 or 6, for shared memory")
    source = op.operands[0]
    while name_of(cast := producer(source)) in ("arith.index_cast", "arith.index_castui") and cast:
        source = cast.operands[0]
    if name_of(cast) == "memref.extract_aligned_pointer_as_index" and cast:
        memory = translation.memory(cast.operands[0])
        if memory.space is space:
            return replace(memory, offset=translation.program.constant(0), sizes=(), strides=())
    return _at_address(translation, space, op.operands[0])


def _accessed_bytes(use: ir.OpOperand) -> int | None:
    """Of the element that an op reads or writes through a pointer."""
    op = use.owner.opview
    if use.operand_number or not isinstance(op, dpx.LoadOp | dpx.StoreOp | dpx.AtomicOp):
        return None
    return _bytes_of(op, (op.value if isinstance(op, dpx.StoreOp) else op.results[0]).type)


@rule("llvm.getelementptr")
def _advance(translation: Translation, op: ir.OpView) -> Memory:
    program, pointer = translation.program, translation.memory(op.operands[0])
    size = _bytes_of(op, op.attributes["elem_type"].value)
    (index,) = op.attributes["rawConstantIndices"]
    is_dynamic = index == _DYNAMIC_GEP_INDEX
    steps = (
        program.resize(translation[op.operands[1]], True) if is_dynamic else program.constant(index)
    )
    if all(_accessed_bytes(use) == size for use in op.results[0].uses):
        return replace(pointer, offset=steps)  # An access scales its own index.
    distance = program.multiply(steps, program.constant(size))
    return replace(pointer, address=program.add(pointer.address, distance))
