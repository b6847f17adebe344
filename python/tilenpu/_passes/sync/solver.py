"""Chooses the flags and barriers that order every dependence of a body.

Each body is solved by itself, and a nested op is one step with the accesses of all that it holds.
So a set and its wait are always in one block, and no branch or empty loop can part them.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeAlias

from tilenpu._analysis.dependences import Body, History, Lane, Step

_Clock: TypeAlias = dict[Lane, int]
"""For each lane, the time up to which its steps are known to have finished."""


class Remedy(Enum):
    """How an access is made to follow an earlier one."""

    NONE = auto()
    """The hardware sees to it, or another pass does."""
    BARRIER = auto()
    FLAG = auto()
    CORE_FLAG = auto()
    """A flag that holds the whole core of the later access."""
    DRAIN = auto()
    """A barrier on all pipes."""


@dataclass(frozen=True)
class Rules:
    """What a chip offers for ordering."""

    issuer: Callable[[Lane], Lane]
    """The scalar lane of a lane's core. Whatever it issues follows all that it did before."""
    remedy: Callable[[Lane, Lane], Remedy]


@dataclass(frozen=True)
class Flag:
    """Set by `source` after step `producer`; awaited by `target` before step `consumer`."""

    source: Lane
    target: Lane
    producer: int
    consumer: int
    distance: int = 0
    """Iterations between the set and the wait. That many sets must precede the loop."""


@dataclass(frozen=True)
class Barrier:
    lane: Lane | None
    """None stands for all lanes."""


@dataclass(frozen=True)
class Signal:
    """One half of a flag that the program already has."""

    lane: Lane
    event: Hashable
    is_set: bool


Given: TypeAlias = Mapping[Step, Barrier | Signal]


@dataclass
class Solution:
    """What to put before the steps of one body, by their position."""

    flags: defaultdict[int, list[Flag]] = field(default_factory=lambda: defaultdict(list))
    barriers: defaultdict[int, list[Barrier]] = field(default_factory=lambda: defaultdict(list))

    def all_flags(self) -> list[Flag]:
        """In the order of their waits."""
        return [flag for position in sorted(self.flags) for flag in self.flags[position]]


def solve(body: Body, rules: Rules, given: Given) -> Solution:
    """Orders the steps of `body`, in one iteration and between iterations.

    A loop is walked again to meet the dependences that it carries. With double buffers these reach
    back two iterations, from an even one or an odd one, which takes four walks.
    """
    walks = 1
    if body.repeats:
        walks = 4 if any(access.loop is body for access in body.accesses()) else 2
    walk = _Walk(body, rules)
    for iteration in range(walks):
        walk.history.forget(body.unshared)
        for position, step in enumerate(body.steps):
            walk.visit(iteration, position, given.get(step))
    return walk.solution


class _Walk:
    """Steps through a body with a vector clock for each lane, adding the order that is missing."""

    def __init__(self, body: Body, rules: Rules) -> None:
        self.solution = Solution()
        self.history = History()
        self._body = body
        self._rules = rules
        self._lanes = {access.lane for access in body.accesses()}
        self._now = 0
        self._known: defaultdict[Lane, _Clock] = defaultdict(dict)
        self._after: dict[tuple[int, Lane], _Clock] = {}
        """What a flag would tell, if a lane set it after the step of that time."""
        self._signalled: dict[Hashable, _Clock] = {}

    def visit(self, iteration: int, position: int, given: Barrier | Signal | None) -> None:
        self._now = iteration * len(self._body.steps) + position
        step = self._body.steps[position]
        if given:
            self._obey(given)
        if not step.accesses:
            return
        for flag in self.solution.flags[position]:
            if flag.distance <= iteration:
                self._wait(flag)
        for barrier in self.solution.barriers[position]:
            self._obey(barrier)

        touched = [(access, access.cells(self._body, iteration)) for access in step.accesses]
        dependences = {
            (time, source, access.lane)
            for access, cells in touched
            for time, source in self.history.sources(access, cells)
        }
        for time, source, target in sorted(dependences, key=self._strongest_first):
            if self._clock(target).get(source, -1) < time:
                self._order(time, source, target)
        for access, cells in touched:
            self.history.record(access, cells, self._now)
            self._after[self._now, access.lane] = self._clock(access.lane) | {
                access.lane: self._now
            }

    def _strongest_first(self, dependence: tuple[int, Lane, Lane]) -> tuple[object, ...]:
        """Holding the issuer, or waiting for a late step, tends to settle the others too."""
        time, source, target = dependence
        return target != self._rules.issuer(target), source == target, -time, source, target

    def _clock(self, lane: Lane) -> _Clock:
        """What has finished when `lane` starts an instruction that is issued now."""
        issuer = self._rules.issuer(lane)
        self._learn(lane, self._known[issuer] | {issuer: self._now - 1})
        return self._known[lane]

    def _learn(self, lane: Lane, clock: _Clock) -> None:
        known = self._known[lane]
        for other, time in clock.items():
            known[other] = max(time, known.get(other, -1))

    def _order(self, time: int, source: Lane, target: Lane) -> None:
        iteration, consumer = divmod(self._now, len(self._body.steps))
        earlier, producer = divmod(time, len(self._body.steps))
        remedy = self._rules.remedy(source, target)
        if remedy in (Remedy.BARRIER, Remedy.DRAIN):
            barrier = Barrier(target if remedy is Remedy.BARRIER else None)
            self.solution.barriers[consumer].append(barrier)
            self._obey(barrier)
        elif remedy is not Remedy.NONE:
            waiter = target if remedy is Remedy.FLAG else self._rules.issuer(target)
            # A set that is issued again before the wait cannot stand for an earlier iteration.
            distance = 0 if producer < consumer else iteration - earlier
            flag = Flag(source, waiter, producer, consumer, distance)
            self.solution.flags[consumer].append(flag)
            self._wait(flag)

    def _wait(self, flag: Flag) -> None:
        steps_back = flag.distance * len(self._body.steps) + flag.consumer - flag.producer
        self._learn(flag.target, self._after[self._now - steps_back, flag.source])

    def _obey(self, order: Barrier | Signal) -> None:
        before = self._now - 1
        match order:
            case Barrier(None):
                for lane in self._lanes:
                    self._learn(self._rules.issuer(lane), dict.fromkeys(self._lanes, before))
            case Barrier(Lane() as lane):
                self._learn(lane, {lane: before})
            case Signal(lane, event, True):
                self._signalled[event] = self._clock(lane) | {lane: before}
            case Signal(lane, event, False):
                self._learn(lane, self._signalled.pop(event, {}))
