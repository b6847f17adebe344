"""Streams: queues of launches that run beside those of their rank's own thread."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tilenpu._native import ActorState, Failure
from tilenpu._simulator.devices import Device, current_device, using
from tilenpu._simulator.node.actors import Actor, Past, acting_as, current_actor
from tilenpu._support.errors import Error
from tilenpu._targets.timing_figures import timing_of


class Event:
    """A point in a stream."""

    def __init__(self, stream: str, megahertz: int) -> None:
        self._stream, self._megahertz = stream, megahertz
        self._past: Past | None = None

    def query(self) -> bool:
        """Whether the stream has got there. This orders nothing."""
        return self._past is not None

    def synchronize(self) -> None:
        """Waits for it. What the caller launches next comes after it."""
        if (actor := current_actor()) is None:
            if self._past is None:
                raise Error(f"{self._stream} failed before it reached the event")
            return
        actor.follow(actor.wait_for(lambda: self._past, lambda: f"waits for {self._stream}"))

    @property
    def microseconds(self) -> float:
        """Waits for it, and estimates when it happened, from the node's first timed launch."""
        self.synchronize()
        assert self._past is not None
        return self._past.cycles / self._megahertz


class Stream:
    """Does what it is given in order, on a thread of its own."""

    def __init__(self, actor: Actor, report: Callable[[BaseException], None]) -> None:
        self._actor, self._report = actor, report
        self._device: Device = replace(current_device())  # with its lists, but not its L2
        self._queue: deque[Callable[[], object]] = deque()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._is_working = False

    def enqueue(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
        """Returns at once. The call, such as `kernel[grid]`, follows the caller's launches."""
        if (caller := current_actor()) is None or caller.member is not self._actor.member:
            raise Error(f"only its own rank can give work to {self._actor.name}")
        steps = partial(self._actor.follow, caller.past), partial(function, *args, **kwargs)
        with self._lock:
            self._queue.extend(steps)
            if not self._is_working:
                self._is_working = True
                self._actor.port.set_state(ActorState.WORKING)
                self._thread = threading.Thread(target=self._work, daemon=True)
                self._thread.start()

    def record(self) -> Event:
        """The point after all that it has been given."""
        event = Event(self._actor.name, timing_of(self._device.target).megahertz)

        def reach() -> None:
            event._past = self._actor.past
            self._actor.port.advance()

        self.enqueue(reach)
        return event

    def wait(self, event: Event) -> None:
        """What it is given next comes after the event."""
        self.enqueue(event.synchronize)

    def synchronize(self) -> None:
        self.record().synchronize()

    def _join(self) -> None:
        if self._thread:
            self._thread.join()

    def _work(self) -> None:
        try:
            with using(self._device), acting_as(self._actor):
                while step := self._next():
                    step()
        except BaseException as error:
            self._report(error)
            self._actor.port.fail(Failure.RAISED)

    def _next(self) -> Callable[[], object] | None:
        with self._lock:
            if self._queue:
                return self._queue.popleft()
            self._is_working = False
            self._actor.port.set_state(ActorState.IDLE)
            return None
