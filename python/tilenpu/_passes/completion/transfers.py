"""The pass that moves tensors to the memory where an op needs them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tilenpu._analysis.control_flow import FOR_BOUNDS, uses_of
from tilenpu._builders.memrefs import allocate
from tilenpu._builders.views import empty
from tilenpu._driver import Pass
from tilenpu._hivm.functions import device_functions
from tilenpu._ir import before, blocks_of, element_type, is_tile, name_of, producer, walk
from tilenpu._support.errors import CompileError, UnsupportedError
from tilenpu_dialects import erase, hivm
from tilenpu_dialects.base import VerifyError
from tilenpu_dialects.mlir import ir

_FACTORS = ("a", "b", "per_channel_bias")


@dataclass(frozen=True)
class InsertTransfers(Pass, name="hivm-insert-transfers"):
    """Loads the tensor arguments that ops compute on, and passes tensors between the cores.

    Expects HIVM on tensors. Guarantees that each input of a vector op or a product is on its own
    core: what the other core made has gone through the workspace.
    """

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            ops = list(walk(function))
            for op in ops:
                if isinstance(op, hivm.StructuredOp) and not op.has_final_types:
                    _require_legal_types(op)
            products = [op for op in ops if isinstance(op, hivm.LocalMatmulOp) and op.results]
            for total in dict.fromkeys(name for op in products for name in _names(op.result)):
                _take_out_of_l0c(total)
            for op in products:
                for field in _FACTORS:
                    _bring_to_l1(op, field)
            for argument in filter(is_tile, blocks_of(function)[0].arguments):
                _load_for_vector_ops(argument)


def _require_legal_types(op: hivm.StructuredOp) -> None:
    try:
        op.verify_types()
    except VerifyError as error:
        raise CompileError.at(op, f"'{name_of(op)}' op {error}") from None


def _is_in(use: ir.OpOperand, op_class: type[hivm.StructuredOp], *fields: str) -> bool:
    op = use.owner.opview
    return isinstance(op, op_class) and any(
        use.operand_number in op.operand_indices(field) for field in fields
    )


def _carrier(use: ir.OpOperand) -> ir.OpView | None:
    """The loop that carries the value on, if this use is to start one or to end an iteration."""
    op = use.owner.opview
    loop = op.parent.opview if name_of(op) == "scf.yield" else op
    return loop if name_of(loop) == "scf.for" else None


def _names(total: ir.Value) -> Iterator[ir.Value]:
    """An accumulator, and what the loops that carry it call it."""
    yield total
    for use in total.uses:
        if name_of(use.owner) == "scf.yield" and (loop := _carrier(use)):
            yield blocks_of(loop)[0].arguments[1 + use.operand_number]
            yield from _names(loop.results[use.operand_number])
        elif loop := _carrier(use):
            yield blocks_of(loop)[0].arguments[1 + use.operand_number - FOR_BOUNDS]


def _take_out_of_l0c(total: ir.Value) -> None:
    for op, position in [
        (use.owner.opview, use.operand_number) for use in total.uses if not _suits_l0c(use)
    ]:
        with before(op):
            if isinstance(op, hivm.StoreOp) and not op.reads_outputs:
                stored = hivm.FixpipeOp(total, op.dst, enable_nz2nd=True)
                for old, new in zip(op.results, stored.results, strict=True):
                    old.replace_all_uses_with(new)
                erase(op)
            else:
                workspace = _workspace_like(total)
                hivm.FixpipeOp(total, workspace, enable_nz2nd=True)
                op.operands[position] = _load(workspace)


def _suits_l0c(use: ir.OpOperand) -> bool:
    return (
        _is_in(use, hivm.LocalMatmulOp, "c")
        or _is_in(use, hivm.FixpipeOp, "src")
        or name_of(use.owner) in ("scf.for", "scf.yield", "scope.return", "annotation.mark")
    )


def _bring_to_l1(op: hivm.LocalMatmulOp, field: str) -> None:
    for position in op.operand_indices(field):
        factor = op.operands[position]
        maker = producer(factor)
        with before(op):
            if _is_argument(factor):
                op.operands[position] = _load(factor)
            elif isinstance(maker, hivm.VectorOp) or _is_loaded_for_vector_ops(factor):
                workspace = _workspace_like(factor)
                hivm.StoreOp(factor, workspace)
                op.operands[position] = _load(workspace)


def _is_argument(value: ir.Value) -> bool:
    return is_tile(value) and producer(value) is None and name_of(value.owner.owner) == "func.func"


def _is_loaded_for_vector_ops(value: ir.Value) -> bool:
    return isinstance(producer(value), hivm.LoadOp) and any(
        isinstance(use.owner.opview, hivm.VectorOp | hivm.StoreOp) for use in value.uses
    )


def _load_for_vector_ops(argument: ir.Value) -> None:
    for op, position in uses_of(argument):
        if isinstance(op, hivm.VectorOp) and position not in op.operand_indices(op.output_field):
            with before(op):
                op.operands[position] = _load(argument)


def _static_shape(tile: ir.Value) -> list[int]:
    if not tile.type.has_static_shape:
        raise UnsupportedError.at(tile, "a tensor of dynamic shape must be moved by explicit ops")
    return list(tile.type.shape)


def _workspace_like(tile: ir.Value) -> ir.Value:
    return allocate(_static_shape(tile), element_type(tile), hivm.AddressSpace.GM)


def _load(source: ir.Value) -> ir.Value:
    return hivm.LoadOp(source, empty(_static_shape(source), element_type(source))).result
