"""Writes one op in its declarative format, from the generic form that MLIR printed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tilenpu_dialects.base import attrs
from tilenpu_dialects.base.fields import ValueField
from tilenpu_dialects.base.segments import sizes_by_count
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.syntax import format as fmt
from tilenpu_dialects.syntax.generic import GenericOp, array_entries


def _divided(
    fields: Sequence[ValueField], sizes: Sequence[int], items: list[str]
) -> dict[str, list[str]]:
    groups = {}
    for field, size in zip(fields, sizes, strict=True):
        groups[field.name], items = items[:size], items[size:]
    return groups


class OpWriter:
    """`translate` gives the finished text of a region."""

    def __init__(self, op: GenericOp, translate: Callable[[str], str]) -> None:
        definition, scanner = op.op_class.definition, op.scanner
        values, inputs, outputs = (
            [scanner[span] for span in spans] for spans in (op.operands, op.inputs, op.outputs)
        )
        sizes = op.printed_sizes()
        result_sizes = sizes_by_count(definition.results, len(outputs))
        self.operands = _divided(definition.operands, sizes, values)
        self.types = _divided(definition.operands, sizes, inputs)
        self.types |= _divided(definition.results, result_sizes, outputs)
        self.attributes = {key: scanner[span] for key, span in op.attributes}
        self.regions = {
            field.name: translate(scanner[span])
            for field, span in zip(definition.regions, op.regions, strict=True)
        }
        self.format = fmt.format_of(definition)
        self.pieces = [op.op_class.OPERATION_NAME]
        # MLIR's rules for spaces depend on these two facts about what came last.
        self.wants_space = True
        self.after_punctuation = False

    def custom_form(self) -> str:
        self.write_all(self.format.elements)
        return "".join(self.pieces)

    def write_all(self, elements: Iterable[fmt.Element]) -> None:
        for element in elements:
            self.write(element)

    def write(self, element: fmt.Element) -> None:
        match element:
            case fmt.Literal(text):
                self.literal(text)
            case fmt.OptionalGroup(elements, anchors, otherwise):
                self.write_all(elements if any(map(self.is_present, anchors)) else otherwise)
            case fmt.Values() | fmt.Types():
                self.variable(", ".join(self.listed(element)))
            case fmt.Attribute(field):
                if field.codec is not attrs.UNIT:
                    self.variable(field.codec.shorten(self.value_of(element)))
            case fmt.AttrDict(keyword):
                placed = self.format.placed
                if rest := [text for key, text in self.attributes.items() if key not in placed]:
                    self.variable(f"{'attributes ' if keyword else ''}{{{', '.join(rest)}}}")
            case fmt.FunctionalType(inputs, outputs):
                results = self.listed(outputs)
                arrow = results[0] if len(results) == 1 else f"({', '.join(results)})"
                self.variable(f"({', '.join(self.listed(inputs))}) -> {arrow}")
            case fmt.Body(field):
                self.variable(self.regions[field.name])
            case fmt.StaticOrDynamic(static, dynamic):
                self.write(dynamic if self.is_present(dynamic) else static)
            case fmt.DynamicIndexList(dynamic, static):
                values, marker = iter(self.listed(dynamic)), str(ir.ShapedType.get_dynamic_size())
                entries = [
                    next(values) if n == marker else n for n in array_entries(self.value_of(static))
                ]
                self.variable(f"[{', '.join(entries)}]")
            case fmt.AnyOrder(clauses):
                self.write_all(clauses)

    def listed(self, element: fmt.Values | fmt.Types) -> list[str]:
        groups = self.operands if isinstance(element, fmt.Values) else self.types
        return [text for field in element.fields for text in groups[field.name]]

    def value_of(self, element: fmt.Attribute) -> str:
        field = element.field
        if field.key in self.attributes:
            return self.attributes[field.key].partition(" = ")[2]
        return str(field.codec.encode(field.default))

    def is_present(self, element: fmt.Element) -> bool:
        match element:
            case fmt.Values() | fmt.Types():
                return bool(self.listed(element))
            case fmt.Attribute(field):
                # A default that is spelled out stays so, as in the vendor's printer, unless empty.
                return field.key in self.attributes and self.value_of(element) != "array<i64>"
            case fmt.Body(field):
                return bool(self.regions[field.name].strip("{} \n"))
        raise ValueError(f"an optional group cannot be anchored on {element}")

    def literal(self, text: str) -> None:
        if not text.strip():
            self.pieces.append(text)
            self.wants_space, self.after_punctuation = False, True
            return
        hugs = ">)}]," if self.after_punctuation else "<>(){}[],"
        spaced = self.wants_space and (len(text) > 1 or text not in hugs)
        self.pieces.append(f" {text}" if spaced else text)
        self.wants_space = text not in ("<", "(", "{", "[")
        self.after_punctuation = not text[0].isalpha()

    def variable(self, text: str) -> None:
        if text:
            self.pieces.append(f" {text}" if self.wants_space else text)
            self.wants_space, self.after_punctuation = True, False
