"""Collectives that combine the values of all ranks. Each rank combines one part for all."""

import triton
import triton.language as tl

import tilenpu.language as dl
from tilenpu.ops._kernels.common import greater
from tilenpu.ops._kernels.links import (
    MOST_PROGRAMS,
    RANKS,
    announce,
    await_invitation,
    await_slots,
    copy,
    invite,
    rank_at,
    unspecialised,
)

_TILE = tl.constexpr(4096)


@triton.jit
def _widened(x):
    if x.dtype.primitive_bitwidth < 32:
        x = x.to(tl.int32 if x.dtype.is_int() else tl.float32)
    return x


@triton.jit
def _combine(a, b, OP: tl.constexpr):
    if OP == "prod":
        return a * b
    if OP == "min":
        return tl.minimum(a, b, tl.PropagateNan.ALL)
    if OP == "max":
        return greater(a, b)
    if OP == "band":
        return a & b
    if OP == "bor":
        return a | b
    if OP == "bxor":
        return a ^ b
    return a + b


@triton.jit
def _finish(total, size, OP: tl.constexpr):
    if OP == "avg":
        total = total // size.to(total.dtype) if total.dtype.is_int() else total / size
    return total


@triton.jit
def total_of(inbox, inside, part, size, OP: tl.constexpr):
    """Of the values that are `part` apart, in the order of the ranks."""
    total = _widened(tl.load(inbox, inside))
    for source in range(1, size):
        total = _combine(total, _widened(tl.load(inbox + source * part, inside)), OP)
    return _finish(total, size, OP)


@triton.jit
def _deal(x, count, piece, inbox, signals, group, me, stamp):
    """Program (peer, lane) sends the peer a lane of its part, and waits for all of that lane.

    A lane has a piece for each peer. This returns the length of a part, and where the program's
    piece begins.
    """
    peer, lane, size = tl.program_id(0), tl.program_id(1), tl.num_programs(0)
    rank, span = rank_at(group, peer), size * piece
    part, begin = tl.num_programs(1) * span, lane * span
    invite(signals, lane, rank, stamp)
    await_invitation(signals, lane, rank, stamp)
    copy(dl.symm_at(inbox, rank) + me * part, x, begin, tl.minimum(begin + span, count))
    announce(signals, lane * RANKS + me, rank, stamp)
    await_slots(signals, lane * RANKS, size, stamp)
    return part, begin + peer * piece


@unspecialised()
def reduce_scatter(
    x, out, count, stride: tl.int64, piece, inbox, signals, group, me, stamp, OP: tl.constexpr
):
    x += tl.program_id(0) * stride
    part, begin = _deal(x, count, piece, inbox, signals, group, me, stamp)
    end = tl.minimum(begin + piece, count)
    for start in range(begin, end, _TILE):
        at = start + tl.arange(0, _TILE)
        tl.store(out + at, total_of(inbox + at, at < end, part, tl.num_programs(0), OP), at < end)


@triton.jit
def _reduce_for(first, takers, x, count, piece, inbox, results, signals, group, me, stamp, OP):
    """The result goes to so many positions, from the first."""
    peer, lane, size = tl.program_id(0), tl.program_id(1), tl.num_programs(0)
    span = size * piece
    theirs = peer * tl.num_programs(1) * span
    part, begin = _deal(x + theirs, count - theirs, piece, inbox, signals, group, me, stamp)
    end = tl.minimum(begin + piece, count - me * part)
    for start in range(begin, end, _TILE):
        at = start + tl.arange(0, _TILE)
        total = total_of(inbox + at, at < end, part, size, OP).to(x.dtype.element_ty)
        for turn in range(takers):
            rank = rank_at(group, first + (peer + turn) % takers)
            tl.store(dl.symm_at(results, rank) + me * part + at, total, at < end)
    slots = (MOST_PROGRAMS + lane * RANKS) * RANKS
    for turn in range(takers):
        announce(signals, slots + me * RANKS + peer, rank_at(group, first + turn), stamp)
    if first <= me and me < first + takers:
        await_slots(signals, slots + peer * RANKS, size, stamp)
        theirs += lane * span
        copy(x, results, theirs, tl.minimum(theirs + span, count))


@unspecialised()
def all_reduce_mesh(x, count, piece, inbox, results, signals, group, me, stamp, OP: tl.constexpr):
    size = tl.num_programs(0)
    _reduce_for(0, size, x, count, piece, inbox, results, signals, group, me, stamp, OP)


@unspecialised()
def reduce(x, count, piece, root, inbox, results, signals, group, me, stamp, OP: tl.constexpr):
    _reduce_for(root, 1, x, count, piece, inbox, results, signals, group, me, stamp, OP)


@unspecialised()
def all_reduce_ring(
    x, count, piece, size, inbox, results, signals, group, me, stamp, OP: tl.constexpr
):
    """Each program is a ring of its own, round which `size` pieces go twice. `inbox` is wide."""
    lane = tl.program_id(0)
    right, slots = rank_at(group, (me + 1) % size), lane * 2 * RANKS
    invite(signals, lane, rank_at(group, (me + size - 1) % size), stamp)
    await_invitation(signals, lane, right, stamp)
    for step in range(2 * size - 1):
        begin = (lane * size + (me + 2 * size - step) % size) * piece
        end = tl.minimum(begin + piece, count)
        if step > 0:
            await_slots(signals, slots + step - 1, 1, stamp)
        for start in range(begin, end, _TILE):
            at = start + tl.arange(0, _TILE)
            inside = at < end
            if step < size:
                total = _widened(tl.load(x + at, inside))
                if step > 0:
                    total = _combine(tl.load(inbox + at, inside), total, OP)
                if step < size - 1:
                    tl.store(dl.symm_at(inbox, right) + at, total, inside)
                else:
                    result = _finish(total, size, OP).to(x.dtype.element_ty)
                    tl.store(dl.symm_at(results, right) + at, result, inside)
                    tl.store(x + at, result, inside)
            else:
                passed = tl.load(results + at, inside)
                if step < 2 * size - 2:
                    tl.store(dl.symm_at(results, right) + at, passed, inside)
                tl.store(x + at, passed, inside)
        if step < 2 * size - 2:
            announce(signals, slots + step, right, stamp)
