"""The faults of launches that go on after them, and the file that says which to pass over."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, get_args

from tilenpu._support.diagnostics import SourceLine
from tilenpu._support.environment import setting
from tilenpu._support.errors import DeviceError, Error, FaultKind

of_process: list[DeviceError] = []
"""What launches outside any `device` block have collected."""


def identity(fault: DeviceError) -> tuple[object, ...]:
    """Faults are the same if they are of one kind at one place, and a race with the same other."""
    other = fault.notes[0].trace if fault.kind == "race" and fault.notes else ()
    return fault.kind, frozenset((fault.trace, other))


def add_distinct(known: list[DeviceError], faults: Iterable[DeviceError]) -> list[DeviceError]:
    """Returns those that were new."""
    seen, count = set(map(identity, known)), len(known)
    for fault in faults:
        if identity(fault) not in seen:
            seen.add(identity(fault))
            known.append(fault)
    return known[count:]


class Suppression(NamedTuple):
    kind: str
    place: str
    """A pattern for a kernel's name, for the end of a file's path, or for that and `:LINE`."""

    def covers(self, fault: DeviceError) -> bool:
        other = fault.notes[0].trace if fault.kind == "race" and fault.notes else ()
        names = [fault.kernel or ""]
        for position in (*fault.trace, *other):
            names += position.file, f"{position.file}:{position.line}"
        return self.kind in ("*", fault.kind) and any(
            fnmatchcase(name, pattern)
            for name in names
            for pattern in (self.place, f"*/{self.place}")
        )


def current_suppressions() -> tuple[Suppression, ...]:
    if not (file := setting(b"TILENPU_SUPPRESSIONS")):
        return ()
    try:
        return _parse(file, Path(file).read_text("utf-8-sig", "replace"))
    except OSError as error:
        raise Error(f"cannot read the suppressions in {file}: {error.strerror}") from None


@functools.lru_cache(maxsize=1)
def _parse(file: str, text: str) -> tuple[Suppression, ...]:
    found = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (words := line.partition("#")[0].strip().split(maxsplit=1)):
            continue
        if len(words) < 2 or words[0] not in ("*", *get_args(FaultKind)):
            message = (
                "a suppression is a kind of fault or *, and then a kernel, a file or FILE:LINE"
            )
            raise Error(message, (SourceLine(file, number, 1, line),))
        found.append(Suppression(*words))
    return tuple(found)
