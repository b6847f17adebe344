"""The `annotation` dialect: hints attached to values."""

from tilenpu_dialects.base import Dialect, Op, Operand, Operands, OptionalAttr, attrs, require


class Annotation(Dialect, name="annotation"):
    """Huawei's dialect for compiler hints."""


class MarkOp(Op, dialect=Annotation, name="mark"):
    """Attaches its attributes to a value, and a run-time value for each of `keys`. It computes
    nothing, but is not pure, so that it stays until a pass has read it.

    annotation.mark %buffer {hivm.multi_buffer = 2 : i32} : memref<64xf32>
    """

    src = Operand()
    values = Operands()
    keys = OptionalAttr(attrs.array_of(attrs.STRING))

    format = """$src attr-dict (`keys` `=` $keys^)?
        (`values` `=` `[` $values^ `:` type($values) `]`)? `:` type($src)"""
    side_effects = ()

    def verify_op(self) -> None:
        keys, values = len(self.keys or ()), len(self.values)
        require(keys in (0, values), f"needs a value for each key, but has {values} for {keys}")
