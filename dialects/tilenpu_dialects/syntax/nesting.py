"""Measures how deeply text nests, before a parser that recurses is given it."""

import re
from itertools import accumulate

from tilenpu_dialects.syntax.scanner import COMMENT, STRING

_NO_BRACKETS = re.compile(rf"{STRING}|{COMMENT}|->|[<>]=")
_TOKEN = re.compile(rf"{_NO_BRACKETS.pattern}|[][<>(){{}}]")
_STEPS = dict.fromkeys("<([{", 1) | dict.fromkeys(">)]}", -1)
_ALL_BUT_BRACKETS = bytes(code for code in range(256) if chr(code) not in _STEPS)
_AS_SIGNED_BYTES = bytes.maketrans(b"<([{>)]}", b"\x01" * 4 + b"\xff" * 4)


def first_too_deep(text: str, limit: int) -> int | None:
    """The offset of the first bracket that is inside `limit` others, if any is."""
    steps = _NO_BRACKETS.sub("", text).encode().translate(_AS_SIGNED_BYTES, _ALL_BUT_BRACKETS)
    if max(accumulate(memoryview(steps).cast("b")), default=0) <= limit:
        return None
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += _STEPS.get(token[0], 0)
        if depth > limit:
            return token.start()
    return None
