"""Forms that the vendor's back end takes without complaint, and that go wrong on the chip."""

from __future__ import annotations

from collections.abc import Iterator

from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.layout import Layout, block_elements, slice_of
from tilenpu._ir import element_type, name_of, producer
from tilenpu._ir.arith import known
from tilenpu._passes.buffer_instructions import SORTED_RUN, WRAPPED_BYTES
from tilenpu._passes.cube.capabilities import longest_side
from tilenpu._passes.scalar_access.atomics import SCALAR_ATOMICS
from tilenpu._passes.scalar_access.elements import in_global_memory
from tilenpu._passes.soft_float.f64 import is_expanded
from tilenpu._passes.soft_float.maths import needs_routine
from tilenpu._targets import Target
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir


def faults_of(op: ir.OpView, target: Target) -> Iterator[str]:
    """Each completes a sentence that starts with the name of an op of a kernel's own code."""
    name = name_of(op)
    if name == "memref.store" and in_global_memory(op.operands[1]):
        yield "leaves a scalar in the core's cache; copy it from UB with hivm.hir.store"
    elif name in SCALAR_ATOMICS:
        yield "is not an instruction of the scalar unit; run hivm-lock-atomics"
    elif needs_routine(op):
        yield "is not an instruction of the scalar unit; run hivm-expand-scalar-maths"
    elif is_expanded(op):
        yield "has no scalar instruction for f64; run hivm-expand-f64"
    elif isinstance(op, hivm.MmadL1Op):
        yield from _of_product(op, target)
    elif isinstance(op, hivm.ND2NZOp | hivm.FixpipeOp):
        if any(_has_backward_rows(view) for view in (op.src, op.dst) if in_global_memory(view)):
            yield "cannot step from row to row by less than 1"
    elif target.registers is None:
        yield from _of_vector_library(op)


def _of_product(op: hivm.MmadL1Op, target: Target) -> Iterator[str]:
    if op.c.type.rank != 4 or not op.c.type.has_static_shape:
        return
    column_blocks, row_blocks, height, width = op.c.type.shape
    rows, columns = row_blocks * height, column_blocks * width
    if max(rows, columns) > (most := longest_side(target, element_type(op.a))):
        yield f"has more than the {most} rows or columns that L0A and L0B take"
    bias_bytes = columns * element_type(op.c).width // 8
    if op.per_channel_bias is not None and bias_bytes > target.bias_table_size:
        yield f"has a bias of {bias_bytes} bytes, but the table holds {target.bias_table_size}"


def _has_backward_rows(view: ir.Value) -> bool:
    """A stride that may be either is left to the test at run time, and to the checker."""
    op = producer(view)
    if op is None or name_of(op) != "memref.reinterpret_cast" or view.type.rank != 2:
        return False
    _, [rows, _], [stride, _] = slice_of(op)
    return known(rows) != 1 and symbolic(stride).range.high < 1


def _of_vector_library(op: ir.OpView) -> Iterator[str]:
    if isinstance(op, hivm.LoadOp | hivm.StoreOp):
        far, near = (op.src, op.dst) if isinstance(op, hivm.LoadOp) else (op.dst, op.src)
        lie_apart = far.type.rank and _last_stride(far) != 1 and far.type.shape[-1] != 1
        if lie_apart and (_last_stride(near) or 1) % block_elements(element_type(near)):
            yield "needs a block of UB for each element, unless the last stride in GM is 1"
    elif isinstance(op, hivm.VSortOp):
        if any(_allocated_row(each) % SORTED_RUN for each in (op.src, *op.dst)):
            yield f"writes whole runs of {SORTED_RUN} elements, past the end of these rows"
    elif isinstance(op, hivm.VCastOp) and op.round_mode is hivm.RoundMode.TRUNC_WITH_OVERFLOW:
        [result] = op.dst
        is_row_of_bytes = result.type.rank == 1 and element_type(result).width == 8
        if is_row_of_bytes and _allocated_row(result) % WRAPPED_BYTES:
            yield f"writes whole runs of {WRAPPED_BYTES} bytes, past the end of this buffer"


def _last_stride(view: ir.Value) -> int | None:
    return Layout.of(view).strides[-1]


def _allocated_row(view: ir.Value) -> int:
    """The length of the last axis of the buffer that the view is a part of."""
    while (op := producer(view)) is not None and name_of(op) in ("memref.subview", "memref.cast"):
        view = op.operands[0]
    return Layout.of(view).shape[-1] or 0
