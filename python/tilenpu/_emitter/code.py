"""The text of one function: its lines, blocks and names."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from tilenpu._emitter.numbers import Binding, Index, Number, factor, high, less, low, spell
from tilenpu._support.diagnostics import printable

_INDENT = "    "
_MOST_UNROLLED = 2
_OUR_NAME = re.compile("tilenpu", re.IGNORECASE)
# All that Ascend C declares has a capital, and so have our helpers. Variables have none.
_RESERVED = re.compile(
    r"""\w*_t|alignas|alignof|and|and_eq|asm|assert|auto|bitand|bitor|block_idx|block_num|bool|break
    |case|catch|char|class|co_\w+|compl|complex|concept|const\w*|continue|decltype|default|delete|do
    |double|\w+_cast|else|enum|errno|explicit|export|extern|false|float|for|friend|g_\w+|goto|half
    |i386|if|inline|int|linux|long|mutable|namespace|new|noexcept|not|not_eq|nullptr|operator|or
    |or_eq|private|protected|public|register|requires|restrict|return|short|signed|sizeof|sqrt
    |static|\w+_assert|std(in|out|err)|struct|switch|template|this|thread_local|throw|true|try
    |typedef|typeid|typename|typeof|union|unix|unsigned|using|virtual|void|volatile|while|xor|xor_eq
    """,
    re.VERBOSE,
)


def identifier(hint: str) -> str:
    """Something like the user's name that is safe in C++, or nothing."""
    words = re.findall(r"[a-z0-9]+", _OUR_NAME.sub("npu", hint).lower())
    name = "_".join(words)[:40].rstrip("_")
    if not name[:1].isalpha():
        return ""
    return f"{name}_" if _RESERVED.fullmatch(name) else name


def comment(text: str) -> str:
    """A backslash at its end, or the trigraph for one, would swallow the next line."""
    return "// " + re.sub(r"(\\|\?\?/|\s)+$", "", printable(text.expandtabs(1)))


def quoted(text: str) -> str:
    """A string literal. Question marks could make trigraphs."""
    plain = re.compile(r"[ !#-.0->@-\[\]-~]")
    letters = (chr(byte) for byte in text.encode(errors="replace"))
    escaped = "".join(c if plain.match(c) else f"\\{ord(c):03o}" for c in letters)
    escaped = _OUR_NAME.sub(lambda name: f"\\{ord(name[0][0]):03o}{name[0][1:]}", escaped)
    return '"' + escaped.replace("\\012", "\\n") + '"'


class Code:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declared: ChainMap[Hashable, str] = ChainMap()
        """The variables in scope that stand for something, such as a buffer."""
        self._names: ChainMap[str, None] = ChainMap()
        self._note = self._noted = ""

    def note(self, text: str) -> None:
        """A comment for the next line, if there is one, and unless that was the last comment."""
        self._note = text

    def add(self, line: str) -> None:
        if self._note not in ("", self._noted) and not line.startswith("}"):
            self._noted = self._note
            self.add(comment(self._note))
        self.lines.append(_INDENT * len(self._names.maps) + line)

    def call(self, function: str, *arguments: Index | str) -> None:
        listed = (each if isinstance(each, str) else spell(each) for each in arguments)
        self.add(f"{function}({', '.join(listed)});")

    def name(self, hint: str) -> str:
        """One that nothing in scope has."""
        stem = name = identifier(hint) or "tmp"
        count = 1
        while name in self._names:
            count += 1
            name = f"{stem.rstrip('_')}_{count}"
        self._names[name] = None
        return name

    def variable(self, type: str, hint: str, value: str | None = None) -> str:
        name = self.name(hint)
        self.add(f"{type} {name};" if value is None else f"{type} {name} = {value};")
        return name

    def keep(self, hint: str, number: Index) -> Index:
        """The number, in a variable if it takes any work."""
        if isinstance(number, int) or number.is_name:
            return number
        name = self.variable("int64_t", hint, number.text)
        return replace(number, text=name, is_wide=True, binding=Binding.ATOM)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        if head == "else":
            self.lines[-1] += " else {"
        else:
            self.add(f"{head} {{".lstrip())
        self.declared, self._names = self.declared.new_child(), self._names.new_child()
        yield
        self.declared, self._names = self.declared.parents, self._names.parents
        self.add("}")

    # The body of a Python loop over one of these emits the body of the statement.

    def when(self, condition: Index) -> Iterator[None]:
        if isinstance(condition, int):
            yield from [None] * bool(condition)
            return
        with self.block(f"if ({condition})"):
            yield

    def either(self, condition: Index) -> Iterator[bool]:
        if isinstance(condition, int):
            yield bool(condition)
            return
        with self.block(f"if ({condition})"):
            yield True
        with self.block("else"):
            yield False

    def loop(self, hint: str, end: Index, step: int = 1, start: Index = 0) -> Iterator[Index]:
        if isinstance(start, int) and isinstance(end, int) and end <= start + _MOST_UNROLLED * step:
            yield from range(start, end, step)
            return
        if less(start, end) == 0:
            return
        end, name = self.keep("end", end), self.name(hint)
        advance = f"++{name}" if step == 1 else f"{name} += {step}"
        with self.block(f"for (int64_t {name} = {start}; {name} < {end}; {advance})"):
            multiple = step if factor(start) % step == 0 else 1
            yield Number(name, low(start), high(end) - 1, multiple)
        self.release(name)

    def release(self, name: str) -> None:
        """Of a loop's index, which ends with the loop."""
        del self._names[name]

    def nest(self, sizes: tuple[Index, ...]) -> Iterator[list[Index]]:
        if not sizes:
            yield []
            return
        for index in self.loop("i", sizes[0]):
            for rest in self.nest(sizes[1:]):
                yield [index, *rest]

    def runs(self, total: Index, most: int) -> Iterator[tuple[Index, Index]]:
        """The start and the length of each part, when an instruction takes at most so many."""
        if high(total) <= most:
            yield 0, total
        elif isinstance(total, int):
            whole = total - total % most
            yield from ((first, most) for first in self.loop("first", whole, most))
            yield from [(whole, total - whole)] * (total > whole)
        else:
            for first in self.loop("first", total, most):
                yield first, Number(f"minOf({total - first}, {most})", 1, most)
