"""The things that a pipeline is made of, and their names."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TypeAlias

from tilenpu._driver.passes import Pass, Pipeline
from tilenpu._driver.vendor import VendorPass


@dataclass(frozen=True)
class Group:
    """Steps that go by one name."""

    name: str
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Inserted:
    """A step that the user put into the standard pipeline, and whose output is verified."""

    step: Step


Step: TypeAlias = Pass | str | VendorPass | Group | Inserted
"""A `str` is pipeline text for MLIR, such as "func.func(cse)"."""

_NESTING = re.compile(r"([\w.]+)\(")


def name_of_step(step: Step) -> str:
    if isinstance(step, Inserted):
        return name_of_step(step.step)
    if isinstance(step, str):
        return re.split(r"[{)]", step)[0].rpartition("(")[2]
    return step.name


def nesting_of(step: Step) -> list[str]:
    """The names of the ops, from the outside in, that a step runs on below the module."""
    return _NESTING.findall(step.partition("{")[0]) if isinstance(step, str) else []


def as_group(step: Step) -> Group | None:
    if isinstance(step, Pipeline):
        return Group(step.name, tuple(step.steps()))
    return step if isinstance(step, Group) else None
