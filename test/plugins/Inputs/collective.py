"""An op that updates an array in place, and says so."""

from tilenpu.dialects import Dialect, Effect, Op, Operand, types


class Comm(Dialect, name="comm"):
    """Collectives."""


class AllReduceOp(Op, dialect=Comm, name="all_reduce"):
    buffer = Operand(types.MEMREF)
    format = "$buffer attr-dict `:` type($buffer)"

    def effects(self):
        return [(Effect.READ, self.buffer), (Effect.WRITE, self.buffer)]
