"""A thread's accesses through LLVM pointers: address space 1 is GM, and 3 or 6 is shared memory."""

from __future__ import annotations

from tilenpu_dialects.ascend_dpx.dialect import (
    NUMBER,
    POINTER,
    CacheOption,
    DPXOp,
    LoadCache,
    StoreCache,
    Volatility,
)
from tilenpu_dialects.base import (
    Operand,
    OptionalAttr,
    OptionalOperand,
    Result,
    attrs,
    types,
)
from tilenpu_dialects.mlir import ir

_VALUES = NUMBER | types.instance_of("a vector", ir.VectorType)


class LoadOp(DPXOp, name="load"):
    """Reads at `ptr` if `mask` holds. Otherwise the result is `other`, or zero.

    %0 = ascend_dpx.load %ptr, %mask, %other : (!llvm.ptr<1>, i1, f32) -> f32
    """

    ptr = Operand(POINTER)
    mask = OptionalOperand(types.I1)
    other = OptionalOperand(like="result")
    result = Result(_VALUES)
    hint = OptionalAttr(attrs.keyword_enum(LoadCache), key="cacheHint")
    caching = OptionalAttr(attrs.keyword_enum(CacheOption), key="cacheOption")
    volatility = OptionalAttr(attrs.keyword_enum(Volatility), key="volatileOption")

    # The empty alternatives tell the reader which operands the list of types leaves out.
    format = """$ptr (`,` $mask^):($mask)? (`,` $other^):($other)?
        oilist(`cacheModifier` `=` $hint | `cacheOption` `=` $caching
            | `volatileOption` `=` $volatility)
        attr-dict `:` functional-type(operands, results)"""


class StoreOp(DPXOp, name="store"):
    """Writes at `ptr` if `mask` holds.

    ascend_dpx.store %ptr, %0, %mask : !llvm.ptr<1>, f32
    """

    ptr = Operand(POINTER)
    value = Operand(_VALUES)
    mask = OptionalOperand(types.I1)
    hint = OptionalAttr(attrs.keyword_enum(StoreCache), key="cacheHint")
    caching = OptionalAttr(attrs.keyword_enum(CacheOption), key="cacheOption")

    format = """$ptr `,` $value (`,` $mask^)?
        oilist(`cacheModifier` `=` $hint | `cacheOption` `=` $caching)
        attr-dict `:` type($ptr) `,` type($value)"""


class AtomicOp(DPXOp):
    """Combines `data` into the element at `ptr` in one step, and gives its old value.

    %old = ascend_dpx.atomic_add %ptr, %0 : (!llvm.ptr<1>, f32) -> f32
    """

    ptr = Operand(POINTER)
    data = Operand(NUMBER)
    res = Result(like="data")
    hint = OptionalAttr(attrs.keyword_enum(StoreCache), key="cache")

    format = """$ptr `,` $data oilist(`cacheModifier` `=` $hint)
        attr-dict `:` functional-type(operands, results)"""


class IntegerAtomicOp(AtomicOp):
    data = Operand(types.INTEGER)


class AtomicAddOp(AtomicOp, name="atomic_add"):
    """Adds."""


class AtomicSubOp(AtomicOp, name="atomic_sub"):
    """Subtracts."""


class AtomicMaxOp(AtomicOp, name="atomic_max"):
    """The signed maximum."""


class AtomicMinOp(AtomicOp, name="atomic_min"):
    """The signed minimum."""


class AtomicExchangeOp(AtomicOp, name="atomic_exchange"):
    """Writes `data`."""


class AtomicUMaxOp(IntegerAtomicOp, name="atomic_umax"):
    """The unsigned maximum."""


class AtomicUMinOp(IntegerAtomicOp, name="atomic_umin"):
    """The unsigned minimum."""


class AtomicAndOp(IntegerAtomicOp, name="atomic_and"):
    """Bitwise and."""


class AtomicOrOp(IntegerAtomicOp, name="atomic_or"):
    """Bitwise or."""


class AtomicXorOp(IntegerAtomicOp, name="atomic_xor"):
    """Bitwise exclusive or."""


class AtomicIncOp(IntegerAtomicOp, name="atomic_inc"):
    """Counts up to `data`, and then starts again from zero."""


class AtomicDecOp(IntegerAtomicOp, name="atomic_dec"):
    """Counts down to zero, and then starts again from `data`."""


class AtomicCASOp(AtomicOp, name="atomic_cas"):
    """Writes `other` if the element has the bits of `data`."""

    other = Operand(like="data")

    format = "$ptr `,` $data `,` $other attr-dict `:` functional-type(operands, results)"
