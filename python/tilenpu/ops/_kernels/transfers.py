"""Collectives that only move bytes."""

import triton
import triton.language as tl

import tilenpu.language as dl
from tilenpu.ops._kernels.links import (
    RANKS,
    SIGNAL,
    announce,
    await_invitation,
    await_slots,
    copy,
    copy_share,
    invite,
    rank_at,
    unspecialised,
)

LANES_OF_MESSAGE = tl.constexpr(8)


@triton.jit
def _swap(x, sent, out, received, inbox, room, signals, group, me, stamp):
    """Program (peer, lane) sends its share of `x` to the peer, and gets one of `out` from it."""
    peer, lane, lanes = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    rank = rank_at(group, peer)
    invite(signals, lane, rank, stamp)
    await_invitation(signals, lane, rank, stamp)
    copy_share(dl.symm_at(inbox, rank) + me * room, x, sent, lane, lanes)
    announce(signals, lane * RANKS + me, rank, stamp)
    await_slots(signals, lane * RANKS + peer, 1, stamp)
    copy_share(out, inbox + peer * room, received, lane, lanes)


@unspecialised()
def all_gather(x, out, count, start: tl.int64, stride: tl.int64, inbox, signals, group, me, stamp):
    out += tl.program_id(0) * stride + start
    _swap(x + start, count, out, count, inbox, count, signals, group, me, stamp)


@unspecialised()
def all_to_all(x, out, parts, room, inbox, signals, group, me, stamp):
    """`parts` has for each peer the start and the size of its part of `x`, and then of `out`."""
    part = parts + 4 * tl.program_id(0)
    x, sent = x + tl.load(part), tl.load(part + 1).to(tl.int32)
    out, received = out + tl.load(part + 2), tl.load(part + 3).to(tl.int32)
    _swap(x, sent, out, received, inbox, room, signals, group, me, stamp)


@unspecialised()
def broadcast(x, count, root, inbox, signals, group, me, stamp):
    """The root deals a part to each of the others, which pass theirs on. So all links are used."""
    peer, lane, lanes = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    rank, takers = rank_at(group, peer), tl.num_programs(0) - 1
    share = tl.cdiv(count, 512 * lanes * tl.maximum(takers, 1)) * 512
    mine = ((me - (me > root)) * lanes + lane) * share
    theirs = ((peer - (peer > root)) * lanes + lane) * share
    slots, remote = lane * RANKS, dl.symm_at(inbox, rank)
    if me != root and peer != me:
        invite(signals, lane, rank, stamp)
    if peer != root and peer != me:
        await_invitation(signals, lane, rank, stamp)
        if me == root:
            copy(remote, x, theirs, tl.minimum(theirs + share, count))
        else:
            await_slots(signals, slots + root, 1, stamp)
            copy(remote, inbox, mine, tl.minimum(mine + share, count))
        announce(signals, slots + me, rank, stamp)
    if me != root and peer != root:
        await_slots(signals, slots + tl.where(peer == me, root, peer), 1, stamp)
        copy(x, inbox, theirs, tl.minimum(theirs + share, count))


@unspecialised()
def send(x, count, cell, sent, taken, rank, last_stamp, stamp):
    """Leaves the bytes in a cell of this rank, once its last message has been taken."""
    lane = tl.program_id(0)
    dl.wait(taken, LANES_OF_MESSAGE, waitValue=last_stamp)
    copy_share(cell, x, count, lane, LANES_OF_MESSAGE)
    dl.notify(sent + lane * SIGNAL, rank, stamp)


@unspecialised()
def recv(x, count, cell, sent, taken, rank, stamp):
    lane = tl.program_id(0)
    # No lane may free the cell before all lanes of the sender have found it free.
    dl.wait(sent, LANES_OF_MESSAGE, waitValue=stamp)
    copy_share(x, dl.symm_at(cell, rank), count, lane, LANES_OF_MESSAGE)
    dl.notify(taken + lane * SIGNAL, rank, stamp)
