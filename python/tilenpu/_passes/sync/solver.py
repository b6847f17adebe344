"""Chooses the flags and barriers that order every dependence of a body.

Each body is solved by itself, and a nested op is one step with the accesses of all that it holds.
So a set and its wait are always in one block, and no branch or empty loop can part them.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import TypeAlias

from tilenpu._analysis.dependences import NEVER, Body, History, Lane, Source, Step

_Clock: TypeAlias = dict[Lane, int]
"""For each lane, the time up to which its steps are known to have finished."""
_Pair: TypeAlias = tuple[Lane, Lane]


class Remedy(Enum):
    """How an access is made to follow an earlier one."""

    NONE = auto()
    """The hardware sees to it, or another pass does."""
    BARRIER = auto()
    FLAG = auto()
    CORE_FLAG = auto()
    """A flag from another core, which counts its sets."""
    DRAIN = auto()
    """A barrier on all pipes."""


@dataclass(frozen=True)
class Rules:
    """What a chip offers for ordering."""

    issuer: Callable[[Lane], Lane]
    """The scalar lane of a lane's core. Whatever it issues follows all that it did before."""
    remedy: Callable[[Lane, Lane], Remedy]
    core_flag_holds_core: bool = True
    """Otherwise only the pipe of the later access waits for it."""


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
    in_branch: defaultdict[int, list[_Pair]] = field(default_factory=lambda: defaultdict(list))
    """Lanes to order at the end of a branch's blocks, so that skipping it costs nothing."""
    open_on_return: set[_Pair] | None = None
    """For a loop, the lanes whose accesses need more order between one run of it and the next."""

    def all_flags(self) -> list[Flag]:
        """In the order of their waits."""
        return [flag for position in sorted(self.flags) for flag in self.flags[position]]


def solve(root: Body, rules: Rules, given: Given) -> dict[Body, Solution]:
    """Orders the steps of each body, in one iteration and between iterations.

    A loop is walked again to meet the dependences that it carries. With double buffers these reach
    back two iterations, from an even one or an odd one, which takes four walks.
    """
    solutions: dict[Body, Solution] = {}
    for body in root.inside_out():
        solution = solutions[body] = Solution()
        alternates = any(access.loop is body for access in body.accesses())
        parities = [0, 1, 0, 1] if alternates else [0, 0] if body.repeats else [0]
        _Walk(body, solutions, rules, given).run(parities)
        if body.repeats and body.exit is None and not body.unshared:
            solution.open_on_return = set()
            if alternates:
                _Return(body, solutions, rules, given).run([0, 0])
    return solutions


class _Walk:
    """Steps through a body with a vector clock for each lane, adding the order that is missing."""

    def __init__(
        self, body: Body, solutions: Mapping[Body, Solution], rules: Rules, given: Given
    ) -> None:
        self._body = body
        self._solutions = solutions
        self._solution = solutions[body]
        self._rules = rules
        self._given = given
        self._history = History(len(body.steps))
        self._lanes = {access.lane for access in body.accesses()}
        self._now = 0
        self._last_access = NEVER
        self._known: defaultdict[Lane, _Clock] = defaultdict(dict)
        self._after: dict[tuple[int, Lane], _Clock] = {}
        """What a flag would tell, if a lane set it after the step of that time."""
        self._signalled: dict[Hashable, _Clock] = {}

    def run(self, parities: list[int]) -> None:
        for parity in parities:
            self._history.forget(self._body.unshared | self._body.settled)
            for position, step in enumerate(self._body.steps):
                if step in self._given:
                    self._obey(self._given[step])
                for flag in self._solution.flags[position]:
                    self._wait(flag)
                for barrier in self._solution.barriers[position]:
                    self._obey(barrier)
                if step.accesses:
                    self._visit(step, parity)
                self._now += 1

    def _visit(self, step: Step, parity: int) -> None:
        touched = [(access, access.cells(self._body, parity)) for access in step.accesses]
        pending = {
            (source, access.lane)
            for access, cells in touched
            for source in self._history.sources(access, cells)
        }
        dependences = [
            (
                source.hidden if self._is_settled(source, target) else source.time,
                source.lane,
                target,
            )
            for source, target in sorted(pending)
            if not self._follows(target, source.lane, source.time)
        ]
        for time, source, target in sorted(dependences, key=self._strongest_first):
            if not self._follows(target, source, time):
                self._order(time, source, target)
        for access, cells in touched:
            self._history.record(access, cells, self._now)
        for lane in {access.lane for access in step.accesses}:
            self._after[self._now, lane] = self._clock(lane) | {lane: self._now}
        self._last_access = self._now

    def _is_settled(self, source: Source, target: Lane) -> bool:
        """Whether the source's own step orders it. That tells nothing of what the step hides."""
        pair = source.lane, target
        # A core's flags stay, as each answers another, which keeps counters from overflowing.
        if self._rules.remedy(*pair) not in (Remedy.FLAG, Remedy.BARRIER):
            return False
        position = source.time % len(self._body.steps)
        match self._body.steps[position].bodies:
            case [loop] if loop.repeats:
                unordered = self._solutions[loop].open_on_return
                is_same_step = position == self._now % len(self._body.steps)
                return is_same_step and unordered is not None and pair not in unordered
            case []:
                return False
        settled = self._solution.in_branch[position]
        # If the consumer comes right after the branch, waiting inside delays nothing.
        # If it is the scalar unit, waiting outside would hold up the whole core every time.
        is_cheap = source.time == self._last_access or target == self._rules.issuer(target)
        if is_cheap and self._now < len(self._body.steps) and pair not in settled:
            settled.append(pair)
        return pair in settled

    def _strongest_first(self, dependence: tuple[int, Lane, Lane]) -> tuple[object, ...]:
        """Holding the issuer, or waiting for a late step, tends to settle the others too."""
        time, source, target = dependence
        return target != self._rules.issuer(target), source == target, -time, source, target

    def _follows(self, target: Lane, source: Lane, time: int) -> bool:
        issuer = self._rules.issuer(target)
        finished = (self._known[lane].get(source, NEVER) for lane in (target, issuer))
        return source == issuer or max(finished) >= time

    def _clock(self, lane: Lane) -> _Clock:
        """What has finished when `lane` starts an instruction that is issued now."""
        issuer = self._rules.issuer(lane)
        self._learn(lane, self._known[issuer] | {issuer: self._now - 1})
        return self._known[lane]

    def _learn(self, lane: Lane, clock: _Clock) -> None:
        known = self._known[lane]
        for other, time in clock.items():
            known[other] = max(time, known.get(other, NEVER))

    def _order(self, time: int, source: Lane, target: Lane) -> None:
        iteration, consumer = divmod(self._now, len(self._body.steps))
        earlier, producer = divmod(time, len(self._body.steps))
        remedy = self._rules.remedy(source, target)
        if remedy in (Remedy.BARRIER, Remedy.DRAIN):
            barrier = Barrier(target if remedy is Remedy.BARRIER else None)
            self._solution.barriers[consumer].append(barrier)
            self._obey(barrier)
        elif remedy is not Remedy.NONE:
            holds_core = remedy is Remedy.CORE_FLAG and self._rules.core_flag_holds_core
            waiter = self._rules.issuer(target) if holds_core else target
            # A bit that is set again before the wait cannot stand for an earlier iteration.
            is_renewed = remedy is Remedy.FLAG and producer < consumer
            distance = 0 if is_renewed else iteration - earlier
            flag = Flag(source, waiter, producer, consumer, distance)
            self._solution.flags[consumer].append(flag)
            self._wait(flag)

    def _wait(self, flag: Flag) -> None:
        steps_back = flag.distance * len(self._body.steps) + flag.consumer - flag.producer
        # In the first iterations the set is the one before the loop, which tells nothing.
        if steps_back <= self._now:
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


class _Return(_Walk):
    """Walks from the last iteration of a loop into the first of its next run.

    Both may use the same copy of a double buffer. In between, the loop's flags were all awaited.
    """

    def _wait(self, flag: Flag) -> None:
        super()._wait(replace(flag, distance=min(flag.distance, 1)))

    def _order(self, time: int, source: Lane, target: Lane) -> None:
        assert self._solution.open_on_return is not None
        self._solution.open_on_return.add((source, target))
