"""Takes the values of a module's global constants out of the IR."""

import re

import numpy as np

from tilenpu._driver import run_pipeline
from tilenpu._importers.model import Array
from tilenpu._ir import blocks_of, name_of
from tilenpu._ir.dtypes import dtype_of
from tilenpu._support.errors import CompileError
from tilenpu_dialects.mlir import ir

_VALUE = "initial_value"
# A resource prints as its alignment in four bytes, and then its data.
_RESOURCE = re.compile(r': "0x[0-9A-F]{8}([0-9A-F]*)"')


def globals_of(module: ir.Operation) -> list[ir.OpView]:
    ops = blocks_of(module)[0].operations
    return [op for op in ops if name_of(op) == "memref.global" and _VALUE in op.attributes]


def drop_value(op: ir.OpView) -> None:
    del op.attributes[_VALUE]


def value_of(op: ir.OpView) -> Array:
    """The elements of a `memref.global`, read-only."""
    type, value = op.attributes["type"].value, op.attributes[_VALUE]
    dtype = dtype_of(type, op)
    if isinstance(value, ir.DenseElementsAttr):
        is_narrow_float = isinstance(type.element_type, ir.FloatType) and dtype.itemsize < 4
        data = np.asarray(_as_integers(value) if is_narrow_float else value).tobytes()
    else:
        data = _resource_bytes(op)
    if len(data) != np.prod(type.shape) * dtype.itemsize:
        raise CompileError.at(op, "the data of this constant is missing, or of the wrong size")
    return np.frombuffer(data, dtype).reshape(type.shape)


def _resource_bytes(op: ir.OpView) -> bytes:
    """The bindings give them only as text, and only for a whole module."""
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        op.operation.clone()
    match = _RESOURCE.search(module.operation.get_asm(assume_verified=True))
    return bytes.fromhex(match[1]) if match else b""


def _as_integers(value: ir.Attribute) -> ir.Attribute:
    """The bits of floats. The bindings read neither bf16 nor fp8, but MLIR folds a cast of them."""
    bits = ir.IntegerType.get_signless(value.type.element_type.width)
    type = ir.RankedTensorType.get(value.type.shape, bits)
    module = ir.Module.parse(
        f"func.func @f() -> {type} {{ %0 = arith.constant {value}\n"
        f"%1 = arith.bitcast %0 : {value.type} to {type} return %1 : {type} }}"
    )
    run_pipeline(module.operation, ["canonicalize"])
    return blocks_of(module.body.operations[0])[0].operations[0].attributes["value"]
