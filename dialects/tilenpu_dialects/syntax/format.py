"""MLIR's declarative assembly format, as a tree that the reader and the writer interpret."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from tilenpu_dialects.base.fields import AttrField, Field, OperandField, Region, ValueField
from tilenpu_dialects.base.op import Definition

_TOKEN = re.compile(r"`[^`]*`|\$\w+|[\w-]+|\S")


class Literal(NamedTuple):
    """A keyword or punctuation. An empty one only suppresses a space."""

    text: str


class Values(NamedTuple):
    """`$operand`, or `operands`."""

    fields: tuple[ValueField, ...]


class Types(NamedTuple):
    """`type(...)` of a field, of `operands` or of `results`."""

    fields: tuple[ValueField, ...]


class FunctionalType(NamedTuple):
    inputs: Types
    outputs: Types


class Attribute(NamedTuple):
    field: AttrField[Any]


class Body(NamedTuple):
    """`$region`."""

    field: Field


class AttrDict(NamedTuple):
    keyword: bool


class StaticOrDynamic(NamedTuple):
    """Whichever is there of an attribute and an operand."""

    static: Attribute
    dynamic: Values


class DynamicIndexList(NamedTuple):
    """`[1, %n]`: an array attribute whose dynamic entries are operands."""

    dynamic: Values
    static: Attribute


class OptionalGroup(NamedTuple):
    """`elements`, of which the first shows that they are there, if the op has the anchor."""

    elements: tuple[Element, ...]
    anchors: tuple[Element, ...]
    otherwise: tuple[Element, ...] = ()


class AnyOrder(NamedTuple):
    """`oilist`: optional clauses that are read in any order."""

    clauses: tuple[OptionalGroup, ...]


Element = (
    Literal
    | Values
    | Types
    | FunctionalType
    | Attribute
    | Body
    | AttrDict
    | StaticOrDynamic
    | DynamicIndexList
    | OptionalGroup
    | AnyOrder
)

_CUSTOM: dict[str, Callable[..., Element]] = {
    "StaticOrDynamic": StaticOrDynamic,
    "DynamicIndexList": DynamicIndexList,
}


class Format(NamedTuple):
    elements: tuple[Element, ...]
    # The attributes that have a place of their own, and so stay out of `attr-dict`.
    placed: frozenset[str]


@functools.cache
def format_of(definition: Definition) -> Format:
    parser = _FormatParser(definition)
    elements, _ = parser.sequence("")
    return Format(elements, frozenset(parser.placed))


class _FormatParser:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.tokens = ["", *reversed(_TOKEN.findall(definition.format or ""))]
        self.placed: set[str] = set()

    def error(self, token: str) -> ValueError:
        return ValueError(f"unexpected '{token}' in the format {self.definition.format!r}")

    def accept(self, token: str) -> bool:
        if found := self.tokens[-1] == token:
            self.tokens.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.error(self.tokens[-1])

    def sequence(self, *ends: str) -> tuple[tuple[Element, ...], tuple[Element, ...]]:
        """The elements before one of `ends`, and those among them that are marked as anchors."""
        elements, anchors = [], []
        while self.tokens[-1] not in ends:
            elements.append(self.element())
            if self.accept("^"):
                anchors.append(elements[-1])
        return tuple(elements), tuple(anchors)

    def arguments(self) -> list[Any]:
        self.expect("(")
        found = [self.element()]
        while self.accept(","):
            found.append(self.element())
        self.expect(")")
        return found

    def element(self) -> Element:
        token = self.tokens.pop()
        definition = self.definition
        match token:
            case _ if token.startswith("`"):
                return Literal(token[1:-1])
            case _ if token.startswith("$") and token[1:] in definition.fields:
                return self.variable(definition.fields[token[1:]])
            case "operands":
                return Values(definition.operands)
            case "results":
                return Types(definition.results)
            case "attr-dict" | "attr-dict-with-keyword":
                return AttrDict(keyword=token != "attr-dict")
            case "type":
                return Types(self.arguments()[0].fields)
            case "qualified":
                inner: Element = self.arguments()[0]
                return inner
            case "functional-type":
                return FunctionalType(*(Types(side.fields) for side in self.arguments()))
            case "custom":
                _, name, _ = (self.tokens.pop() for _ in range(3))
                return _CUSTOM[name](*self.arguments())
            case "oilist":
                return self.clauses()
            case "(":
                return self.group()
        raise self.error(token)

    def variable(self, field: Field) -> Element:
        if isinstance(field, AttrField):
            self.placed.add(field.key)
            return Attribute(field)
        if isinstance(field, Region):
            return Body(field)
        assert isinstance(field, ValueField)
        return Values((field,)) if isinstance(field, OperandField) else Types((field,))

    def group(self) -> OptionalGroup:
        elements, anchors = self.sequence(")")
        self.expect(")")
        otherwise: tuple[Element, ...] = ()
        if self.accept(":"):
            self.expect("(")
            otherwise, _ = self.sequence(")")
            self.expect(")")
        self.expect("?")
        return OptionalGroup(elements, anchors, otherwise)

    def clauses(self) -> AnyOrder:
        self.expect("(")
        found: list[OptionalGroup] = []
        while not found or self.accept("|"):
            elements, _ = self.sequence("|", ")")
            variables = tuple(element for element in elements if not isinstance(element, Literal))
            found.append(OptionalGroup(elements, variables))
        self.expect(")")
        return AnyOrder(tuple(found))
