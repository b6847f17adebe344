"""The passes between `func.call`, which the vendor reads, and `outlined.call`, which ours do."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._builders import memrefs
from tilenpu._driver import Pass
from tilenpu._hivm.functions import device_functions, function_name, runs_on_vector_pipe
from tilenpu._hivm.launches import raise_launches
from tilenpu._ir import before, blocks_of, element_type, find, is_memref
from tilenpu._ir.arith import Expr
from tilenpu_dialects import erase, outlined
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class RaiseCalls(Pass, name="hivm-raise-calls"):
    """Lets the memory and synchronisation passes follow calls of hand-written functions.

    Expects HIVM. Guarantees an `outlined.call` for each `func.call` of a vector or SIMT function,
    and for each `launch_func`. It is taken to read and write every memref that it is given.
    """

    def run(self, module: ir.Operation) -> None:
        raise_launches(module)
        functions = device_functions(module)
        callees = {function_name(f): f for f in functions if runs_on_vector_pipe(f)}
        for callee in callees.values():
            callee.attributes[outlined.FUNCTION] = ir.UnitAttr.get()
        for function in device_functions(module) if callees else ():
            for op in find(function, "func.call"):
                if op.attributes["callee"].value in callees and not len(op.results):
                    _raise(op)


def _raise(op: ir.OpView) -> None:
    attributes = dict(op.attributes.items())
    callee = attributes.pop("callee").value
    with before(op):
        outlined.CallOp(updates=list(op.operands), callee=callee, attributes=attributes)
    erase(op)


@dataclass(frozen=True)
class LowerOutlinedCalls(Pass, name="hivm-lower-outlined-calls"):
    """Spells each call of a vector or SIMT function as the vendor does.

    Expects no tensors, and synchronisation in place. Guarantees a `func.call` for each
    `outlined.call`, and that no outlined function is left without a caller.
    """

    def run(self, module: ir.Operation) -> None:
        ops = blocks_of(module)[0].operations
        callees = {function_name(op): op for op in ops if outlined.FUNCTION in op.attributes}
        if not callees:
            return
        called = set()
        for function in device_functions(module):
            for op in find(function, outlined.CallOp):
                called.add(op.callee)
                _lower(op, callees[op.callee])
        for name, callee in callees.items():
            if name in called:
                del callee.attributes[outlined.FUNCTION]
            else:
                erase(callee)


def _lower(op: outlined.CallOp, callee: ir.OpView) -> None:
    own = {"overwrites", "fence", "operandSegmentSizes", "resultSegmentSizes"}
    attributes = {name: value for name, value in op.attributes.items() if name not in own}
    with before(op):
        pairs = zip(op.operands, blocks_of(callee)[0].arguments, strict=True)
        operands = [_passed_as(value, parameter) for value, parameter in pairs]
        ir.Operation.create("func.call", [], operands, attributes)
    erase(op)


def _passed_as(value: ir.Value, parameter: ir.Value) -> ir.Value:
    """Legalisation may have turned the caller's floats into bytes since they were outlined."""
    element = element_type(parameter)
    if not is_memref(value):
        return Expr(value).cast("bitcast", element).value
    same_elements = value if element_type(value) == element else memrefs.bitcast(value, element)
    return memrefs.cast(same_elements, parameter.type)
