"""The names in MLIR text that the syntax layer acts on, and a pattern that finds them."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Any

from tilenpu_dialects.base import Dialect, KeywordEnum, Op
from tilenpu_dialects.syntax import elementwise, llvm19
from tilenpu_dialects.syntax.scanner import COMMENT, STRING


@dataclass(frozen=True)
class Names:
    """Types and attributes are listed with their `!` or `#`."""

    ops: dict[str, type[Op]]
    read_as: dict[str, str]
    enums: dict[str, type[KeywordEnum]]
    # Classes whose static methods `lengthen` and `shorten` convert the text of their parameters.
    custom: dict[str, Any]
    types_and_attributes: frozenset[str]
    # Matches candidates for the names above, and the strings and comments that hide them.
    pattern: re.Pattern[str]


def names() -> Names:
    """Those of the dialects that are loaded."""
    return _names(tuple([name for name, each in Dialect.registry.items() if each.is_loaded]))


@functools.cache
def _names(loaded: tuple[str, ...]) -> Names:
    dialects = [Dialect.registry[name] for name in loaded]
    classes = {f"!{kind.type_name}": kind for dialect in dialects for kind in dialect.types}
    classes |= {f"#{kind.attr_name}": kind for dialect in dialects for kind in dialect.attributes}
    return Names(
        ops={op.OPERATION_NAME: op for dialect in dialects for op in dialect.operations},
        read_as={old: new for dialect in dialects for old, new in dialect.read_as.items()},
        enums={f"#{name}": kind for dialect in dialects for name, kind in dialect.enums.items()},
        custom={name: kind for name, kind in classes.items() if hasattr(kind, "lengthen")},
        types_and_attributes=frozenset(classes),
        pattern=_pattern(loaded),
    )


def _pattern(dialects: tuple[str, ...]) -> re.Pattern[str]:
    """Each branch starts with a fixed character, which lets the search skip all others."""

    def at_word_start(text: str) -> str:
        return rf"{re.escape(text[0])}(?<![\w.$%@^-].){re.escape(text[1:])}"

    ours = [rf"{sigil}(?:{'|'.join(dialects)})[.<][\w.]+" for sigil in "#!"]
    ours += [rf"{at_word_start(dialect)}\.[\w.]+" for dialect in dialects]
    upstream = [rf"{at_word_start(name)}\b" for name in (*llvm19.READ, *elementwise.CUSTOM_NAMES)]
    return re.compile("|".join([STRING, COMMENT, *ours, *upstream]))
