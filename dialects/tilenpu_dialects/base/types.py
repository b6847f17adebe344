"""Constraints on the types of operands and results."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class Constraint:
    """A set of types. `description` completes the sentence "the operand must be ..."."""

    description: str
    accepts: Callable[[ir.Type], bool]
    # The only type of the set, if so: formats and builders may then leave it out.
    spelling: str | None = None
    # The name of the type, if a format may write only its `<parameters>`.
    prefix: str = ""

    def __or__(self, other: Constraint) -> Constraint:
        return Constraint(
            f"{self.description} or {other.description}",
            lambda type: self.accepts(type) or other.accepts(type),
        )


@functools.cache
def spelled(type: ir.Type) -> str:
    """As `str`, which is slow. A type lasts as long as the context, and so as the process."""
    return str(type)


def exactly(spelling: str) -> Constraint:
    return Constraint(spelling, lambda type: spelled(type) == spelling, spelling)


def instance_of(description: str, *classes: type) -> Constraint:
    return Constraint(description, lambda type: isinstance(type, classes))


def element_of(type: ir.Type) -> ir.Type:
    """The element type of a tensor or memref; a scalar type is its own."""
    return type.element_type if isinstance(type, ir.ShapedType) else type


ANY = Constraint("any type", lambda type: True)
I1 = exactly("i1")
I32 = exactly("i32")
I64 = exactly("i64")
INDEX = exactly("index")
INTEGER = instance_of("an integer", ir.IntegerType)
FLOAT = instance_of("a float", ir.FloatType)
SCALAR = instance_of("a scalar", ir.IntegerType, ir.FloatType, ir.IndexType)
TENSOR = instance_of("a ranked tensor", ir.RankedTensorType)
MEMREF = instance_of("a ranked memref", ir.MemRefType)
SHAPED = instance_of("a ranked tensor or memref", ir.RankedTensorType, ir.MemRefType)
