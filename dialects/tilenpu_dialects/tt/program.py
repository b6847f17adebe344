"""Ops about the running program: its place in the grid, and debugging."""

from tilenpu_dialects.base import Attr, Operand, Operands, Result, attrs, require, types
from tilenpu_dialects.tt.dialect import INTEGERS, VALUES, Axis, TritonOp


class _GridQuery(TritonOp):
    result = Result(types.I32)
    axis = Attr(attrs.integer_enum(Axis))
    format = "$axis attr-dict `:` type($result)"
    pure = True


class GetProgramIdOp(_GridQuery, name="get_program_id"):
    """This program's index along an axis of the grid.

    %pid = tt.get_program_id x : i32
    """


class GetNumProgramsOp(_GridQuery, name="get_num_programs"):
    """The size of the grid along an axis.

    %count = tt.get_num_programs x : i32
    """


class GridDependencyWaitOp(TritonOp, name="grid_dependency_wait"):
    """Waits for the launches that this one depends on."""

    format = "attr-dict"


class GridDependencyLaunchOp(TritonOp, name="grid_dependency_launch_dependents"):
    """Lets the launches that depend on this one start."""

    format = "attr-dict"


class PrintOp(TritonOp, name="print"):
    """Prints each element of some values.

    tt.print " x: " {hex = false, isSigned = array<i32: 1>} : %x : tensor<8xi32>
    """

    args = Operands(VALUES)
    prefix = Attr(attrs.STRING)
    hex = Attr(attrs.BOOL)
    is_signed = Attr(attrs.I32_ARRAY, key="isSigned")
    format = "$prefix attr-dict (`:` $args^ `:` type($args))?"

    def verify_op(self) -> None:
        require(len(self.is_signed) == len(self.args), "needs a signedness for each value")


class AssertOp(TritonOp, name="assert"):
    """Stops the kernel unless every element of the condition is true.

    tt.assert %ok, "index out of range" : tensor<8xi1>
    """

    condition = Operand(INTEGERS)
    message = Attr(attrs.STRING)
    format = "$condition `,` $message attr-dict `:` type($condition)"

    def verify_op(self) -> None:
        require(types.element_of(self.condition.type).width == 1, "needs a condition of i1")
