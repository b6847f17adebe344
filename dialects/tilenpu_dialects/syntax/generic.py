"""The generic form of our ops, as users write it and as MLIR keeps it.

The two differ in that ops defined in Python have no properties, and in their segment sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilenpu_dialects.base import Op
from tilenpu_dialects.base.fields import Arity
from tilenpu_dialects.base.segments import sizes_by_count
from tilenpu_dialects.syntax.names import names
from tilenpu_dialects.syntax.parts import Parts
from tilenpu_dialects.syntax.reader import Piece, joined, stored_sizes
from tilenpu_dialects.syntax.scanner import ScanError, Scanner, Span


def array_entries(array: str) -> list[str]:
    """The numbers of `array<i64: 1, 2>`."""
    return array.partition(":")[2].replace(",", " ").replace(">", " ").split()


class GenericOp(Parts):
    """One of our ops in generic form."""

    @classmethod
    def read(cls, token: str, scanner: Scanner) -> GenericOp | None:
        """The op that the token just consumed starts, if it is the quoted name of one of ours."""
        op_class = names().ops.get(token[1:-1])
        return cls(op_class, scanner) if op_class and scanner.peek("(") else None

    def __init__(self, op_class: type[Op], scanner: Scanner) -> None:
        self.op_class = op_class
        self.start = scanner.position - len(f'"{op_class.OPERATION_NAME}"')
        super().__init__(scanner)
        if op_class.has_implied_body:
            self.regions = []

        definition = op_class.definition
        self.sizes: list[str] = []
        self.attributes: list[tuple[str, Span]] = []
        for entry in self.entries:
            key = scanner[entry].partition("=")[0].strip()
            if key == definition.operand_segments.key:
                self.sizes = array_entries(scanner[entry])
            elif key != definition.result_segments.key:
                self.attributes.append((key, entry))

    def printed_sizes(self) -> list[int]:
        """The number of operands in each field, for text that MLIR printed."""
        segments = self.op_class.definition.operand_segments
        if segments.is_ambiguous:
            return segments.from_slots([int(size) for size in self.sizes])
        return sizes_by_count(segments.fields, len(self.operands))

    def written_sizes(self) -> list[int]:
        """The number of operands in each field, for text that a user wrote."""
        segments = self.op_class.definition.operand_segments
        if not segments.is_ambiguous:
            return sizes_by_count(segments.fields, len(self.operands))
        varying = [field for field in segments.fields if field.arity is not Arity.SINGLE]
        extra, rest = divmod(len(self.operands) - len(segments.fields), len(varying))
        if not self.sizes and not rest and len({field.arity for field in varying}) == 1:
            # MLIR's trait SameVariadicOperandSize.
            return [extra + 1 if field in varying else 1 for field in segments.fields]
        if len(self.sizes) != len(segments.fields) or not all(map(str.isdecimal, self.sizes)):
            raise ScanError(
                self.start,
                f"'{self.op_class.OPERATION_NAME}' op needs '{segments.key}' with a size for each "
                f"of {', '.join(segments.positions)}",
            )
        return [int(size) for size in self.sizes]

    def for_mlir(self) -> list[Piece]:
        definition = self.op_class.definition
        result_sizes = sizes_by_count(definition.results, len(self.outputs))
        attributes: list[Sequence[Piece]] = [
            *([entry] for _, entry in self.attributes),
            *stored_sizes(definition.operand_segments, self.written_sizes()),
            *stored_sizes(definition.result_segments, result_sizes),
        ]
        return self._pieces(attributes)

    def for_users(self, translate: Callable[[str], str]) -> str:
        """`translate` gives the finished text of a region."""
        entries = [self.scanner[entry] for _, entry in self.attributes]
        segments = self.op_class.definition.operand_segments
        if segments.is_ambiguous:
            sizes = ", ".join(map(str, self.printed_sizes()))
            entries.append(f"{segments.key} = array<i32: {sizes}>")
        pieces = self._pieces([[entry] for entry in sorted(entries)])
        return "".join(
            piece if isinstance(piece, str) else translate(self.scanner[piece]) for piece in pieces
        )

    def _pieces(self, attributes: Sequence[Sequence[Piece]]) -> list[Piece]:
        operands, regions = (joined([s] for s in spans) for spans in (self.operands, self.regions))
        return [
            *(f'"{self.op_class.OPERATION_NAME}"(', *operands, ")"),
            *([" (", *regions, ")"] if regions else []),
            *([" {", *joined(attributes), "}"] if attributes else []),
            *(" : ", self.signature),
        ]
