"""A dialect of one op, and its lowering."""

from tilenpu.dialects import Attr, Dialect, Op, Operand, Result, arith, attrs, require, types
from tilenpu.passes import Pass, rewrite


class Toy(Dialect, name="toy"):
    """Ops that only tests need."""


class PowerOp(Op, dialect=Toy, name="power"):
    """Raises each element to a whole power."""

    base = Operand(types.TENSOR)
    exponent = Attr(attrs.I64)
    result = Result(like="base")

    format = "$base `,` $exponent attr-dict `:` type($base)"
    pure = True

    def verify_op(self):
        require(self.exponent > 0, "needs a positive exponent")
        assert self.exponent != 13, "a bug in the verifier"


class LowerToy(Pass, name="lower-toy"):
    """Turns powers into products."""

    def run(self, module):
        rewrite(module, multiply)


def multiply(op):
    if not isinstance(op, PowerOp):
        return None
    product = op.base
    for _ in range(op.exponent - 1):
        product = arith.mulf(product, op.base)
    return product
