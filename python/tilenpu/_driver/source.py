"""MLIR text with its file name: where every input enters."""

from __future__ import annotations

import hashlib
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tilenpu._driver import bytecode, plugins
from tilenpu._support import limits
from tilenpu._support.diagnostics import SourceLine, remember_source
from tilenpu._support.errors import CompileError

if TYPE_CHECKING:
    from tilenpu_dialects.mlir import ir

SPLIT_MARKER = "// -----"
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # The latter stand for bytes that are not UTF-8.

# The modules that were printed last, by their text. A launch usually follows, and parses it.
_printed: dict[str, ir.Module] = {}
_MOST_PRINTED = 64


@dataclass(frozen=True)
class Source:
    text: str
    file: str

    @classmethod
    def decode(cls, data: bytes, file: str) -> Source:
        name = os.fsencode(file).decode(errors="replace")  # MLIR takes only valid names
        if data.startswith(bytecode.MAGIC):
            return cls(bytecode.text_of_bytecode(data, name), name)
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape").read()
        if stray := _NOT_TEXT.search(text):
            line = text.count("\n", 0, stray.start()) + 1
            raise CompileError(
                f"{name} is not MLIR text in UTF-8: line {line} has the byte"
                f" 0x{ord(stray[0]) % 256:02x}, so it is binary, UTF-16 or in another encoding"
            )
        return cls(text, name)

    @classmethod
    def from_text(cls, text: str) -> Source:
        """Text that is in no file. Its name is its own, so that messages quote the right text."""
        data = text.encode(errors="surrogatepass")
        return cls.decode(data, f"<mlir-{hashlib.sha256(data).hexdigest()[:8]}>")

    @classmethod
    def from_module(cls, module: ir.Operation) -> Source:
        """The text of a valid module, with locations. Empties it, to spare `parse` its work."""
        from tilenpu_dialects import syntax
        from tilenpu_dialects.mlir import ir

        source = cls.from_text(syntax.print_op(module, locations=True))
        kept = _printed[source.text] = ir.Module.create(module.location)
        for name, attribute in module.attributes.items():
            kept.operation.attributes[name] = attribute
        for op in list(module.regions[0].blocks[0]):
            kept.body.append(op)
        if len(_printed) > _MOST_PRINTED:
            del _printed[next(iter(_printed))]
        return source

    def remember(self) -> None:
        """Makes messages about `file` quote this text."""
        remember_source(self.file, self.text)

    def split(self) -> Iterator[Source]:
        """The parts between marker lines, each padded so that it keeps its line numbers."""
        lines_before = 0
        for part in re.split(rf"(?m)^[ \t]*{SPLIT_MARKER}(?=[ \t]*(?://|$))", self.text):
            yield Source("\n" * lines_before + part, self.file)
            lines_before += part.count("\n")

    def parse(self) -> ir.Module:
        """The verified module. The caller has entered the MLIR context."""
        from tilenpu_dialects import syntax

        self.remember()
        if self.text in _printed:
            return _printed.pop(self.text)
        try:
            with plugins.errors_of_dialects():
                return syntax.parse(self.text, self.file, limits.NESTING)
        except syntax.ParseError as error:
            if plugins.load_installed():
                return self.parse()  # one of them may have the dialect
            position = SourceLine.read(error.file, error.line, error.column)
            raise CompileError(error.message, (position,)) from None
