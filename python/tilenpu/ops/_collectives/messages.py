"""Sending a tensor from one rank to another, which may take it much later."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from tilenpu._simulator.node.actors import trace_of_line, users_line
from tilenpu._support.diagnostics import Diagnostic
from tilenpu._support.errors import ArgumentError
from tilenpu.ops._collectives.groups import MESSAGES_OFFSET, Group, describe, flat, written
from tilenpu.ops._collectives.transfers import BYTE
from tilenpu.ops._kernels import transfers as kernels
from tilenpu.ops._kernels.links import RANKS, SIGNAL
from tilenpu.ops._launch import launch

CELL_BYTES, CELLS = 2 << 20, 500
"""A message waits in cells of its sender."""
_FIRST_CELLS = 8
"""So many are used before any is used again, so that a sender seldom waits for a reader."""
_LANES = kernels.LANES_OF_MESSAGE.value
_TAKEN = "cells taken"


@dataclass
class _Outbox:
    stamps: list[int] = field(default_factory=list)
    """How often each cell has been filled."""
    readers: dict[int, int | None] = field(default_factory=dict)
    """The rank that has yet to take each cell. The one that was filled last comes last."""

    def fill(self, group: Group, reader: int) -> int:
        """Chooses a cell, and waits for one if all are full."""
        member = group.member
        while True:
            for rank in set(self.readers.values()):
                while rank is not None and member.has_message(rank, _TAKEN):
                    self.readers[member.receive(rank, _TAKEN, "send")] = None
            free = [cell for cell, rank in self.readers.items() if rank is None]
            if free and len(self.stamps) >= min(_FIRST_CELLS, CELLS):
                del self.readers[cell := free[0]]
                break
            if (cell := len(self.stamps)) < CELLS:
                self.stamps.append(0)
                break
            ranks = sorted({rank for rank in self.readers.values() if rank is not None})
            _await_any(group, ranks, _TAKEN, "send, whose outbox is full,")
        self.readers[cell] = reader
        self.stamps[cell] += 1
        return cell


def send(x: Tensor, peer: int, ranks: Sequence[int] | None = None, tag: int = 0) -> None:
    """Returns once `x` is in this rank's outbox, without waiting for the peer's `recv`."""
    group = Group("send", ranks)
    group.require_position("peer", peer)
    member, rank, row = group.member, group.ranks[peer], flat(x).view(BYTE)
    outbox = member.library.setdefault("outbox", _Outbox())
    for part in row.split(CELL_BYTES):
        cell = outbox.fill(group, rank)
        stamp, places = outbox.stamps[cell], _places(group, member.rank, cell)
        launch(kernels.send, (_LANES,), part, len(part), *places, rank, stamp - 1, stamp)
        member.post(rank, _channel(group, tag), [describe(x), x.nbytes, users_line(), cell, stamp])


def recv(x: Tensor, peer: int | None, ranks: Sequence[int] | None = None, tag: int = 0) -> int:
    """Fills `x` with the peer's next message of that tag, or anyone's. Returns the peer."""
    group = Group("recv", ranks)
    member, channel, call = group.member, _channel(group, tag), f"recv({describe(x)}, tag={tag})"
    if peer is None:
        peer = group.ranks.index(_await_any(group, group.ranks, channel, call))
    group.require_position("peer", peer)
    rank, start, size = group.ranks[peer], 0, 1
    with written(x) as row:
        while start < size:
            given, size, line, cell, stamp = member.receive(rank, channel, call)
            # What does not fit is taken all the same, so that the next message can be.
            part = row.view(BYTE)[start : start + CELL_BYTES * (given == describe(x))]
            places = _places(group, rank, cell)
            launch(kernels.recv, (_LANES,), part, len(part), *places, rank, stamp)
            if not group.actor.port.has_left(rank):
                member.post(rank, _TAKEN, cell)
            start += CELL_BYTES
    if given != describe(x):
        message = f"rank {member.rank} calls {call}, but rank {rank} calls send({given}, tag={tag})"
        note = Diagnostic("note", f"the call of rank {rank}", trace_of_line(line))
        raise ArgumentError(message, trace_of_line(users_line()), (note,))
    return peer


def has_message(peer: int | None, ranks: Sequence[int] | None = None, tag: int = 0) -> bool:
    """Whether `recv` would find its message begun."""
    group = Group("recv", ranks)
    senders = group.ranks if peer is None else [group.ranks[peer]]
    return any(group.member.has_message(rank, _channel(group, tag)) for rank in senders)


def _channel(group: Group, tag: int) -> str:
    return f"messages of {group.ranks} with tag {tag}"


def _await_any(group: Group, ranks: list[int], channel: str, call: str) -> int:
    def poll() -> int | None:
        return next((rank for rank in ranks if group.member.has_message(rank, channel)), None)

    return group.actor.wait_for(poll, lambda: f"waits in {call} for any of the ranks {ranks}")


def _places(group: Group, sender: int, cell: int) -> list[Tensor]:
    """The cell, and the signals that it is full, on its reader, and that it has been taken."""
    words, sets = _LANES * SIGNAL.value, RANKS.value + 1
    signals = MESSAGES_OFFSET + CELLS * CELL_BYTES + cell * sets * words * 4
    return [
        group.scratch(MESSAGES_OFFSET + cell * CELL_BYTES, CELL_BYTES, BYTE),
        *(group.scratch(signals + k * words * 4, words, torch.int32) for k in (sender, sets - 1)),
    ]
