"""Reads `linalg.elementwise`, and LLVM 19's `elemwise_unary` and `elemwise_binary` as that op.

MLIR's parser builds the op's body, and crashes if the types do not suit the function. So they are
checked here first.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from tilenpu_dialects.base import types
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.syntax.parts import Parts
from tilenpu_dialects.syntax.reader import Piece, joined
from tilenpu_dialects.syntax.scanner import ScanError, Scanner, Span

_UPSTREAM = "linalg.elementwise"
_DEFAULT_FUNCTIONS = {"linalg.elemwise_unary": "exp", "linalg.elemwise_binary": "add"}
CUSTOM_NAMES = (_UPSTREAM, *_DEFAULT_FUNCTIONS)
NAMES = frozenset({*CUSTOM_NAMES, *(f'"{name}"' for name in _DEFAULT_FUNCTIONS)})

_FUNCTION = re.compile(r"fun\s*=\s*#linalg\.\w+_fn<\s*(\w+)")
_KIND = re.compile(r"<\s*(\w+)")
_ORDERS = {f"{extreme}_{sign}" for extreme in ("max", "min") for sign in ("signed", "unsigned")}
_BINARY = {"add", "sub", "mul", "div", "div_unsigned", "powf", *_ORDERS}


class ElementwiseReader:
    """Starts past the op's name. `standalone` gives text that needs nothing from its file."""

    def __init__(self, name: str, scanner: Scanner, standalone: Callable[[Span], str]) -> None:
        self.name = name
        self.scanner = scanner
        self.standalone = standalone
        self.start = scanner.position - len(name)

    def read(self) -> list[Piece] | None:
        """What to put for all that it consumes, or None if that stays."""
        scanner = self.scanner
        if self.name.startswith('"'):
            return self._generic() if scanner.peek("(") else None
        if self.name == _UPSTREAM:
            self._check_upstream()
            return None
        entries = scanner.items("{") if scanner.peek("{") else []
        return [self._head(entries, self._operand_types())]

    def _generic(self) -> list[Piece]:
        op = Parts(self.scanner)
        pieces: list[Piece] = [self._head(op.entries, op.inputs)]
        for keyword, part in (("ins", slice(-1)), ("outs", slice(-1, None))):
            values, listed = (joined([s] for s in all[part]) for all in (op.operands, op.inputs))
            pieces += [f" {keyword}(", *values, " : ", *listed, ")"]
        return [*pieces, " -> ", *joined([type] for type in op.outputs)] if op.outputs else pieces

    def _check_upstream(self) -> None:
        scanner, after_name = self.scanner, self.scanner.position
        scanner.expect("kind")
        scanner.expect("=")
        kind = _KIND.search(self.standalone(scanner.attribute(typed=False)))
        if scanner.accept("indexing_maps"):
            scanner.expect("=")
            scanner.attribute(typed=False)
        if scanner.peek("{"):
            scanner.bracketed("{")
        if kind:
            self._require_suitable(kind[1], list(map(self._type, self._operand_types())))
        scanner.position = after_name

    def _operand_types(self) -> list[Span]:
        """Those of `ins` and `outs`, which it does not consume."""
        ahead, found = Scanner(self.scanner.text, self.scanner.position), []
        for keyword in ("ins", "outs"):
            ahead.expect(keyword)
            ahead.expect("(")
            ahead.values()
            ahead.expect(":")
            found += ahead.types()
            ahead.expect(")")
        return found

    def _head(self, entries: Sequence[Span], spans: Sequence[Span]) -> str:
        """Upstream takes a scalar input only with an indexing map that says so."""
        matches = (_FUNCTION.match(self.standalone(entry)) for entry in entries)
        function = next(filter(None, matches), None)
        kind = function[1] if function else _DEFAULT_FUNCTIONS[self.name.strip('"')]
        operands = list(map(self._type, spans))
        self._require_suitable(kind, operands)
        head = f"{_UPSTREAM} kind=#linalg.elementwise_kind<{kind}>"
        ranks = [type.rank if types.SHAPED.accepts(type) else 0 for type in operands]
        if len(set(ranks)) < 2:
            return head
        loops = ", ".join(f"d{axis}" for axis in range(ranks[-1]))
        maps = (f"affine_map<({loops}) -> ({loops if rank else ''})>" for rank in ranks)
        return f"{head} indexing_maps = [{', '.join(maps)}]"

    def _type(self, span: Span) -> ir.Type:
        try:
            return ir.Type.parse(self.standalone(span))
        except ir.MLIRError:
            raise ScanError(span.start, "expected a type") from None

    def _require_suitable(self, kind: str, operands: Sequence[ir.Type]) -> None:
        for type in operands:
            if isinstance(type, ir.VectorType):
                raise ScanError(self.start, f"expected tensors, memrefs or scalars, not {type}")
        inputs = [types.element_of(type) for type in operands[:-1]]
        if not _suits(kind, inputs):
            listed = " and ".join(map(str, inputs)) or "nothing"
            name = self.name.strip('"')
            raise ScanError(self.start, f"'{name}' op cannot compute '{kind}' of {listed}")


def _suits(kind: str, inputs: Sequence[ir.Type]) -> bool:
    if kind == "select":
        return len(inputs) == 3 and types.I1.accepts(inputs[0])
    if kind not in _BINARY:
        return len(inputs) == 1 and types.FLOAT.accepts(inputs[0])
    if len(inputs) != 2 or inputs[0] != inputs[1]:
        return False
    if types.FLOAT.accepts(inputs[0]):
        return kind != "div_unsigned"
    if isinstance(inputs[0], ir.ComplexType):
        return kind in ("add", "sub", "mul", "div")
    if types.I1.accepts(inputs[0]):
        return kind in ("add", "mul", *_ORDERS)
    return types.INTEGER.accepts(inputs[0]) and kind != "powf"
