"""The points in a pipeline at which the program can be finished, and the options that do so.

To run the IR after a pass, the rest of the pipeline takes its simplest form. A pass that is its
own simplest form gives the same program as the one before it, so only the others are stages.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tilenpu._compile.options import Options
from tilenpu._driver import Pass, Step
from tilenpu._driver.edits import AFTER, BEFORE, INSTEAD, Edit, anchors_in
from tilenpu._driver.pipeline_text import parse_passes, spell_step
from tilenpu._driver.steps import as_group, name_of_step


@dataclass(frozen=True)
class Stage:
    name: str
    """That of its pass."""
    place: str
    """Where the pass is, if its name does not say."""
    real: tuple[Edit, ...]
    """What makes the pass run as the user asked."""
    simplest: tuple[Edit, ...]
    """What makes it run in its simplest form, or not at all."""

    def __str__(self) -> str:
        return f"{self.name} ({self.place})" if self.place else self.name


def stages_of(steps: Iterable[Step], edits: Sequence[Edit]) -> Iterator[Stage]:
    """Those of a standard pipeline with these edits, in order. Needs the MLIR context."""
    for anchor, step in anchors_in(steps):
        yield from _inserted(BEFORE, anchor, edits)
        name, _, run = anchor.partition("#")
        simplest = _simplest(anchor, step)
        if replacements := tuple(edit for edit in edits if edit[:2] == (INSTEAD, anchor)):
            yield from _replacing(anchor, replacements, simplest)
        elif group := as_group(step):
            yield from stages_of((each for each in group.steps if not isinstance(each, str)), edits)
        elif simplest:
            yield Stage(name, run and f"run {run}", (), simplest)
        yield from _inserted(AFTER, anchor, edits)


def _simplest(anchor: str, step: Step) -> tuple[Edit, ...]:
    """MLIR's own passes only tidy up, so they can all be left out."""
    least = step.simplest() if isinstance(step, Pass) else None
    if least == step:
        return ()
    return (Edit(INSTEAD, anchor, "" if least is None else spell_step(least)),)


def _inserted(kind: str, anchor: str, edits: Sequence[Edit]) -> Iterator[Stage]:
    place = f"{'before' if kind == BEFORE else 'after'} {anchor}"
    for edit in edits:
        for step in parse_passes(edit.passes) if edit[:2] == (kind, anchor) else ():
            yield Stage(name_of_step(step), place, (Edit(kind, anchor, spell_step(step)),), ())


def _replacing(anchor: str, edits: tuple[Edit, ...], simplest: tuple[Edit, ...]) -> Iterator[Stage]:
    """Only together do the new passes stand for the old one, so they are one stage."""
    names = [name_of_step(step) for edit in edits for step in parse_passes(edit.passes)]
    yield Stage(",".join(names) or "nothing", f"in place of {anchor}", edits, simplest)


def options_after(count: int, stages: Sequence[Stage], options: Options) -> Options:
    """The first `count` stages run as asked, and the others in their simplest form."""
    edits = [edit for stage in stages[:count] for edit in stage.real]
    return options.with_edits(edits + [edit for stage in stages[count:] for edit in stage.simplest])
