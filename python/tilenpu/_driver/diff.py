"""What a pass changed, as a unified diff of the printed IR."""

import difflib
import itertools
import re
from collections.abc import Iterator

_VALUE = re.compile(r"%[\w$.-]+")
# As in `%a, %b = `, `%a:2 = `, `for %i = ` and `(%argument: i32)`.
_DEFINITION = re.compile(r"%[\w$.-]+(?=(?::\d+)?(?:, %[\w$.:-]+)* = |: )")


def diff_text(name: str, before: str, after: str) -> str:
    """Empty if nothing changed. Values keep the names that they had before the pass.

    MLIR numbers values as it prints, so one new op would otherwise change every later line.
    """
    old, new = before.strip().splitlines(), after.strip().splitlines()
    renamed = list(_with_old_names(old, new))
    lines = difflib.unified_diff(old, renamed, f"before {name}", f"after {name}", lineterm="")
    body = "\n".join(lines)
    return body and f"// -----// IR Diff Of {name} //----- //\n{body}\n"


def _with_old_names(old: list[str], new: list[str]) -> Iterator[str]:
    counterparts = _counterparts(old, new)
    taken = set(_VALUE.findall("\n".join(old)))
    fresh = (name for n in itertools.count() if (name := f"%new{n}") not in taken)
    names: dict[str, str] = {}
    for number, line in enumerate(new):
        inherited = iter(_DEFINITION.findall(counterparts.get(number, "")))
        for value in _DEFINITION.findall(line):
            names[value] = next(inherited, None) or next(fresh)
        yield _VALUE.sub(lambda value: names.get(value[0], value[0]), line)


def _counterparts(old: list[str], new: list[str]) -> dict[int, str]:
    """The old line for each new one that has one. A rewrite ends in the op that replaces."""
    was, now = ([_VALUE.sub("%", line).strip() for line in lines] for lines in (old, new))
    pairs: dict[int, str] = {}
    for _, start, end, new_start, new_end in difflib.SequenceMatcher(None, was, now).get_opcodes():
        pairs.update(zip(range(new_start, new_end)[::-1], old[start:end][::-1], strict=False))
    return pairs
