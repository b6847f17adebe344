"""Codecs between attributes and plain Python values."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from tilenpu_dialects import load_imported
from tilenpu_dialects.base.types import spelled
from tilenpu_dialects.mlir import ir

T = TypeVar("T")
E = TypeVar("E", bound=enum.Enum)
K = TypeVar("K", bound="KeywordEnum")


def bare_integer(attribute: T) -> T:
    """Decorates the class of an attribute whose one parameter, an i64, is written untyped."""
    kind: Any = attribute
    kind.lengthen = staticmethod(_unchanged)
    kind.shorten = staticmethod(lambda body: body.removesuffix(" : i64"))
    return attribute


class KeywordEnum(enum.Enum):
    """An enum that is an attribute of a dialect, such as `#hivm.pipe<PIPE_V>`.

    A member's value is its keyword. Register the class with `Dialect.enum`.
    """

    attribute_name: str
    __hash__ = object.__hash__  # Enum's is written in Python, and members are keys everywhere.
    is_bare: bool

    @functools.cached_property
    def attribute(self) -> ir.Attribute:
        load_imported()
        return ir.DynamicAttr.get(self.attribute_name, [ir.StringAttr.get(self.value)])

    @classmethod
    def of(cls, attribute: ir.Attribute | None) -> Self | None:
        """The member that `attribute` stands for, or None if it is anything else."""
        member: Self | None = _members_by_attribute(cls).get(attribute)
        return member


@functools.cache
def _members_by_attribute(members: type[KeywordEnum]) -> dict[ir.Attribute, Any]:
    return {member.attribute: member for member in members}


def _unchanged(text: str) -> str:
    return text


@dataclass(frozen=True)
class Codec(Generic[T]):
    """How one kind of value is kept in an attribute, and written in an assembly format.

    A format knows the kind, so it drops what the generic form needs to tell kinds apart.
    `lengthen` raises ValueError on text that is not of this kind.
    """

    description: str
    encode: Callable[[T], ir.Attribute]
    decode: Callable[[ir.Attribute], T]
    accepts: Callable[[ir.Attribute], bool]
    shorten: Callable[[str], str] = _unchanged
    lengthen: Callable[[str], str] = _unchanged
    # Whether `: type` after the value, in a format, belongs to the attribute.
    typed: bool = False


def _wrapping(description: str, kind: Any) -> Codec[Any]:
    return Codec(description, kind.get, lambda a: a.value, lambda a: isinstance(a, kind))


def _integer(width: int) -> Codec[int]:
    name = f"i{width}"
    return Codec(
        f"an {name}",
        lambda value: ir.IntegerAttr.get(ir.IntegerType.get_signless(width), value),
        lambda attribute: attribute.value,
        lambda attribute: isinstance(attribute, ir.IntegerAttr) and spelled(attribute.type) == name,
        shorten=lambda text: text.partition(" :")[0],
        lengthen=lambda text: f"{int(text, 0)} : {name}",
    )


def _dense_array(name: str, kind: Any) -> Codec[Sequence[int]]:
    def lengthen(text: str) -> str:
        if not text.startswith("["):
            raise ValueError(text)
        return f"array<{name}: {text[1:-1]}>" if text[1:-1].strip() else f"array<{name}>"

    return Codec(
        f"an array of {name}",
        lambda values: kind.get(list(values)),
        tuple,
        lambda attribute: isinstance(attribute, kind),
        shorten=lambda text: f"[{text[:-1].partition(': ')[2]}]",
        lengthen=lengthen,
    )


def _one_of(keywords: Sequence[str]) -> str:
    return f"one of {', '.join(keywords)}"


def keyword_enum(members: type[K]) -> Codec[K]:
    """A dialect's enum attribute, which a format writes as `<keyword>`."""

    def lengthen(text: str) -> str:
        keyword = text.removeprefix(f"#{members.attribute_name}").strip('<> "')
        return f'#{members.attribute_name}<"{members(keyword).value}">'

    return Codec(
        _one_of([member.value for member in members]),
        lambda member: member.attribute,
        lambda attribute: _members_by_attribute(members)[attribute],
        lambda attribute: members.of(attribute) is not None,
        shorten=lambda text: text[text.index("<") :].replace('"', ""),
        lengthen=lengthen,
    )


def integer_enum(members: type[E]) -> Codec[E]:
    """An enum kept as an i32, which a format writes as the member's name in lower case."""
    by_keyword = {member.name.lower(): member for member in members}
    values = {member.value for member in members}

    def lengthen(text: str) -> str:
        if text.strip('"') not in by_keyword:
            raise ValueError(text)
        return I32.lengthen(str(by_keyword[text.strip('"')].value))

    return Codec(
        _one_of(list(by_keyword)),
        lambda member: I32.encode(member.value),
        lambda attribute: members(attribute.value),
        lambda attribute: I32.accepts(attribute) and attribute.value in values,
        shorten=lambda text: members(int(I32.shorten(text))).name.lower(),
        lengthen=lengthen,
    )


def array_of(element: Codec[T]) -> Codec[Sequence[T]]:
    return Codec(
        f"an array, each element {element.description}",
        lambda values: ir.ArrayAttr.get([element.encode(value) for value in values]),
        lambda array: tuple(element.decode(attribute) for attribute in array),
        lambda array: isinstance(array, ir.ArrayAttr) and all(map(element.accepts, array)),
    )


I32 = _integer(32)
I64 = _integer(64)
I32_ARRAY = _dense_array("i32", ir.DenseI32ArrayAttr)
I64_ARRAY = _dense_array("i64", ir.DenseI64ArrayAttr)
BOOL: Codec[bool] = _wrapping("true or false", ir.BoolAttr)
STRING: Codec[str] = _wrapping("a string", ir.StringAttr)
SYMBOL: Codec[str] = _wrapping("a symbol", ir.FlatSymbolRefAttr)
TYPE: Codec[ir.Type] = _wrapping("a type", ir.TypeAttr)
UNIT: Codec[bool] = Codec(
    "a unit attribute",
    lambda _: ir.UnitAttr.get(),
    lambda _: True,
    lambda attribute: isinstance(attribute, ir.UnitAttr),
)
# An integer of any type; built as an i64.
INTEGER: Codec[int] = Codec(
    "an integer",
    I64.encode,
    I64.decode,
    lambda attribute: isinstance(attribute, ir.IntegerAttr),
    shorten=lambda text: text.removesuffix(" : i64"),
    typed=True,
)
ANY: Codec[ir.Attribute] = Codec(
    "an attribute", lambda value: value, lambda value: value, lambda _: True, typed=True
)
