"""Writes solved flags and barriers into a function."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

from tilenpu._analysis.dependences import Body
from tilenpu._analysis.steps import Steps
from tilenpu._ir import before
from tilenpu._passes.sync.flag_ids import Ids
from tilenpu._passes.sync.solver import Barrier, Flag, Solution
from tilenpu_dialects.mlir import ir


class Builder(Protocol):
    """Builds the ops of one kind of flag."""

    def alternate(self, loop: ir.OpView, even: int, odd: int) -> int | ir.Value:
        """The id to use in this iteration of the loop."""

    def set(self, flag: Flag, id: int | ir.Value) -> None: ...

    def wait(self, flag: Flag, id: int | ir.Value) -> None: ...

    def set_and_wait(self, flag: Flag) -> None:
        """For a flag that has no id of its own."""

    def barrier(self, barrier: Barrier) -> None: ...


def emit(steps: Steps, solutions: Mapping[Body, Solution], ids: Ids, builder: Builder) -> None:
    # Outer flags go in first, so that those which prime and drain a loop end up next to it.
    for body in reversed(list(steps.root.inside_out())):
        ops = [steps.ops[step] for step in body.steps]
        for flag in solutions[body].all_flags():
            if (body, flag) in ids:
                _emit_held(flag, ids[body, flag], ops, steps.owners[body], builder)
            else:
                with before(ops[flag.consumer]):
                    builder.set_and_wait(flag)
        for position, barriers in solutions[body].barriers.items():
            with before(ops[position]):
                for barrier in barriers:
                    builder.barrier(barrier)


def _emit_held(
    flag: Flag, ids: tuple[int, ...], ops: list[ir.OpView], loop: ir.OpView, builder: Builder
) -> None:
    for primed in ids[: flag.distance]:
        with before(loop):
            builder.set(flag, primed)
        with after(loop):
            builder.wait(flag, primed)
    # The wait of a carried flag comes first, so an id that is computed there reaches the set.
    with before(ops[flag.consumer]):
        id = builder.alternate(loop, *ids) if len(ids) > 1 else ids[0]
        builder.wait(flag, id)
    with after(ops[flag.producer]):
        builder.set(flag, id)


@contextmanager
def after(op: ir.OpView) -> Iterator[None]:
    with ir.InsertionPoint.after(op), op.location:
        yield
