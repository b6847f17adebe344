"""A tokenizer that finds where the pieces of MLIR text end, and leaves their meaning to MLIR."""

from __future__ import annotations

import re
from typing import NamedTuple

STRING = r'"(?:[^"\\\n]|\\.)*"'
COMMENT = r"//[^\n]*"
ALIAS = re.compile(r"[#!][\w$]+(?![\w$.<])")

_SPACE = re.compile(rf"(?:\s+|{COMMENT})*")
_WORD_END = re.compile(r"(?![\w.$])")
_VALUE = re.compile(r"%[\w.$-]+(?<!-)(?:#\d+)?")
_TYPE_NAME = re.compile(r"[A-Za-z_!][\w.$]*")
_ATOM = re.compile(
    rf"{STRING}|@{STRING}|[-+]?(?:0x[0-9a-fA-F]+|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)|[#!@]?[\w.$]+"
)
_CLOSING = {"<": ">", "(": ")", "[": "]", "{": "}"}
_BRACKETS = {
    opening: re.compile(rf"{STRING}|{COMMENT}|->|[<>]= |[{re.escape(opening + closing)}]")
    for opening, closing in _CLOSING.items()
}
# Most of the text is types with one level of nested parameters, which this takes in one step.
_SHALLOW_ANGLES = re.compile(r'<(?:[^<>"=/-]++|<[^<>"=/-]*+>)*+>')
_SEPARATOR = re.compile(rf"{STRING}|[,<(\[{{]")


class Span(NamedTuple):
    start: int
    end: int


class ScanError(Exception):
    def __init__(self, offset: int, message: str) -> None:
        super().__init__(message)
        self.offset = offset


class Scanner:
    """Each method skips spaces and comments, then consumes what it names or raises ScanError."""

    def __init__(self, text: str, position: int = 0) -> None:
        self.text = text
        self.position = position
        self._skipped_from = self._skipped_to = -1

    def __getitem__(self, span: Span) -> str:
        return self.text[span.start : span.end]

    def next_start(self) -> int:
        if self._skipped_from != self.position:
            space = _SPACE.match(self.text, self.position)
            assert space is not None
            self._skipped_from, self._skipped_to = self.position, space.end()
        return self._skipped_to

    def error(self, message: str) -> ScanError:
        """An error at the next token, or at the end of this line if that is on a later one."""
        start = self.next_start()
        at_end = start == len(self.text) or "\n" in self.text[self.position : start]
        return ScanError(self.position if at_end else start, message)

    def peek(self, literal: str) -> bool:
        start = self.next_start()
        if not self.text.startswith(literal, start):
            return False
        return not literal[-1].isalnum() or bool(_WORD_END.match(self.text, start + len(literal)))

    def accept(self, literal: str) -> bool:
        if found := self.peek(literal):
            self.position = self._skipped_to + len(literal)
        return found

    def expect(self, literal: str) -> None:
        if not self.accept(literal):
            raise self.error(f"expected '{literal}'")

    def _token(self, pattern: re.Pattern[str], description: str) -> Span:
        match = pattern.match(self.text, self.next_start())
        if not match:
            raise self.error(f"expected {description}")
        self.position = match.end()
        return Span(*match.span())

    def value(self) -> Span:
        return self._token(_VALUE, "an SSA value")

    def values(self) -> list[Span]:
        """A list that may be empty. A comma that no value follows is left."""
        found: list[Span] = []
        end = self.position
        while self.peek("%"):
            found.append(self.value())
            end = self.position
            if not self.accept(","):
                break
        self.position = end
        return found

    def bracketed(self, opening: str) -> Span:
        """From a bracket to its match, both included."""
        self.expect(opening)
        start, depth = self.position - 1, 0
        if opening == "<" and (shallow := _SHALLOW_ANGLES.match(self.text, start)):
            self.position = shallow.end()
            return Span(start, self.position)
        for token in _BRACKETS[opening].finditer(self.text, start):
            depth += (token[0] == opening) - (token[0] == _CLOSING[opening])
            if depth == 0:
                self.position = token.end()
                return Span(start, self.position)
        raise ScanError(start, f"this '{opening}' is never closed")

    def items(self, opening: str) -> list[Span]:
        """The comma-separated parts between a bracket and its match."""
        whole = self.bracketed(opening)
        last = whole.end - 1
        parts = []
        self.position = whole.start + 1
        start = self.next_start()
        while token := _SEPARATOR.search(self.text, self.position, last):
            self.position = token.end()
            if token[0] == ",":
                parts.append(Span(start, token.start()))
                start = self.next_start()
            elif token[0] in _CLOSING:
                self.position = token.start()
                self.bracketed(token[0])
        self.position = whole.end
        return [*parts, Span(start, last)] if start < last else parts

    def peek_type(self) -> bool:
        return bool(_TYPE_NAME.match(self.text, self.next_start())) or self.peek("<")

    def type(self) -> Span:
        """A type, or only its `<parameters>`, which a format may write without the name."""
        if self.peek("<"):
            return self.bracketed("<")
        start = self.next_start()
        if self.text.startswith("(", start):
            self.function_type()
        else:
            self._token(_TYPE_NAME, "a type")
            self._parameters()
        return Span(start, self.position)

    def types(self) -> list[Span]:
        """One type or more."""
        found = [self.type()]
        while self.accept(","):
            found.append(self.type())
        return found

    def function_type(self) -> tuple[list[Span], list[Span]]:
        inputs = self.items("(")
        self.expect("->")
        return inputs, self.items("(") if self.peek("(") else [self.type()]

    def attribute(self, typed: bool) -> Span:
        start = self.next_start()
        if (opening := self.text[start : start + 1]) in _CLOSING:
            return self.bracketed(opening)
        self._token(_ATOM, "an attribute")
        self._parameters()
        if typed and self.text[start] not in '"#@' and self.accept(":"):
            self.type()
        return Span(start, self.position)

    def _parameters(self) -> None:
        if self.text.startswith("<", self.position):
            self.bracketed("<")
