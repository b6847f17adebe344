"""Refuses text that MLIR would accept, and then crash the process on."""

import re
from itertools import accumulate

from tilenpu_dialects.syntax.scanner import ALIAS, COMMENT, STRING, ScanError

_NO_BRACKETS = re.compile(rf"{STRING}|{COMMENT}|->|[<>]=")
_TOKEN = re.compile(rf"{_NO_BRACKETS.pattern}|[][<>(){{}}]")
_STEPS = dict.fromkeys("<([{", 1) | dict.fromkeys(">)]}", -1)
_ALL_BUT_BRACKETS = bytes(code for code in range(256) if chr(code) not in _STEPS)
_AS_SIGNED_BYTES = bytes.maketrans(b"<([{>)]}", b"\x01" * 4 + b"\xff" * 4)
_ALIAS_OF_ALIASES = re.compile(r"(?m)^([#!][\w$]+) *=([^#!\n]*+[#!].*)")
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2})|\\.")
_HIGH_ESCAPE = re.compile(r"\\[89a-fA-F][0-9a-fA-F]")


def require_shallow(text: str, limit: int) -> None:
    """MLIR's parser and printer recurse, and have no limit but the end of the stack."""
    steps = _NO_BRACKETS.sub("", text).encode().translate(_AS_SIGNED_BYTES, _ALL_BUT_BRACKETS)
    if max(accumulate(memoryview(steps).cast("b")), default=0) > limit:
        depth = 0
        for token in _TOKEN.finditer(text):
            depth += _STEPS.get(token[0], 0)
            if depth > limit:
                raise ScanError(token.start(), f"brackets nest deeper than the limit of {limit}")
    depths: dict[str, int] = {}
    for alias in _ALIAS_OF_ALIASES.finditer(text):
        depth = 1 + max((depths.get(name, 0) for name in ALIAS.findall(alias[2])), default=0)
        depths[alias[1]] = depth
        if depth > limit:
            raise ScanError(alias.start(), f"aliases nest deeper than the limit of {limit}")


def require_utf8_strings(text: str) -> None:
    """Escapes can spell any bytes, but the bindings give every string to Python as text."""
    if not _HIGH_ESCAPE.search(text):
        return
    for token in _NO_BRACKETS.finditer(text):
        if token[0].startswith('"'):
            try:
                _ESCAPE.sub(_unescape, token[0].encode()).decode()
            except UnicodeDecodeError:
                raise ScanError(token.start(), "the escapes in this string are not UTF-8") from None


def _unescape(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 16)]) if escape[1] else escape[0]
