"""Reads one op in its declarative format, and gives the pieces of its generic form."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

from tilenpu_dialects.base import Op, attrs
from tilenpu_dialects.base.fields import Arity, OperandField, ValueField
from tilenpu_dialects.base.segments import Segments, sizes_by_count
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.syntax import format as fmt
from tilenpu_dialects.syntax.scanner import ScanError, Scanner, Span

# A span of the source, which is translated in turn, or finished text.
Piece = Span | str


def joined(groups: Iterable[Iterable[Piece]]) -> list[Piece]:
    """The groups with commas between them."""
    pieces: list[Piece] = []
    for group in groups:
        pieces += [", ", *group]
    return pieces[1:]


def stored_sizes(segments: Segments, sizes: list[int]) -> list[list[Piece]]:
    """The entry of an attribute dictionary that IRDL needs, if it needs one."""
    if not segments.is_stored:
        return []
    return [[f"{segments.key} = array<i32: {', '.join(map(str, segments.to_slots(sizes)))}>"]]


class OpReader:
    """`standalone` translates a prefix and a span into text that needs nothing from its file."""

    def __init__(
        self, op_class: type[Op], scanner: Scanner, standalone: Callable[[Span, str], str]
    ) -> None:
        self.op_class = op_class
        self.definition = op_class.definition
        self.scanner = scanner
        self.standalone = standalone
        self.start = scanner.position - len(op_class.OPERATION_NAME)
        self.operands: dict[str, list[Span]] = {}
        self.types: dict[str, list[Piece]] = {}
        self.attributes: list[list[Piece]] = []
        self.regions: dict[str, Span] = {}

    def generic_form(self) -> list[Piece]:
        self.read_all(fmt.format_of(self.definition).elements)
        definition = self.definition
        groups = [self.operands.get(field.name, []) for field in definition.operands]
        inputs, outputs = (
            [[type] for field in fields for type in self.types_of(field)]
            for fields in (definition.operands, definition.results)
        )
        attributes = [
            *self.attributes,
            *stored_sizes(definition.operand_segments, [len(group) for group in groups]),
            *stored_sizes(
                definition.result_segments, sizes_by_count(definition.results, len(outputs))
            ),
        ]
        values = joined([value] for group in groups for value in group)
        regions = joined([self.regions.get(field.name, "{}")] for field in definition.regions)
        return [
            *(f'"{self.op_class.OPERATION_NAME}"(', *values, ")"),
            *([" (", *regions, ")"] if regions else []),
            *(" {", *joined(attributes), "}"),
            *(" : (", *joined(inputs), ") -> (", *joined(outputs), ")"),
        ]

    def read_all(self, elements: Iterable[fmt.Element]) -> None:
        for element in elements:
            self.read(element)

    def read(self, element: fmt.Element) -> None:
        scanner = self.scanner
        match element:
            case fmt.Literal(text):
                if text.strip():
                    scanner.expect(text)
            case fmt.OptionalGroup(elements, _, otherwise):
                self.read_all(elements if self.is_next(elements[0]) else otherwise)
            case fmt.Values(fields):
                self.read_values(fields)
            case fmt.Types(fields):
                self.read_types(fields)
            case fmt.Attribute():
                self.read_attribute(element)
            case fmt.AttrDict(keyword):
                if scanner.accept("attributes") if keyword else scanner.peek("{"):
                    self.attributes += ([entry] for entry in scanner.items("{"))
            case fmt.FunctionalType(inputs, outputs):
                for side, spans in zip((inputs, outputs), scanner.function_type(), strict=True):
                    self.assign_types(side.fields, spans)
            case fmt.Body(field):
                self.regions[field.name] = scanner.bracketed("{")
            case fmt.StaticOrDynamic(static, dynamic):
                self.read(dynamic if scanner.peek("%") else static)
            case fmt.DynamicIndexList():
                self.read_index_list(element)
            case fmt.AnyOrder(clauses):
                left = list(clauses)
                while found := next((c for c in left if self.is_next(c.elements[0])), None):
                    left.remove(found)
                    self.read_all(found.elements)

    def is_next(self, element: fmt.Element) -> bool:
        """Whether the element that opens an optional group is there."""
        scanner = self.scanner
        match element:
            case fmt.Literal(text):
                return scanner.peek(text)
            case fmt.Values():
                return scanner.peek("%")
            case fmt.Types():
                return scanner.peek_type()
            case fmt.Body():
                return scanner.peek("{")
            case fmt.Attribute(field):
                ahead = Scanner(scanner.text, scanner.position)
                try:
                    field.codec.lengthen(ahead[ahead.attribute(field.codec.typed)])
                except (ScanError, ValueError):
                    return False
                return True
        raise ValueError(f"an optional group cannot start with {element}")

    def read_values(self, fields: tuple[ValueField, ...]) -> None:
        scanner = self.scanner
        if len(fields) != 1 or fields[0].arity is Arity.VARIADIC:
            found = scanner.values()
        else:
            found = (
                [scanner.value()] if fields[0].arity is Arity.SINGLE or scanner.peek("%") else []
            )
        for field, size in zip(fields, self.divide(fields, len(found), "operands"), strict=True):
            self.operands[field.name], found = found[:size], found[size:]

    def read_types(self, fields: tuple[ValueField, ...]) -> None:
        scanner = self.scanner
        if all(field.name in self.operands for field in fields):
            count = sum(len(self.operands[field.name]) for field in fields)
        elif all(field.arity is Arity.SINGLE for field in fields):
            count = len(fields)
        else:
            self.assign_types(fields, scanner.types() if scanner.peek_type() else [])
            return
        spans: list[Span] = []
        for _ in range(count):
            if spans and not scanner.accept(","):
                raise scanner.error(f"expected {count} types")
            spans.append(scanner.type())
        self.assign_types(fields, spans)

    def assign_types(self, fields: tuple[ValueField, ...], spans: list[Span]) -> None:
        for field, size in zip(fields, self.divide(fields, len(spans), "types"), strict=True):
            self.types[field.name] = [self.whole_type(field, span) for span in spans[:size]]
            spans = spans[size:]

    def whole_type(self, field: ValueField, span: Span) -> Piece:
        is_stripped = self.scanner[span].startswith("<")
        return self.standalone(span, field.constraint.prefix) if is_stripped else span

    def divide(self, fields: tuple[ValueField, ...], total: int, what: str) -> list[int]:
        if all(field.name in self.operands for field in fields):
            sizes = [len(self.operands[field.name]) for field in fields]
        else:
            sizes = [max(size, 0) for size in sizes_by_count(fields, total)]
        if sum(sizes) != total:
            raise ScanError(self.start, f"expected {sum(sizes)} {what}, but found {total}")
        return sizes

    def read_attribute(self, element: fmt.Attribute) -> None:
        key, codec = element.field.key, element.field.codec
        if codec is attrs.UNIT:
            self.attributes.append([key])
            return
        try:
            span = self.scanner.attribute(codec.typed)
        except ScanError as error:
            raise ScanError(error.offset, f"expected {codec.description} for '{key}'") from None
        try:
            text = codec.lengthen(self.scanner[span])
        except ValueError:
            raise ScanError(span.start, f"expected {codec.description} for '{key}'") from None
        self.attributes.append([f"{key} = ", span if text == self.scanner[span] else text])

    def read_index_list(self, element: fmt.DynamicIndexList) -> None:
        entries = self.scanner.items("[")
        dynamic = [entry for entry in entries if self.scanner[entry].startswith("%")]
        self.operands[element.dynamic.fields[0].name] = dynamic
        marker = str(ir.ShapedType.get_dynamic_size())
        static = joined([marker if entry in dynamic else entry] for entry in entries)
        opening = f"{element.static.field.key} = array<i64{': ' if static else ''}"
        self.attributes.append([opening, *static, ">"])

    def types_of(self, field: ValueField) -> list[Piece]:
        """The types that were written for a field, or else the ones that are implied."""
        if field.name in self.types:
            return self.types[field.name]
        if isinstance(field, OperandField):
            count = len(self.operands.get(field.name, ()))
        else:
            count = int(field.arity is Arity.SINGLE)
        return [self.implied_type(field)] * count if count else []

    def implied_type(self, field: ValueField) -> Piece:
        if field.constraint.spelling:
            return field.constraint.spelling
        for other in (*self.definition.operands, *self.definition.results):
            if other.like == field.name and not other.derive and self.types.get(other.name):
                return self.types[other.name][0]
        source = self.definition.fields.get(field.like or "")
        if not isinstance(source, ValueField) or not (known := self.types_of(source)):
            raise ScanError(self.start, f"expected the type of '{field.name}'")
        if not field.derive:
            return known[0]
        written = known[0]
        text = written if isinstance(written, str) else self.standalone(written, "")
        if (derived := _derive(field, source, text)) is None:
            expected = f"expected {source.constraint.description} for '{source.name}'"
            raise ScanError(self.start if isinstance(written, str) else written.start, expected)
        return derived


@functools.cache
def _derive(field: ValueField, source: ValueField, text: str) -> str | None:
    try:
        type = ir.Type.parse(text)
    except ir.MLIRError:
        return None
    return str(field.type_from(type)) if source.constraint.accepts(type) else None
