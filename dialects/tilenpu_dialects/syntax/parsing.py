"""Parsing: the text is translated into what MLIR reads, and positions are translated back."""

from __future__ import annotations

import bisect
import functools
import re
from collections.abc import Iterable

from tilenpu_dialects import load_named_in
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.syntax import elementwise, llvm19
from tilenpu_dialects.syntax.generic import GenericOp
from tilenpu_dialects.syntax.names import names
from tilenpu_dialects.syntax.printing import show
from tilenpu_dialects.syntax.reader import OpReader, Piece
from tilenpu_dialects.syntax.scanner import ALIAS, ScanError, Scanner, Span
from tilenpu_dialects.syntax.screening import require_shallow, require_utf8_strings

# What MLIR calls a buffer that it is given without a name.
_TRANSLATED = "-"
_ALIAS_DEFINITION = re.compile(r"(?m)^\s*([#!][\w$]+)\s*=")


class ParseError(Exception):
    """The text is malformed, or the IR does not verify."""

    def __init__(self, file: str, line: int, column: int, message: str) -> None:
        super().__init__(f"{file}:{line}:{column}: {message}")
        self.file = file
        self.line = line
        self.column = column
        self.message = message


def parse(text: str, filename: str, max_nesting: int | None = None) -> ir.Module:
    """The verified module. Ops without a `loc` are located where they are in `text`."""
    load_named_in(text)
    source = _Lines(text)
    try:
        if max_nesting:
            require_shallow(text, max_nesting)
        require_utf8_strings(text)
        translation = _Translation(text, Span(0, len(text)))
    except ScanError as error:
        raise ParseError(filename, *source.position(error.offset), str(error)) from None
    translated = _Lines(translation.text())

    def origin(location: ir.Location) -> tuple[str, int, int]:
        line, column = location.start_line, location.start_col
        if location.filename != _TRANSLATED:
            return location.filename, line, column
        offset = translation.origin(translated.offset(line, column))
        return filename, *source.position(offset)

    def relocated(location: ir.Location) -> ir.Location:
        if isinstance(location, ir.FileLineColLoc) and location.filename == _TRANSLATED:
            return ir.Location.file(*origin(location))
        return location

    def relocate(op: ir.Operation) -> ir.WalkResult:
        op.location = relocated(op.location)
        for region in op.regions:
            for block in region.blocks:
                for argument in block.arguments:
                    argument.set_location(relocated(argument.location))
        return ir.WalkResult.ADVANCE

    try:
        module = ir.Module.parse(translated.text)
    except ir.MLIRError as error:
        if not error.error_diagnostics:  # as for an op of ours that we took for an attribute's name
            offset = translation.op_like_names[0] if translation.op_like_names else 0
            raise ParseError(filename, *source.position(offset), "malformed op") from None
        first = error.error_diagnostics[0]
        location = _innermost(ir.Location.from_attr(first.location.attr))
        position = origin(location) if location else (filename, 1, 1)
        raise ParseError(*position, show(first.message)) from None
    module.operation.walk(relocate)
    return module


def _innermost(location: ir.Location) -> ir.FileLineColLoc | None:
    if isinstance(location, ir.NameLoc):
        return _innermost(location.child_loc)
    if isinstance(location, ir.CallSiteLoc):
        return _innermost(location.callee) or _innermost(location.caller)
    if isinstance(location, ir.FusedLoc):
        return next(filter(None, map(_innermost, location.locations)), None)
    return location if isinstance(location, ir.FileLineColLoc) else None


class _Lines:
    def __init__(self, text: str) -> None:
        self.text = text
        self.starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect.bisect_right(self.starts, offset)
        return line, offset - self.starts[line - 1] + 1

    def offset(self, line: int, byte_column: int) -> int:
        if not 0 < line <= len(self.starts):
            return 0
        start, count = self.starts[line - 1], max(byte_column - 1, 0)
        return start + len(
            self.text[start : start + count].encode()[:count].decode(errors="ignore")
        )


class _Translation:
    """A span of the source, with our ops in generic form and our attributes as MLIR keeps them."""

    def __init__(self, source: str, span: Span) -> None:
        self.source = source
        self.names = names()
        self.pieces: list[str] = []
        self.length = 0
        # For each piece: where it starts, and the span that it copies (empty for new text).
        self.starts: list[int] = []
        self.origins: list[Span] = []
        # Where the name of an op of ours was left as it is.
        self.op_like_names: list[int] = []
        self.translate(span)

    def text(self) -> str:
        return "".join(self.pieces)

    def origin(self, offset: int) -> int:
        index = bisect.bisect_right(self.starts, offset) - 1
        start, end = self.origins[index]
        return min(start + offset - self.starts[index], end)

    def emit(self, text: str, origin: Span) -> None:
        self.pieces.append(text)
        self.starts.append(self.length)
        self.origins.append(origin)
        self.length += len(text)

    def translate(self, span: Span) -> None:
        copied = position = span.start
        while match := self.names.pattern.search(self.source, position, span.end):
            scanner = Scanner(self.source, match.end())
            pieces = self.replacement(match[0], scanner)
            position = scanner.position
            if pieces is not None:
                self.emit(self.source[copied : match.start()], Span(copied, match.start()))
                self.emit_all(pieces, match.start())
                copied = position
        self.emit(self.source[copied : span.end], Span(copied, span.end))

    def emit_all(self, pieces: Iterable[Piece], start: int) -> None:
        new, anchor = "", Span(start, start)
        for piece in pieces:
            if isinstance(piece, str):
                new += piece
                continue
            self.emit(new, anchor)
            self.translate(piece)
            new = ""
        self.emit(new, anchor)

    def replacement(self, name: str, scanner: Scanner) -> list[Piece] | None:
        """What to put for a name and what it introduces, or None to leave it."""
        known = self.names
        if name in known.enums:
            return [self.enum(name, scanner)]
        if name.replace("<", ".") in known.enums:
            scanner.position -= len(name) - name.index("<")
            return [self.enum(name.replace("<", "."), scanner)]
        if name in known.custom:
            return [self.parameters(name, scanner)]
        if name[0] in "#!" and "<" not in name and name not in llvm19.READ:
            if name not in known.types_and_attributes:
                kind = "attribute" if name[0] == "#" else "type"
                raise ScanError(scanner.position - len(name), f"unknown {kind} '{name}'")
            return None
        if op := GenericOp.read(name, scanner):
            return op.for_mlir()
        if name in llvm19.READ_GENERIC and scanner.peek("("):
            return llvm19.READ_GENERIC[name](scanner)
        if name.startswith('"') and name[1:-1] in known.read_as and scanner.peek("("):
            return [f'"{known.read_as[name[1:-1]]}"']
        if scanner.peek("=") or scanner.peek(","):
            # It is the name of an attribute.
            if name in known.ops:
                self.op_like_names.append(scanner.position - len(name))
            return None
        if name in known.read_as:
            return [known.read_as[name]]
        if name in elementwise.NAMES:
            return elementwise.ElementwiseReader(name, scanner, self.standalone).read()
        if name in llvm19.READ:
            return llvm19.READ[name](scanner)
        if name not in known.ops:
            return None
        if known.ops[name].format is None:
            raise ScanError(scanner.position - len(name), f"'{name}' has only the generic form")
        try:
            return OpReader(known.ops[name], scanner, self.standalone).generic_form()
        except ScanError as error:
            raise ScanError(error.offset, f"custom op '{name}' {error}") from None

    def enum(self, name: str, scanner: Scanner) -> str:
        body = scanner.bracketed("<")
        keyword = scanner[body].strip('<> "').rpartition(" ")[2]
        keywords = [member.value for member in self.names.enums[name]]
        if keyword not in keywords:
            raise ScanError(body.start + 1, f"expected one of {', '.join(keywords)} in {name}")
        return f'{name}<"{keyword}">'

    def parameters(self, name: str, scanner: Scanner) -> str:
        start, text = scanner.position, ""
        if scanner.peek("<"):
            body = scanner.bracketed("<")
            text = self.standalone(Span(body.start + 1, body.end - 1))
        try:
            return f"{name}<{self.names.custom[name].lengthen(text)}>"
        except ValueError as error:
            raise ScanError(start, f"{error} in {name}") from None

    def standalone(self, span: Span, prefix: str = "") -> str:
        """The translation of a type or attribute, with the aliases above it expanded."""
        text = prefix + self.expanded(span)
        try:
            return _Translation(text, Span(0, len(text))).text()
        except ScanError as error:
            raise ScanError(span.start, str(error)) from None

    def expanded(self, span: Span) -> str:
        def expand(alias: re.Match[str]) -> str:
            if alias[0] not in self.aliases:
                return alias[0]
            value = Scanner(self.source, self.aliases[alias[0]]).attribute(typed=True)
            return self.expanded(value) if value.end <= span.start else alias[0]

        return ALIAS.sub(expand, self.source[span.start : span.end])

    @functools.cached_property
    def aliases(self) -> dict[str, int]:
        return {match[1]: match.end() for match in _ALIAS_DEFINITION.finditer(self.source)}
