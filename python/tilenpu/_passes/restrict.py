"""Keeps finished HIVM within what the vendor's tools, which are built on LLVM 19, can read."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from tilenpu._analysis.control_flow import terminator
from tilenpu._analysis.layout import slice_of
from tilenpu._builders.views import strided_view
from tilenpu._driver import Pass
from tilenpu._hivm.functions import device_functions, host_constant_function, runs_on_vector_pipe
from tilenpu._ir import blocks_of, constant, name_of, rewrite
from tilenpu._ir.arith import Expr
from tilenpu._support.errors import UnsupportedError
from tilenpu._targets import target_of
from tilenpu_dialects import erase, hacc
from tilenpu_dialects.mlir import ir

_DIALECTS = {
    *("affine", "annotation", "arith", "builtin", "cf", "func", "hivm", "llvm", "math"),
    *("memref", "memref_ext", "scf", "scope", "ave", "ascend_dpx", "hivm_regbaseintrins"),
}
# Only promises to an optimiser, so that dropping them changes no result.
_NEWER_HINTS = ("isExact", "nonNeg")
_NEWER_OPS: dict[str, Callable[..., Expr]] = {
    "math.isnan": lambda x: x.differs(x),
    "math.isinf": lambda x: x.apply("math.absf").equals(math.inf),
    "math.isfinite": lambda x: x.apply("math.absf") < math.inf,
    "math.clampf": lambda x, low, high: x.minimum(high).maximum(low),
}


@dataclass(frozen=True)
class RestrictToVendor(Pass, name="hivm-restrict-to-vendor"):
    """Respells what upstream MLIR has gained since LLVM 19.

    Expects: finished HIVM, which is not canonicalised again.
    Guarantees: `bishengir-opt` reads every op, attribute and layout.
    """

    def run(self, module: ir.Operation) -> None:
        rewrite(module, _restrict)
        for kernel in device_functions(module):
            if not runs_on_vector_pipe(kernel) and target_of(kernel).registers:
                _task_type_as_attribute(kernel)


def _task_type_as_attribute(kernel: ir.OpView) -> None:
    """The vendor's tools for chips with registers know no host function of this kind."""
    if (function := host_constant_function(kernel, hacc.HostFuncType.TASK_TYPE)) is not None:
        [returned] = terminator(blocks_of(function)[0]).operands
        kernel.parent.attributes["tilenpu.task_type"] = returned.owner.attributes["value"]
        erase(function)


def _restrict(op: ir.OpView) -> ir.Value | None:
    name = name_of(op)
    dialect = name.partition(".")[0]
    if name in _NEWER_OPS:
        return _NEWER_OPS[name](*map(Expr, op.operands)).value
    if name == "ub.poison":
        return constant(0, op.result.type)
    if name == "memref.reinterpret_cast":
        return _with_plain_layout(op)
    is_known = dialect in _DIALECTS or name == "vector.bitcast"
    if not is_known or "unsignedCmp" in op.attributes:
        raise UnsupportedError.at(op, f"'{name}' has no form that the vendor's tools can read")
    if dialect == "arith":
        for hint in _NEWER_HINTS:
            if hint in op.attributes:
                del op.attributes[hint]
        if name == "arith.trunci":
            op.attributes["overflowFlags"] = ir.Attribute.parse("#arith.overflow<none>")
    return None


def _with_plain_layout(op: ir.OpView) -> ir.Value | None:
    [offset], sizes, strides = slice_of(op)
    has_low_stride = any(isinstance(stride, int) and stride < 1 for stride in strides)
    if has_low_stride or (isinstance(offset, int) and offset < 0):
        return strided_view(op.source, offset, sizes, strides)
    return None
