"""The tokens of preprocessed C++ that come from the user's own files."""

from __future__ import annotations

import codecs
import os
import re
from dataclasses import dataclass

_MARKER = re.compile(r'^# (\d+) "((?:[^"\\\n]|\\.)*)"([ \d]*)\n', re.MULTILINE)
_TOKEN = re.compile(
    r"""
      (?P<skipped> ^\#.*$ )
    | (?:u8|[uUL])? R"(?P<fence>[^(\s]*)\( [\s\S]*? \)(?P=fence)"
    | "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*'
    | \.?\d (?:[eEpP][+-]|'\w|[\w.])*
    | \w+
    | <<< | >>> | <<=? | >>=? | :: | -> | \+\+ | -- | && | \|\| | [-+*/%&|^<>=!]= | \S
    """,
    re.VERBOSE | re.MULTILINE,
)
_OPENERS = {")": "(", "]": "[", "}": "{"}


@dataclass(frozen=True)
class Token:
    text: str
    start: int
    end: int
    file: str
    line: int


class Tokens:
    def __init__(self, text: str) -> None:
        self.all: list[Token] = []
        self.files: set[str] = set()
        markers = list(_MARKER.finditer(text))
        of_system = {marker[2] for marker in markers if marker[3].startswith(" 1 3")}
        ends = [marker.start() for marker in markers[1:]] + [len(text)]
        for marker, end in zip(markers, ends, strict=False):
            if marker[2] not in of_system:
                self._add(text, marker, end)
        self.partner = self._pair_brackets()

    def _add(self, text: str, marker: re.Match[str], end: int) -> None:
        file = os.fsdecode(codecs.escape_decode(os.fsencode(marker[2]))[0])
        line, counted = int(marker[1]), marker.end()
        for found in _TOKEN.finditer(text, marker.end(), end):
            line += text.count("\n", counted, found.start())
            counted = found.start()
            if not found["skipped"]:
                self.files.add(os.path.normpath(file))
                self.all.append(Token(found[0], found.start(), found.end(), file, line))

    def _pair_brackets(self) -> dict[int, int]:
        """One that has no partner is left out, for the compiler to report."""
        partner: dict[int, int] = {}
        open_at: list[int] = []
        for index, token in enumerate(self.all):
            if token.text in _OPENERS.values():
                open_at.append(index)
            elif open_at and self[open_at[-1]] == _OPENERS.get(token.text):
                partner[index], partner[open_at[-1]] = open_at[-1], index
                open_at.pop()
        return partner

    def __len__(self) -> int:
        return len(self.all)

    def __getitem__(self, index: int) -> str:
        """The text of a token; empty beyond either end."""
        return self.all[index].text if 0 <= index < len(self.all) else ""

    def after(self, index: int) -> int:
        """The next token that is not inside this one's brackets."""
        return max(index, self.partner.get(index, index)) + 1

    def find(self, wanted: tuple[str, ...], start: int, end: int | None = None) -> int:
        """The first of those outside brackets, or else the end."""
        end = len(self) if end is None else end
        while start < end and self[start] not in wanted:
            start = self.after(start)
        return min(start, end)

    def start_of_name(self, last: int) -> int:
        """Of a name that ends at this token, with any scopes and template arguments."""
        index, depth = last, 0
        while index > 0:
            text = self[index]
            depth += len(text) if set(text) == {">"} else -(text == "<")
            if (
                depth <= 0
                and text.isidentifier()
                and self[index - 1] != "::"
                and text != "template"
            ):
                break
            index = min(index, self.partner.get(index, index)) - 1
        return index
