"""Gives flags their ids, inner loops first.

A flag that gets none is set right before its wait instead, under an id that is kept for such
flags. That orders at least as much, and is never held across an op.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from tilenpu._analysis.dependences import Body, Lane
from tilenpu._passes.sync.solver import Flag, Solution

Ids: TypeAlias = dict[tuple[Body, Flag], tuple[int, ...]]
"""One id for a flag, or one for each iteration between its set and its wait."""

_Event: TypeAlias = tuple[Lane, Lane, int]


_Free: TypeAlias = Callable[[Lane, Lane], Sequence[int]]
_LEFT_FOR_OTHERS = 3


def reserve_events(loops: Iterable[Body], solutions: Mapping[Body, Solution], free: _Free) -> Ids:
    """Ids that no other flag uses, for those between the iterations of these loops."""
    ids: Ids = {}
    for body in loops:
        for flag in solutions[body].all_flags():
            idle = _unreserved(flag, free, ids)
            if 0 < flag.distance <= len(idle) - _LEFT_FOR_OTHERS:
                ids[body, flag] = tuple(idle[-flag.distance :])
    return ids


def _unreserved(flag: Flag, free: _Free, reserved: Ids) -> list[int]:
    pair = flag.source, flag.target
    alike = (ids for (_, other), ids in reserved.items() if (other.source, other.target) == pair)
    return sorted(set(free(*pair)).difference(*alike))


def assign_events(
    root: Body, solutions: Mapping[Body, Solution], free: _Free, reserved: Ids
) -> Ids:
    """Ids of one-bit flags. Each pair of lanes has its own, and one is free again after a wait."""
    ids = dict(reserved)

    def assign(body: Body) -> dict[_Event, int]:
        last_use: dict[_Event, int] = {}

        def take(flag: Flag, count: int, idle_since: int) -> None:
            pair = flag.source, flag.target
            usable = _unreserved(flag, free, reserved)
            idle = [id for id in usable if last_use.get((*pair, id), -1) <= idle_since]
            if len(idle) >= count:
                ids[body, flag] = tuple(idle[:count])
                last_use.update({(*pair, id): flag.consumer for id in idle[:count]})

        flags = list(_holdable(body, solutions[body]))
        local = [flag for flag in reversed(flags) if not flag.distance]
        for position, step in enumerate(body.steps):
            while local and local[-1].consumer == position:
                flag = local.pop()
                take(flag, 1, idle_since=flag.producer)
            for nested in step.bodies:
                last_use.update(dict.fromkeys(assign(nested), position))
        for flag in flags:
            if flag.distance and (body, flag) not in reserved:
                take(flag, flag.distance, idle_since=-1)
        return last_use

    assign(root)
    return ids


def assign_counters(root: Body, solutions: Mapping[Body, Solution], free: Sequence[int]) -> Ids:
    """Ids of counting flags, of which one serves any distance.

    None is used twice: one core may run far ahead of the other, and its sets would mix.
    """
    flags = [
        (body, flag) for body in root.inside_out() for flag in _holdable(body, solutions[body])
    ]
    return {
        (body, flag): (id,) * max(flag.distance, 1)
        for (body, flag), id in zip(flags, free, strict=False)
    }


def _holdable(body: Body, solution: Solution) -> Iterator[Flag]:
    """The flags that would not be left set when a while loop exits at its test."""
    for flag in solution.all_flags():
        if body.exit is None or not (flag.distance or flag.producer < body.exit <= flag.consumer):
            yield flag
