"""Profiles in Chrome's trace format, which Perfetto opens: a process a core, a thread a pipe."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tilenpu._profile.profile import Profile

if TYPE_CHECKING:
    from tilenpu._native import Track

Event = dict[str, Any]

_CHIP = 0
"""The process that holds the launches themselves."""


def perfetto_trace(profiles: Sequence[Profile]) -> str:
    """The launches follow one another, but those of a node are where its clocks put them."""
    return trace_of_parts([trace_part(profiles)])


def trace_part(profiles: Sequence[Profile], number: int = 0) -> list[Event]:
    """What one host process adds to a trace. Parts with different numbers share no id."""
    writer = _Writer(1000 * number)
    events = [event for profile in profiles for event in writer.launch(profile)]
    return writer.names + events


def trace_of_parts(parts: Sequence[list[Event]]) -> str:
    return json.dumps({"traceEvents": list(itertools.chain(*parts)), "displayTimeUnit": "ns"})


class _Writer:
    def __init__(self, first_id: int) -> None:
        self._first_id = first_id
        self.names: list[Event] = [_name("process", "Launches (estimated)", pid=_CHIP)]
        self._processes: dict[str, int] = {}
        self._actors: dict[str, int] = {}
        self._threads: dict[tuple[int, int], int] = {}
        self._flows = itertools.count(1 + first_id * 1_000_000)
        self._now = 0.0

    def launch(self, profile: Profile) -> Iterator[Event]:
        estimate, cores = profile.estimate, profile.estimate.core_names
        shown = {"cores shown": estimate.shown_cores, "cut short": estimate.is_cut_short}
        whole = {"ph": "X", "pid": _CHIP, "tid": _CHIP, "name": profile.name, "args": shown}
        if profile.actor:
            cores = [f"{profile.actor} {core}" for core in cores]
            self._now = profile.to_microseconds(profile.began)
            whole["tid"] = self._actor(profile.actor)
        yield whole | {"ts": self._now, "dur": profile.microseconds}

        def at(track: Track, cycles: float) -> Event:
            time = self._now + profile.to_microseconds(profile.launch_cycles + cycles)
            # Perfetto keeps whole nanoseconds, and drops slices that overlap once it has rounded.
            return self._track(cores[track.core], track) | {"ts": round(time, 3)}

        for span in estimate.spans:
            site, begin = profile.sites[span.site], at(span.track, span.begin)
            duration = round(at(span.track, span.end)["ts"] - begin["ts"], 3)
            event = begin | {"ph": "X", "dur": duration, "name": profile.name_of(span)}
            if line := site.line:
                event["args"] = {"source": f"{line.file}:{line.line}", "text": line.text.strip()}
            yield event
        for arrow in estimate.arrows:
            # An arrow needs a slice at each end.
            flow = {"cat": "flag", "name": "flag", "id": next(self._flows)}
            begin, end = at(arrow.source, arrow.begin), at(arrow.target, arrow.end)
            yield begin | {"ph": "X", "dur": 0, "name": "set"}
            yield begin | flow | {"ph": "s"}
            yield end | {"ph": "X", "dur": 0, "name": "wait"}
            yield end | flow | {"ph": "f", "bp": "e"}
        self._now += profile.microseconds

    def _actor(self, name: str) -> int:
        if name not in self._actors:
            self._actors[name] = self._first_id + len(self._actors) + 1
            self.names.append(_name("thread", name, pid=_CHIP, tid=self._actors[name]))
        return self._actors[name]

    def _track(self, core: str, track: Track) -> Event:
        if core not in self._processes:
            self._processes[core] = self._first_id + len(self._processes) + 1
            self.names.append(_name("process", core, pid=self._processes[core]))
        process = self._processes[core]
        if (key := (process, track.pipe)) not in self._threads:
            self._threads[key] = thread = 1000 * process + track.pipe
            self.names.append(_name("thread", track.pipe.name, pid=process, tid=thread))
        return {"pid": process, "tid": self._threads[key]}


def _name(kind: str, name: str, **ids: int) -> Event:
    return {"ph": "M", "name": f"{kind}_name", "args": {"name": name}, **ids}
