"""Which of a file's declarations a piece of it uses. It goes by names, so it may find too many."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tilenpu._ascendc.tokens import Tokens

_AFTER_A_NAME = ("(", "[", "{", "=", ":", ";")
_ATTRIBUTES = ("__attribute__", "__mix__", "alignas", "decltype")


class Declarations:
    """Those outside classes and functions. A member belongs to its class, wherever it is."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._by_name: dict[str, list[range]] = defaultdict(list)
        name = ""
        for declaration in _outermost(tokens):
            # What has no name is the rest of the last, such as a body after `: member{}`.
            name = _name_of(tokens, declaration) or name
            self._by_name[name].append(declaration)

    def reached_from(self, start: range) -> Iterator[int]:
        """Its tokens, those of the declarations that it names, and so on."""
        left, seen = [start], set()
        while left:
            for index in left.pop():
                yield index
                if (word := self._tokens[index]) not in seen:
                    seen.add(word)
                    left += self._by_name.get(word, ())


def _outermost(tokens: Tokens) -> Iterator[range]:
    start = 0
    while start < len(tokens):
        stop = tokens.find(("{", "}", ";"), start)
        is_scope = tokens[stop] == "{" and (
            tokens.find(("namespace",), start, stop) < stop or tokens[stop - 2] == "extern"
        )
        end = stop + 1 if is_scope else tokens.after(stop)
        if not is_scope:
            yield range(start, end)
        start = end


def _name_of(tokens: Tokens, declaration: range) -> str | None:
    names: list[int] = []
    index, depth = declaration.start, 0
    while index < declaration.stop:
        text = tokens[index]
        if text in _ATTRIBUTES:
            index += 1
        elif text == "[" and tokens[index + 1] == "[":
            pass
        elif depth <= 0 and text in _AFTER_A_NAME:
            break
        elif depth <= 0 and text.isidentifier() and text != "final":
            names.append(index)
        depth += (text == "<") - (len(text) if set(text) == {">"} else 0)
        index = tokens.after(index)
    if not names or tokens[declaration.start] == ",":
        return None
    is_member = len(names) > 1 and tokens[names[-1] - 1] == "::"
    return tokens[names[-2 if is_member else -1]]
