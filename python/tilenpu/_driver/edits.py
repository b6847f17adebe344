"""A user's changes to the standard pipeline: passes before, after or in place of its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tilenpu._driver.passes import Pass, find_pass, registered_passes
from tilenpu._driver.pipeline_text import parse_passes, spell_step, split, suggestion
from tilenpu._driver.plugins import is_built_in
from tilenpu._driver.steps import Group, Inserted, Step, as_group, name_of_step
from tilenpu._support.errors import CompileError

BEFORE, INSTEAD, AFTER = KINDS = "insert_before", "replace_pass", "insert_after"
"""The options that hold edits, in the order that their passes run."""

_UPSTREAM_ANCHORS = ("canonicalize", "cse")


class Edit(NamedTuple):
    kind: str
    anchor: str
    """The name of a pass, with `#2` for its second run."""
    passes: str


def variable_of(kind: str) -> str:
    """The environment variable that gives the option its default."""
    return f"TILENPU_{kind.upper()}"


def read_edits(kind: str, given: Any) -> tuple[tuple[str, str], ...]:
    """Anchors and pipeline text, from a dict, from its items or from "ANCHOR=PASSES;..."."""
    if isinstance(given, str):
        given = list(split(given, ";"))
    if not isinstance(given, Mapping | Sequence):
        raise CompileError(
            f"option '{kind}' must be a dict from pass names to passes, not {given!r}"
        )
    pairs = []
    for item in given.items() if isinstance(given, Mapping) else given:
        match item.split("=", 1) if isinstance(item, str) else item:
            case [str(anchor), passes]:
                pairs.append((_anchor(anchor), spell_passes(passes)))
            case _:
                raise CompileError(
                    f"option '{kind}' takes PASS=NEW, as in tile-simplify=my-pass, not {item!r}"
                )
    return tuple(pairs)


def _anchor(text: str) -> str:
    name, numbered, number = text.strip().partition("#")
    if numbered and not (number.isdecimal() and int(number) > 0):
        raise CompileError(f"the runs of a pass count from 1, as in '{name}#2', but found '{text}'")
    if (found := find_pass(name)) and is_built_in(found):
        name = found.name
    elif name not in _UPSTREAM_ANCHORS:
        known = [each for each, kind in registered_passes().items() if is_built_in(kind)]
        raise CompileError(f"the standard pipeline has no pass '{name}'{suggestion(name, known)}")
    return _label(name, int(number or 1))


def _label(name: str, run: int) -> str:
    return name if run == 1 else f"{name}#{run}"


def spell_passes(passes: Any) -> str:
    """The text for a pass, its class, pipeline text, or a list of these."""
    if isinstance(passes, str):
        return passes
    if isinstance(passes, list | tuple):
        return ",".join(map(spell_passes, passes))
    kind = passes if isinstance(passes, type) else type(passes)
    if not issubclass(kind, Pass):
        raise CompileError(f"expected a pass, or the text of a pipeline, but found {passes!r}")
    if "name" not in vars(kind):
        raise CompileError(f'a pass needs a name: class {kind.__name__}(Pass, name="...")')
    return kind.name if passes is kind else spell_step(passes)


def anchors_in(steps: Iterable[Step]) -> Iterator[tuple[str, Step]]:
    """Each step of a standard pipeline, with the anchor that names it."""
    runs: Counter[str] = Counter()
    for step in steps:
        for single in split(step, ",") if isinstance(step, str) else [step]:
            runs[name := name_of_step(single)] += 1
            yield _label(name, runs[name]), single


class Editor:
    """Applies edits to the parts of a pipeline in turn, each edit where it first can."""

    def __init__(self, edits: Iterable[Edit]) -> None:
        self.pending = list(edits)

    def apply(self, steps: Iterable[Step], *, nested: bool = False) -> list[Step]:
        edited: list[Step] = []
        for anchor, step in anchors_in(steps):
            if nested and isinstance(step, str):  # a frontend's tidying is not a place to name
                edited.append(step)
                continue
            before, instead, after = (self._take(kind, anchor) for kind in KINDS)
            if instead is None and (group := as_group(step)):
                step = Group(group.name, tuple(self.apply(group.steps, nested=True)))
            edited += [*(before or ()), *([step] if instead is None else instead), *(after or ())]
        return edited

    def _take(self, kind: str, anchor: str) -> list[Step] | None:
        taken = [edit for edit in self.pending if edit[:2] == (kind, anchor)]
        if not taken:
            return None
        self.pending = [edit for edit in self.pending if edit not in taken]
        steps = (step for edit in taken for step in parse_passes(edit.passes))
        return list(map(Inserted, steps))
