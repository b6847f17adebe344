"""The `scope` dialect: a group of ops that hints apply to as a whole."""

from tilenpu_dialects.base import Dialect, Flag, Op, Operands, Region, Results, require
from tilenpu_dialects.mlir import ir


class Scope(Dialect, name="scope"):
    """Huawei's dialect for grouping ops."""


class ReturnOp(Op, dialect=Scope, name="return"):
    """Ends a scope, with its results.

    scope.return %0 : f32
    """

    values = Operands()

    format = "attr-dict ($values^ `:` type($values))?"
    pure = True
    traits = (ir.IsTerminatorTrait,)

    def verify_op(self) -> None:
        require(isinstance(self.parent.opview, ScopeOp), "must end a 'scope.scope'")


class ScopeOp(Op, dialect=Scope, name="scope"):
    """Runs its one block once. If it has no results, `scope.return` may be left out.

    %0 = scope.scope : () -> f32 { ... scope.return %1 : f32 } {no_inline}
    """

    values = Results()
    no_inline = Flag()
    body = Region()

    format = "`:` functional-type(operands, results) $body attr-dict"
    traits = (ir.NoTerminatorTrait,)
    side_effects = ()

    @property
    def returned(self) -> list[ir.Value]:
        last = list(self.body.blocks[0].operations)[-1:]
        return last[0].values if last and isinstance(last[0], ReturnOp) else []

    def verify_op(self) -> None:
        blocks = self.body.blocks
        require(len(blocks) == 1 and not blocks[0].arguments, "needs one block, with no arguments")
        require(
            [value.type for value in self.returned] == [value.type for value in self.values],
            "must return values of its result types",
        )
