"""The names in MLIR text that the syntax layer acts on, and a pattern that finds them."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Any

from tilenpu_dialects.base import Dialect, KeywordEnum, Op
from tilenpu_dialects.syntax import llvm19
from tilenpu_dialects.syntax.scanner import COMMENT, STRING


@dataclass(frozen=True)
class Names:
    """Types and attributes are listed with their `!` or `#`."""

    ops: dict[str, type[Op]]
    read_as: dict[str, str]
    enums: dict[str, type[KeywordEnum]]
    # Classes whose static methods `lengthen` and `shorten` convert the text of their parameters.
    custom: dict[str, Any]
    # Matches candidates for the names above, and the strings and comments that hide them.
    pattern: re.Pattern[str]


@functools.cache
def names() -> Names:
    """To be called inside the context, which has imported all dialects."""
    dialects = Dialect.registry.values()
    classes = {f"!{kind.type_name}": kind for dialect in dialects for kind in dialect.types}
    classes |= {f"#{kind.attr_name}": kind for dialect in dialects for kind in dialect.attributes}
    upstream = "|".join(map(re.escape, llvm19.READ.keys() | llvm19.WRITE.keys()))
    ours = rf"[#!]?(?:{'|'.join(Dialect.registry)})\.[\w.]+"
    return Names(
        ops={op.OPERATION_NAME: op for dialect in dialects for op in dialect.operations},
        read_as={old: new for dialect in dialects for old, new in dialect.read_as.items()},
        enums={f"#{name}": kind for dialect in dialects for name, kind in dialect.enums.items()},
        custom={name: kind for name, kind in classes.items() if hasattr(kind, "lengthen")},
        pattern=re.compile(rf"{STRING}|{COMMENT}|(?<![\w.$%@^-])(?:{ours}|(?:{upstream})\b)"),
    )
