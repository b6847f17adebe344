"""Writes solved flags and barriers into a function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from tilenpu._analysis.control_flow import terminator
from tilenpu._analysis.dependences import Body, Lane, Step
from tilenpu._analysis.steps import Steps
from tilenpu._ir import after, before, blocks_of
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


def emit(
    steps: Steps,
    solutions: Mapping[Body, Solution],
    ids: Ids,
    builder: Builder,
    primed_around: Mapping[tuple[Body, Flag], Body] | None = None,
) -> None:
    """`primed_around` names the loop before which a flag is first set, if that is not its own."""
    # Outer flags go in first, so that those which prime and drain a loop end up next to it.
    for body in reversed(list(steps.root.inside_out())):
        ops = [steps.ops[step] for step in body.steps]
        for flag in solutions[body].all_flags():
            if (body, flag) in ids:
                outer = (primed_around or {}).get((body, flag), body)
                _prime(flag, ids[body, flag], steps.owners[outer], builder)
                _emit_held(flag, ids[body, flag], ops, steps.owners[body], builder)
            else:
                with before(ops[flag.consumer]):
                    builder.set_and_wait(flag)
        for position, barriers in solutions[body].barriers.items():
            with before(ops[position]):
                for barrier in barriers:
                    builder.barrier(barrier)
        for position, pairs in solutions[body].in_branch.items():
            for source, target in pairs:
                _emit_in_branch(body.steps[position], steps, source, target, builder)


def _emit_in_branch(step: Step, steps: Steps, source: Lane, target: Lane, builder: Builder) -> None:
    for arm, block in zip(step.bodies, blocks_of(steps.ops[step]), strict=True):
        if any(access.lane == source for access in arm.accesses()):
            with before(terminator(block)):
                if source == target:
                    builder.barrier(Barrier(source))
                else:
                    builder.set_and_wait(Flag(source, target, 0, 0))


def _prime(flag: Flag, ids: tuple[int, ...], loop: ir.OpView, builder: Builder) -> None:
    for primed in ids[: flag.distance]:
        with before(loop):
            builder.set(flag, primed)
        with after(loop):
            builder.wait(flag, primed)


def _emit_held(
    flag: Flag, ids: tuple[int, ...], ops: list[ir.OpView], loop: ir.OpView, builder: Builder
) -> None:
    # The wait of a carried flag comes first, so an id that is computed there reaches the set.
    with before(ops[flag.consumer]):
        id = builder.alternate(loop, *ids) if len(ids) > 1 else ids[0]
        builder.wait(flag, id)
    with after(ops[flag.producer]):
        builder.set(flag, id)
