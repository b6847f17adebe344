"""What the host of one rank can do with the others: send messages, meet, and allocate."""

from __future__ import annotations

import atexit
import base64
import json
import mmap
import weakref
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tilenpu import _native
from tilenpu._simulator import memory
from tilenpu._simulator.node.actors import (
    Actor,
    Past,
    current_actor,
    set_actor_of_process,
    trace_of_line,
    users_line,
)
from tilenpu._simulator.node.segment import Segment
from tilenpu._support.diagnostics import Diagnostic
from tilenpu._support.errors import ArgumentError, DeviceError, Error

SCRATCH_BYTES = 2 << 30
"""The start of each rank's symmetric memory is kept for the collectives."""
_PIECE = 1 << 17
"""So many characters fit a mailbox, even if each is escaped."""


class Member:
    """One rank of a node."""

    def __init__(self, segment: Segment, rank: int) -> None:
        self.segment = segment
        self.rank, self.ranks = rank, segment.ranks
        self.actor = Actor(self, segment, rank, 0)
        self.library: dict[str, Any] = {}
        """What the collectives keep from one call to the next."""
        self._inbox: defaultdict[tuple[int, str], deque[Any]] = defaultdict(deque)
        self._blocks: dict[int, tuple[int, weakref.ref[Any]]] = {}
        """The size of each allocation and its array, by its offset."""

    def post(self, rank: int, channel: str, content: Any) -> None:
        """Sends what JSON can hold. That orders nothing for the checker, and takes no time."""
        message, port = json.dumps([channel, content]), self.actor.port

        def retry() -> bool | None:
            self._collect()  # as the other may be waiting for room too
            return port.post(rank, message) or None

        if not port.post(rank, message):
            self._acting().wait_for(retry, lambda: f"waits for rank {rank} to take its messages")

    def has_message(self, rank: int, channel: str) -> bool:
        self._collect()
        return bool(self._inbox[rank, channel])

    def receive(self, rank: int, channel: str, call: str) -> Any:
        """Waits for that rank's next message on the channel. `call` is for errors."""

        def poll() -> bool | None:
            has_left = self.actor.port.has_left(rank)
            if self.has_message(rank, channel):
                return True
            if has_left:
                message = f"rank {self.rank} waits in {call} for rank {rank}, which has ended"
                raise DeviceError("deadlock", message, trace_of_line(users_line()))
            return None

        self._acting().wait_for(poll, lambda: f"waits in {call} for rank {rank}")
        return self._inbox[rank, channel].popleft()

    def agree(
        self, call: str, content: Any = None, ranks: Sequence[int] | None = None
    ) -> list[Any]:
        """Returns the `content` of each of these ranks. All raise if their `call`s differ."""
        ranks = range(self.ranks) if ranks is None else ranks
        channel, line = f"calls of {sorted(ranks)}", users_line()
        for rank in ranks:
            self.post(rank, channel, [call, line, content])
        answers = [self.receive(rank, channel, call) for rank in ranks]
        for rank, (other, other_line, _) in zip(ranks, answers, strict=True):
            if other != call:
                message = f"rank {self.rank} calls {call}, but rank {rank} calls {other}"
                note = Diagnostic("note", f"the call of rank {rank}", trace_of_line(other_line))
                raise ArgumentError(message, trace_of_line(line), (note,))
        return [content for _, _, content in answers]

    def barrier(self, ranks: Sequence[int] | None = None, call: str = "barrier()") -> None:
        """What any of them launches next comes after what all have launched."""
        actor = self._acting()
        cycles, knowledge = actor.past
        for other in self.agree(call, [cycles, base64.b64encode(knowledge).decode()], ranks):
            actor.follow(Past(other[0], base64.b64decode(other[1])))

    def gather(self, content: Any, call: str) -> list[Any]:
        """Gives rank 0 the content of every rank, however large, and the others nothing."""
        text = json.dumps(content)
        for start in range(0, len(text) + _PIECE, _PIECE):  # an empty piece ends it
            self.post(0, call, text[start : start + _PIECE])
        pieces = (iter(partial(self.receive, rank, call, call), "") for rank in range(self.ranks))
        return [] if self.rank else [json.loads("".join(each)) for each in pieces]

    def scratch(self, offset: int, size: int) -> np.ndarray[Any, Any]:
        """Symmetric bytes that start as zeros, and need no agreement."""
        assert 0 <= offset <= offset + size <= SCRATCH_BYTES
        return self.segment.view(self.rank, offset, size)

    def allocate(self, size: int, call: str) -> np.ndarray[Any, Any]:
        """Symmetric bytes of zeros. All ranks call it, and it is a barrier.

        They are reused once every rank has dropped its array.
        """
        dropped = [offset for offset, (_, array) in self._blocks.items() if array() is None]
        for offset in set.intersection(*map(set, self.agree(call, dropped))):
            self.segment.clear(self.rank, offset, self._blocks.pop(offset)[0])
        room, offset = (size // mmap.PAGESIZE + 1) * mmap.PAGESIZE, SCRATCH_BYTES
        for start, (taken, _) in sorted(self._blocks.items()):
            if start - offset >= room:
                break
            offset = start + taken
        if offset + room > _native.HEAP_BYTES:
            whole = (_native.HEAP_BYTES - SCRATCH_BYTES) >> 30
            raise MemoryError(f"{call} does not fit the {whole} GiB of a rank's symmetric memory")
        array = self.segment.view(self.rank, offset, size)
        self._blocks[offset] = room, weakref.ref(array)
        memory.register(array)
        self.barrier(call=call)
        return array

    def leave(self) -> None:
        """Tells whoever waits for it, now or later, that it will do nothing more."""
        self.actor.port.set_state(_native.ActorState.LEFT)

    def _acting(self) -> Actor:
        actor = current_actor()
        return actor if actor and actor.member is self else self.actor

    def _collect(self) -> None:
        for rank in range(self.ranks):
            while (message := self.actor.port.take(rank)) is not None:
                channel, content = json.loads(message)
                self._inbox[rank, channel].append(content)


def current_member(what: str) -> Member:
    """Raises if the thread is in no node. `what` needs one."""
    if (actor := current_actor()) is None:
        advice = "run it in tilenpu.node(ranks).run, or start the process group 'hccl' first"
        raise Error(f"{what} needs a node of chips: {advice}")
    return actor.member


def join_as_process(segment: Segment, rank: int) -> Member:
    """Makes every thread of the process that rank, until `leave_as_process` or its exit."""
    leave_as_process()
    member = Member(segment, rank)
    set_actor_of_process(member.actor)
    return member


@atexit.register
def leave_as_process() -> None:
    if actor := current_actor():
        actor.member.leave()
    set_actor_of_process(None)
