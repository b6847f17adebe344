"""The part of the vendor's `hivm_regbaseintrins` dialect that starts a SIMT function."""

from tilenpu_dialects import load_imported
from tilenpu_dialects.base import Attr, Dialect, Op, Operand, Operands, attrs, types
from tilenpu_dialects.mlir import ir

CALLING_CONVENTION = "hivm_regbaseintrins.cconv"
"""The attribute of an `llvm.func` that holds its `SimtEntryAttr`."""

MOST_ARGUMENTS = 256
"""IRDL needs a bound on how many types a variadic field may mix."""


class RegbaseIntrinsics(Dialect, name="hivm_regbaseintrins"):
    """Huawei's intrinsics for chips with vector registers. Only the launch of threads is here."""


@attrs.bare_integer
class SimtEntryAttr(RegbaseIntrinsics.Attribute, name="simt_entry"):  # type: ignore[misc, name-defined, call-arg]
    """Marks a function that at most so many threads run: `#hivm_regbaseintrins.simt_entry<128>`."""

    threads: ir.IntegerAttr


def simt_entry(threads: int) -> ir.Attribute:
    load_imported()
    return SimtEntryAttr.get(ir.IntegerAttr.get(ir.IntegerType.get_signless(64), threads))


class LaunchFuncOp(Op, dialect=RegbaseIntrinsics, name="intrins.launch_func"):
    """Runs an `llvm.func` on a block of threads, as one instruction of the vector pipe.

    hivm_regbaseintrins.intrins.launch_func @f threads in (%x, %y, %z) args(%p) : !llvm.ptr<1>
    """

    x = Operand(types.I64)
    y = Operand(types.I64)
    z = Operand(types.I64)
    args = Operands(mixed=MOST_ARGUMENTS)
    kernel = Attr(attrs.SYMBOL)

    format = """$kernel `threads` `in` ` ` `(` $x `,` $y `,` $z `)` attr-dict
        (`args` `(` $args^ `)` `:` type($args))?"""
