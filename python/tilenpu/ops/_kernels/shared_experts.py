"""Moves the copies of tokens to the ranks of their experts, and back.

A rank's copies are sorted by expert, and `starts` says where those of each expert begin. The rows
that a rank receives are sorted by its own experts and then by sender, and end at `ends`.
"""

import triton
import triton.language as tl

import tilenpu.language as dl
from tilenpu.ops._kernels.links import (
    MOST_PROGRAMS,
    RANKS,
    announce,
    await_invitation,
    await_slots,
    copy,
    copy_share,
    invite,
    rank_at,
    unspecialised,
)
from tilenpu.ops._kernels.routing import MOST_EXPERTS

NO_EXPERT = tl.constexpr(MOST_EXPERTS.value - 1)
EXPERTS_AT_ONCE = tl.constexpr(8)
_BLOCK, _COLUMNS = tl.constexpr(1024), tl.constexpr(4096)


@unspecialised(debug=True)
def count_copies(experts, starts, n, count):
    own = tl.program_id(0) * EXPERTS_AT_ONCE + tl.arange(0, EXPERTS_AT_ONCE)
    ahead = tl.zeros((EXPERTS_AT_ONCE, _BLOCK), tl.int32)
    for first in range(0, n, _BLOCK):
        i = first + tl.arange(0, _BLOCK)
        expert = tl.load(experts + i, i < n, NO_EXPERT)
        is_known = (expert >= 0) & (expert < count) | (expert == NO_EXPERT)
        tl.device_assert(is_known, "an expert is out of range")
        ahead -= expert.to(tl.int32)[None, :] - own[:, None] >> 31
    tl.store(starts + own, tl.sum(ahead, 1), own <= count)


@triton.jit
def _swap_tables(table, length, tables, signals, group, me, stamp):
    """Gives program (peer, lane) its lane's tables, one of each rank."""
    peer, lane = tl.program_id(0), tl.program_id(1)
    rank = rank_at(group, peer)
    invite(signals, lane, rank, stamp)
    await_invitation(signals, lane, rank, stamp)
    tables += lane * RANKS * length
    copy(dl.symm_at(tables, rank) + me * length, table, 0, length)
    announce(signals, lane * RANKS + me, rank, stamp)
    await_slots(signals, lane * RANKS, tl.num_programs(0), stamp)
    return tables


@triton.jit
def _await_rows(signals, group, me, stamp):
    size = tl.num_programs(0)
    rank = rank_at(group, tl.program_id(0))
    announce(signals, MOST_PROGRAMS + tl.program_id(1) * size + me, rank, stamp)
    await_slots(signals, MOST_PROGRAMS, size * tl.num_programs(1), stamp)


@triton.jit
def _rows_ahead(tables, length, owner, local, e, sender):
    """How many rows the owner gets before those that the sender has for its experts `e`."""
    ahead = tl.zeros(e.shape, tl.int32)
    for source in range(tl.num_programs(0)):
        table = tables + source * length + owner * local
        ahead += tl.load(table + (source < sender) + e, e < local, 0) - tl.load(table)
    return ahead


@unspecialised(debug=True)
def dispatch_tokens(
    copies, starts, out, ends, width: tl.int64, local, room, tables, inbox,
    signals, group, me, stamp,
):  # fmt: skip
    """With every rank's `starts`, a sender knows where its rows belong."""
    peer, lane = tl.program_id(0), tl.program_id(1)
    size, lanes = tl.num_programs(0), tl.num_programs(1)
    length, theirs = size * local + 1, dl.symm_at(inbox, rank_at(group, peer))
    tables = _swap_tables(starts, length, tables, signals, group, me, stamp)
    for first in range(0, local, 64):
        e = first + tl.arange(0, 64)
        ahead = _rows_ahead(tables, length, peer, local, e, me)
        for expert in range(first, tl.minimum(first + 64, local)):
            begin = tl.load(starts + peer * local + expert)
            count = tl.load(starts + peer * local + expert + 1) - begin
            place = tl.sum(tl.where(e == expert, ahead, 0))
            tl.device_assert(place + count <= room, "a rank gets more rows than its capacity")
            copy_share(theirs + place * width, copies + begin * width, count * width, lane, lanes)
        if lane == 0:
            behind = _rows_ahead(tables, length, me, local, e, peer + 1)
            tl.store(ends + e * size + peer, behind, e < local)
    source = tl.arange(0, RANKS)
    own = tables + source * length + me * local
    total = tl.sum(tl.load(own + local, source < size, 0) - tl.load(own, source < size, 0))
    _await_rows(signals, group, me, stamp)
    copy_share(out, inbox, total * width, peer * lanes + lane, size * lanes)


@unspecialised(debug=True)
def combine_tokens(
    rows, ends, starts, places, weights, out, m, width: tl.int64, local, tables, inbox,
    signals, group, me, stamp, COPIES: tl.constexpr,
):  # fmt: skip
    """The inbox ends up sorted as the copies were."""
    peer, lane = tl.program_id(0), tl.program_id(1)
    size, lanes = tl.num_programs(0), tl.num_programs(1)
    length, theirs = size * local + 1, dl.symm_at(inbox, rank_at(group, peer))
    table = _swap_tables(starts, length, tables, signals, group, me, stamp) + peer * length
    place, end = tl.load(table + me * local), tl.load(table + me * local + local)
    for run in range(peer, size * local, size):
        begin = tl.load(ends + run - 1, run > 0, 0)
        count = tl.load(ends + run) - begin
        fitting = tl.minimum(count, end - place) * width
        copy_share(theirs + place * width, rows + begin * width, fitting, lane, lanes)
        place += count
        is_theirs = place == tl.load(table + me * local + run // size + 1)
        tl.device_assert(is_theirs, "the ranks do not combine the rows that they dispatched")
    live, blocks = tl.load(starts + length - 1), tl.cdiv(width, _COLUMNS).to(tl.int32)
    _await_rows(signals, group, me, stamp)
    for block in range(peer * lanes + lane, m * blocks, size * lanes):
        token, columns = block // blocks, block % blocks * _COLUMNS + tl.arange(0, _COLUMNS)
        total = tl.zeros((_COLUMNS,), tl.float32)
        for each in tl.static_range(COPIES):
            at = tl.load(places + token * COPIES + each)
            v = tl.load(inbox + at * width + columns, (columns < width) & (at < live), 0.0)
            weight = 1.0
            if weights is not None:
                weight = tl.load(weights + token * COPIES + each, at < live, 0.0).to(tl.float32)
            total += v.to(tl.float32) * weight
        tl.store(out + token * width + columns, total, columns < width)
