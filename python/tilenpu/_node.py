"""A node whose ranks are threads of this process."""

from __future__ import annotations

import math
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tilenpu import _native
from tilenpu._simulator.devices import Device, Launch, current_device, device, using
from tilenpu._simulator.memory import DeviceArray
from tilenpu._simulator.node.actors import Actor, acting_as, current_actor
from tilenpu._simulator.node.members import Member
from tilenpu._simulator.node.segment import Segment, require_ranks
from tilenpu._simulator.node.streams import Stream
from tilenpu._support.errors import Error
from tilenpu._targets import TargetLike

_T = TypeVar("_T")


def symmetric_zeros(member: Member, shape: int | Sequence[int], dtype: Any) -> Any:
    """A CPU tensor if the dtype is torch's, and else an array that Triton takes."""
    sizes = np.broadcast_shapes(shape)  # as a tuple, and with no negative size
    is_torch = type(dtype).__module__ == "torch"
    dtype = dtype if is_torch else np.dtype(dtype)
    call = f"an allocation of {list(sizes)} {str(dtype).removeprefix('torch.')}"
    memory = member.allocate(math.prod(sizes) * dtype.itemsize, call)
    if not is_torch:
        return memory.view(dtype).reshape(sizes).view(DeviceArray)
    import torch

    if not memory.size:
        return torch.empty(sizes, dtype=dtype, device="cpu")
    return torch.frombuffer(memory, dtype=dtype).view(sizes)


class Rank:
    """What `Node.run` gives to the function of each rank."""

    def __init__(self, member: Member, report: Callable[[BaseException], None]) -> None:
        self.index, self.size = member.rank, member.ranks
        self._member, self._report = member, report
        self._stream_actors: list[Actor] = []
        self._streams: list[Stream] = []
        # A member and its actor hold each other, and with that all of the node's memory.
        weakref.finalize(self, vars(member).clear).atexit = False

    def zeros(self, shape: int | Sequence[int], dtype: Any) -> Any:
        """An array in symmetric memory, or a tensor if the dtype is torch's. All ranks call it."""
        return symmetric_zeros(self._member, shape, dtype)

    def barrier(self) -> None:
        """Waits for all ranks. What any launches next comes after what all have launched."""
        self._member.barrier()

    def stream(self) -> Stream:
        """A new one, which ends with the rank's function."""
        number, member = len(self._streams) + 1, self._member
        if number == _native.MAX_STREAMS:
            raise Error(f"a rank has at most {number - 1} streams")
        if number > len(self._stream_actors):
            self._stream_actors.append(Actor(member, member.segment, member.rank, number))
        self._streams.append(Stream(self._stream_actors[number - 1], self._report))
        return self._streams[-1]


class Node:
    """Chips with their symmetric memory, their streams and their clocks."""

    def __init__(self, devices: list[Device]) -> None:
        self.devices = devices
        self._ranks: list[Rank] = []
        self._errors: list[BaseException] = []

    def run(self, function: Callable[..., _T], /, *args: Any, **kwargs: Any) -> list[_T]:
        """Calls `function(rank, *args)` for all ranks at once, and returns what each did.

        If any raises, the others stop, the first error is raised, and symmetric memory is lost.
        """
        if any(current_actor() is rank._member.actor for rank in self._ranks):
            raise Error("a rank cannot run its own node")
        ranks = self._ready_ranks()
        counts = [len(each.launches) for each in self.devices]
        results: dict[int, _T] = {}

        def work(rank: Rank) -> None:
            member = rank._member
            try:
                with using(self.devices[rank.index]), acting_as(member.actor):
                    results[rank.index] = function(rank, *args, **kwargs)
                    for stream in rank._streams:
                        stream.synchronize()
                member.leave()
            except BaseException as error:
                self._errors.append(error)
                member.actor.port.fail(_native.Failure.RAISED)
            while rank._streams:
                rank._streams.pop()._join()

        threads = [threading.Thread(target=work, args=[rank], daemon=True) for rank in ranks]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        except BaseException as error:
            self._errors.append(error)
            ranks[0]._member.actor.port.fail(_native.Failure.INTERRUPTED)
            raise
        for each, count in zip(self.devices, counts, strict=True):
            current_device().launches += each.launches[count:]
        if self._errors:
            raise self._errors[0]
        return [results[rank.index] for rank in ranks]

    @property
    def launches(self) -> list[Launch]:
        return [launch for each in self.devices for launch in each.launches]

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes one trace of all ranks: a page if the path ends in .html, or else for Perfetto."""
        from tilenpu._profile.page import profile_page
        from tilenpu._profile.perfetto import perfetto_trace

        profiles = [each._timed() for each in self.launches if each.cycles]
        if not profiles:
            raise Error("no kernel has run on the node, so there is nothing to trace")
        latest = {(profile.name, profile.actor): profile for profile in profiles}
        is_page = Path(path).suffix == ".html"
        text = profile_page([*latest.values()], profiles) if is_page else perfetto_trace(profiles)
        Path(path).write_text(text, "utf-8")

    def _ready_ranks(self) -> list[Rank]:
        """Each run comes after the last, as if the ranks had met in between."""
        pasts = [rank._member.actor.past for rank in self._ranks]
        if self._errors or not self._ranks:
            segment, self._errors = Segment(len(self.devices)), []
            members = (Member(segment, index) for index in range(segment.ranks))
            self._ranks = [Rank(member, self._errors.append) for member in members]
            pasts = [past._replace(knowledge=b"") for past in pasts]
        for rank in self._ranks:
            rank._member.actor.port.set_state(_native.ActorState.WORKING)
            for past in pasts:
                rank._member.actor.follow(past)
        return self._ranks


def node(
    ranks: int,
    target: TargetLike | None = None,
    check: bool | str | None = None,
    timing: bool | None = None,
) -> Node:
    """Up to eight chips. The settings are those of `device`, by default the current one's."""
    require_ranks(ranks)
    if find_spec("triton"):
        from tilenpu._adapters.triton.rank_threads import share_kernels_between_ranks

        share_kernels_between_ranks()
    outer = current_device()
    checks = outer.check if check is None else check
    with device(target or outer.chosen, checks, outer.timing if timing is None else timing) as one:
        faults = [outer.faults if check is None else [] for _ in range(ranks)]
        return Node([replace(one, launches=[], faults=each) for each in faults])
