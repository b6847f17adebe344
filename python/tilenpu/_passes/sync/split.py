"""The passes that part a mixed kernel into a function for each kind of core."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._analysis.control_flow import uses_of
from tilenpu._analysis.cores import RECEIVED, CoreSlice, sent_value
from tilenpu._builders.memrefs import allocate
from tilenpu._builders.pruning import prune
from tilenpu._driver import Pass
from tilenpu._hivm.functions import (
    add_host_function,
    function_name,
    host_constant_function,
    mixed_functions,
    set_core_type,
)
from tilenpu._ir import after, before, build, find, replace, walk
from tilenpu._ir.arith import Expr, index_value
from tilenpu._passes.scalar_access.elements import send_element
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import erase, hacc, hivm
from tilenpu_dialects.mlir import ir

_HALVES = {hivm.CoreType.CUBE: hivm.FuncCoreType.AIC, hivm.CoreType.VECTOR: hivm.FuncCoreType.AIV}
# The vendor's task types.
_WITH_ONE_VECTOR_CORE = 31
_WITH_TWO_VECTOR_CORES = 32


@dataclass(frozen=True)
class SendScalars(Pass, name="hivm-send-scalars"):
    """Passes scalars from the vector core to the cube core through the workspace.

    Expects mixed kernels as one function each, without tensors.
    Guarantees that the cube's work needs no result of an op that only the vector core can run,
    such as a load from UB or an atomic.
    """

    def run(self, module: ir.Operation) -> None:
        for function in mixed_functions(module):
            for value in CoreSlice(function, hivm.CoreType.CUBE).foreign:
                with after(value.owner):
                    _send(value)


def _send(value: ir.Value) -> None:
    uses, (widen, narrow, word) = uses_of(value), _as_word(value.type)
    place = allocate([1], word, hivm.AddressSpace.GM)
    send_element(Expr(value).cast(widen, word).value, place)
    received = build("memref.load", [place, index_value(0)], word, **{RECEIVED: ir.UnitAttr.get()})
    received = Expr(received).cast(narrow, value.type).value
    for user, position in uses:
        user.operands[position] = received


def _as_word(type: ir.Type) -> tuple[str, str, ir.Type]:
    """The casts to and from an integer that DMA can move, and its type."""
    if isinstance(type, ir.IndexType):
        return "index_cast", "index_cast", ir.IntegerType.get_signless(64)
    if type.width == 1:
        return "extui", "trunci", ir.IntegerType.get_signless(32)
    return "bitcast", "bitcast", ir.IntegerType.get_signless(type.width)


@dataclass(frozen=True)
class SplitMixKernel(Pass, name="hivm-split-mix-kernel"):
    """Splits each mixed kernel NAME into NAME_mix_aic and NAME_mix_aiv.

    Expects cross-core flags in place, and no value that only one core can compute but the other
    needs. Guarantees that each function has the ops of its core, with the scalar code, loops and
    branches that they need.
    """

    def run(self, module: ir.Operation) -> None:
        for function in mixed_functions(module):
            _declare_task_type(function)
            for core, kind in _HALVES.items():
                with before(function):
                    half = function.operation.clone().opview
                name = f"{function_name(function)}_mix_{kind.name.lower()}"
                half.attributes["sym_name"] = ir.StringAttr.get(name)
                half.attributes["hivm.part_of_mix"] = ir.UnitAttr.get()
                set_core_type(half, kind)
                _keep_only(half, core)
            erase(function)


def _declare_task_type(function: ir.OpView) -> None:
    """Unless told otherwise, starts a second vector core only if it can tell that it is one."""
    if not host_constant_function(function, hacc.HostFuncType.TASK_TYPE):
        shares = bool(find(function, hivm.GetSubBlockIdxOp))
        task_type = _WITH_TWO_VECTOR_CORES if shares else _WITH_ONE_VECTOR_CORE
        add_host_function(function, hacc.HostFuncType.TASK_TYPE, task_type, "i8")


def _keep_only(function: ir.OpView, core: hivm.CoreType) -> None:
    for load in [op for op in walk(function) if RECEIVED in op.attributes]:
        if core is hivm.CoreType.VECTOR:
            replace(load, [sent_value(load)])
        else:
            del load.attributes[RECEIVED]
    needed = CoreSlice(function, core)
    for value in needed.foreign:
        message = f"the {core.name.lower()} core needs this value, which only the other one has"
        raise UnsupportedError.at(value, message)
    others = [
        op for op in walk(function) if op not in needed.ops and op.parent.opview in needed.ops
    ]
    prune(function, others, lambda value: value not in needed.values)
