"""The fields of an op class: operands, results, attributes and regions, as descriptors."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from tilenpu_dialects.base import attrs, types
from tilenpu_dialects.mlir import ir

if TYPE_CHECKING:
    from tilenpu_dialects.base.op import Op

T = TypeVar("T")


class Arity(enum.Enum):
    """How many values a field holds, by IRDL's names."""

    SINGLE = enum.auto()
    OPTIONAL = enum.auto()
    VARIADIC = enum.auto()


class Field:
    name: str

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


class ValueField(Field):
    """Operands or results.

    With `like`, their type is that of another field, passed through `derive` if given. Formats
    and builders may then leave the type out, and the verifier checks it.

    A variadic field has room for values of `mixed` types; any further ones are like the last.
    """

    arity = Arity.SINGLE

    def __init__(
        self,
        constraint: types.Constraint = types.ANY,
        *,
        like: str | None = None,
        derive: Callable[[ir.Type], ir.Type] | None = None,
        mixed: int = 32,
    ) -> None:
        self.constraint = constraint
        self.like = like
        self.derive = derive
        is_uniform = self.arity is not Arity.VARIADIC or like or constraint.spelling
        self.slots = 1 if is_uniform else mixed

    def type_from(self, other: ir.Type) -> ir.Type:
        """This field's type, given that of the field it is `like`."""
        return self.derive(other) if self.derive else other

    def values(self, op: Op) -> list[ir.Value]:
        raise NotImplementedError

    def pack(self, values: list[ir.Value]) -> Any:
        """What reading the field gives: a value, a value or None, or a list."""
        if self.arity is Arity.VARIADIC:
            return values
        return values[0] if values else None


class OperandField(ValueField):
    def values(self, op: Op) -> list[ir.Value]:
        indices = op.operand_layout[self.name]
        return list(map(op.operands.__getitem__, indices)) if indices else []


class Operand(OperandField):
    def __get__(self, op: Op, owner: type) -> ir.Value:
        return op.operands[op.operand_layout[self.name].start]

    def __set__(self, op: Op, value: ir.Value) -> None:
        op.operands[op.operand_indices(self.name).start] = value


class OptionalOperand(OperandField):
    arity = Arity.OPTIONAL

    def __get__(self, op: Op, owner: type) -> ir.Value | None:
        return self.pack(self.values(op))


class Operands(OperandField):
    arity = Arity.VARIADIC

    def __get__(self, op: Op, owner: type) -> list[ir.Value]:
        return self.values(op)


class ResultField(ValueField):
    """At most one result field of an op may be optional or variadic."""

    def values(self, op: Op) -> list[ir.Value]:
        results = op.operation.results
        indices = op.definition.result_segments.layout(op, results)[self.name]
        return [results[index] for index in indices]


class Result(ResultField):
    def __get__(self, op: Op, owner: type) -> ir.OpResult:
        return self.values(op)[0]


class OptionalResult(ResultField):
    arity = Arity.OPTIONAL

    def __get__(self, op: Op, owner: type) -> ir.OpResult | None:
        return self.pack(self.values(op))


class Results(ResultField):
    arity = Arity.VARIADIC

    def __get__(self, op: Op, owner: type) -> list[ir.OpResult]:
        return self.values(op)


class AttrField(Field, Generic[T]):
    """An attribute. `key` is its name in the IR, where that is not the field's."""

    def __init__(self, codec: attrs.Codec[T], default: T | None, required: bool, key: str | None):
        self.codec = codec
        self.default = default
        self.required = required
        self._key = key

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.key = self._key or name

    def read(self, op: Op) -> Any:
        attribute = op.attributes.get(self.key)
        return self.default if attribute is None else self.codec.decode(attribute)

    def is_implied(self, value: T | None) -> bool:
        """Whether the attribute may be left out when it has this value."""
        return value is None or (not self.required and value == self.default)

    def __set__(self, op: Op, value: T | None) -> None:
        if value is not None and not self.is_implied(value):
            op.attributes[self.key] = self.codec.encode(value)
        elif self.key in op.attributes:
            del op.attributes[self.key]


class Attr(AttrField[T]):
    """An attribute that always has a value: it is required unless it has a default."""

    def __init__(self, codec: attrs.Codec[T], default: T | None = None, *, key: str | None = None):
        super().__init__(codec, default, default is None, key)

    def __get__(self, op: Op, owner: type) -> T:
        value: T = self.read(op)
        return value


class OptionalAttr(AttrField[T]):
    def __init__(self, codec: attrs.Codec[T], *, key: str | None = None) -> None:
        super().__init__(codec, None, False, key)

    def __get__(self, op: Op, owner: type) -> T | None:
        value: T | None = self.read(op)
        return value


class Flag(Attr[bool]):
    """A unit attribute: true when present."""

    def __init__(self, *, key: str | None = None) -> None:
        super().__init__(attrs.UNIT, False, key=key)


class Region(Field):
    """A region. The builder leaves it empty."""

    def __get__(self, op: Op, owner: type) -> ir.Region:
        return op.regions[op.definition.regions.index(self)]
