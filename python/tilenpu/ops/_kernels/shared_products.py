"""Products whose cube cores go on multiplying while their vector cores use the links.

A signal is a fence for both kinds of core, so all signals come between steps. The cores would take
turns at an argument that both use in a step, so such steps alternate between two.
"""

import triton
import triton.language as tl

import tilenpu.language as dl
from tilenpu.ops._kernels.common import read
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
from tilenpu.ops._kernels.products import tile_of_product
from tilenpu.ops._kernels.reductions import total_of

_STRIDES = "a_row", "a_step", "b_step", "b_column"
_ROWS, _TILE = tl.constexpr(32), tl.constexpr(8192)


@triton.jit
def _product(a, b, bias, addend, top, left, m, n, k, strides, TM, TN, TK):
    rows, columns, start = top + tl.arange(0, TM), left + tl.arange(0, TN), None
    if bias is not None:
        start = tl.load(bias + columns[None, :], (columns < n)[None, :], 0.0)
    total = tile_of_product(a, b, rows, columns, m, n, k, *strides, TK, start)
    if addend is not None:
        inside = (rows < m)[:, None] & (columns < n)[None, :]
        total += read(addend + rows[:, None] * n + columns[None, :], inside)
    return total


@triton.jit
def _corner(tile, m, n, size, TM: tl.constexpr, TN: tl.constexpr):
    """Tiles share their operands in L2 in groups, and neighbours lie in `size` different parts."""
    bands, across = tl.cdiv(m, TM), tl.cdiv(n, TN)
    first, within = tile // (RANKS * across) * RANKS, tile % (RANKS * across)
    height = tl.minimum(bands - first, RANKS)
    turn = first + within % height
    band = turn % size * (bands // size) + tl.minimum(turn % size, bands % size) + turn // size
    return band.to(tl.int64) * TM, (within // height).to(tl.int64) * TN


@triton.jit
def _stage(place, tile):
    down, across = tl.arange(0, tile.shape[0]), tl.arange(0, tile.shape[1])
    tl.store(place + down[:, None] * tile.shape[1] + across[None, :], tile)


@triton.jit
def _copy_rows(to, staged, begin, end, n, width, TN: tl.constexpr):
    """From a dense tile to a matrix of `n` columns."""
    j = tl.arange(0, TN)[None, :]
    for row in range(begin, end, _ROWS):
        i = row + tl.arange(0, _ROWS)[:, None]
        values = tl.load(staged + i * TN + j, i < end)
        tl.store(to + i.to(tl.int64) * n + j, values, (i < end) & (j < width))


@triton.jit
def _greet(size, signals, group, stamp):
    """With the like of this program on each rank."""
    for peer in range(size):
        invite(signals, tl.program_id(0), rank_at(group, peer), stamp)
    for peer in range(size):
        await_invitation(signals, tl.program_id(0), rank_at(group, peer), stamp)


@triton.jit
def _meet(turn, size, signals, group, me, stamp):
    """None of them can be two turns ahead, so two sets of signals suffice."""
    slots = (2 * tl.program_id(0) + turn % 2) * RANKS
    for peer in range(size):
        announce(signals, slots + me, rank_at(group, peer), stamp + turn)
    await_slots(signals, slots, size, stamp + turn)


@unspecialised(*_STRIDES)
def matmul_reduce_scatter(
    a, b, bias, out, m, n, k, a_row, a_step, b_step, b_column, size, staged, inbox,
    signals, group, me, stamp, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """The vector core sends a tile's rows to their owners while the cube multiplies the next."""
    program, programs = tl.program_id(0), tl.num_programs(0)
    tiles, share = tl.cdiv(m, TM) * tl.cdiv(n, TN), m // size
    strides, part = (a_row, a_step, b_step, b_column), share.to(tl.int64) * n
    staged += program * TM * TN
    _greet(size, signals, group, stamp)
    for tile in range(program, tiles, programs):
        top, left = _corner(tile, m, n, size, TM, TN)
        _stage(staged, _product(a, b, bias, None, top, left, m, n, k, strides, TM, TN, TK))
        for peer in range(top // share, tl.cdiv(tl.minimum(top + TM, m), share)):
            ahead = (top - peer * share).to(tl.int32)
            theirs = dl.symm_at(inbox, rank_at(group, peer)) + me * part + ahead * n + left
            begin, end = tl.maximum(-ahead, 0), tl.minimum(share - ahead, TM)
            _copy_rows(theirs, staged, begin, end, n, n - left, TN)
    # Any program may add up any tile, so all must have finished, on all ranks.
    _meet(0, size, signals, group, me, stamp)
    announce(signals, 2 * MOST_PROGRAMS * RANKS + program, dl.rank(), stamp)
    await_slots(signals, 2 * MOST_PROGRAMS * RANKS, programs, stamp)
    for start in range(program * _TILE, part, programs * _TILE):
        at = start + tl.arange(0, _TILE)
        tl.store(out + at, total_of(inbox + at, at < part, part, size, "sum"), at < part)


@triton.jit
def _load_of(step, own, most, size, AREA: tl.constexpr):
    """The tiles that a program has in that step, their elements, and those for each rank."""
    count = tl.where(step < 0, 0, tl.minimum(tl.maximum(own - step * most, 0), most))
    return count, count * AREA, tl.cdiv(count * AREA, size * 128) * 128


@unspecialised(*_STRIDES)
def matmul_all_reduce(
    a, b, bias, addend, out, m, n, k, a_row, a_step, b_step, b_column, size, most, room,
    even, odd, inbox, results, signals, group, me, stamp,
    TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """Up to `most` tiles are multiplied, dealt out, added up and collected in successive steps.

    A program only meets its like on the other ranks. It has `room` in each buffer.
    """
    program, programs = tl.program_id(0), tl.num_programs(0)
    own = tl.cdiv(tl.cdiv(m, TM) * tl.cdiv(n, TN) - program, programs)
    strides, last = (a_row, a_step, b_step, b_column), tl.cdiv(own, most) + 2
    _greet(size, signals, group, stamp)
    for pair in range(0, last + 1, 2):
        for half in tl.static_range(2):
            step = pair + half
            filled, full = (2 * program + half) * room, (2 * program + 1 - half) * room
            count, _, _ = _load_of(step, own, most, size, TM * TN)
            for each in range(count):
                top, left = _corner((step * most + each) * programs + program, m, n, 1, TM, TN)
                total = _product(a, b, bias, addend, top, left, m, n, k, strides, TM, TN, TK)
                _stage((even, odd)[half] + program * room + each * TM * TN, total)

            _, used, piece = _load_of(step - 1, own, most, size, TM * TN)
            for turn in range(size):
                peer = (program + turn) % size
                theirs = dl.symm_at(inbox, rank_at(group, peer)) + filled + me * piece
                staged = (odd, even)[half] + program * room + peer * piece
                copy(theirs, staged, 0, tl.minimum(used - peer * piece, piece))

            _, used, piece = _load_of(step - 2, own, most, size, TM * TN)
            end = tl.minimum(used - me * piece, piece)
            for start in range(0, end, _TILE):
                at = start + tl.arange(0, _TILE)
                sums = total_of(inbox + full + at, at < end, piece, size, "sum")
                sums = sums.to(out.dtype.element_ty)
                for turn in range(size):
                    place = dl.symm_at(results, rank_at(group, (program + turn) % size))
                    tl.store(place + filled + me * piece + at, sums, at < end)

            count, _, _ = _load_of(step - 3, own, most, size, TM * TN)
            for each in range(count):
                tile = ((step - 3) * most + each) * programs + program
                top, left = _corner(tile, m, n, 1, TM, TN)
                done, height = results + full + each * TM * TN, tl.minimum(m - top, TM).to(tl.int32)
                _copy_rows(out + top * n + left, done, 0, height, n, n - left, TN)
            if step < last:
                _meet(step, size, signals, group, me, stamp)


@unspecialised("b_step", "b_column")
def all_gather_matmul(
    a, b, bias, out, gathered, m, n, k, b_step, b_column, height, size, even, odd,
    signals, group, me, stamp, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """A step sends `height` rows of each rank to all, and multiplies those of the step before."""
    program, programs = tl.program_id(0), tl.num_programs(0)
    peer, lane, lanes = program % size, program // size, programs // size
    rank, is_sender = rank_at(group, peer), lane < lanes
    share = height.to(tl.int64) * k
    if is_sender:
        invite(signals, lane, rank, stamp)
        await_invitation(signals, lane, rank, stamp)
    for pair in range(tl.cdiv(m, height) // 2 + 1):
        for half in tl.static_range(2):
            filled, full = (even, odd)[half], (odd, even)[half]
            first = (2 * pair + half).to(tl.int64) * height
            done, full = first - height, full + (pair + half - 1) * size * share
            if is_sender and first < m:
                theirs = dl.symm_at(filled, rank) + (pair * size + me) * share
                copy_share(theirs, a + first * k, tl.minimum(m - first, height) * k, lane, lanes)
            if done >= 0 and done < m:
                held = tl.minimum(m - done, height)
                if gathered is not None and is_sender:
                    place = gathered + (peer * m + done) * k
                    copy_share(place, full + peer * share, held * k, lane, lanes)
                bands, strides = size * tl.cdiv(held, TM), (k, 1, b_step, b_column)
                for tile in range(program, bands * tl.cdiv(n, TN), programs):
                    source, top, left = tile % size, tile % bands // size * TM, tile // bands * TN
                    own = full + source * share
                    total = _product(own, b, bias, None, top, left, held, n, k, strides, TM, TN, TK)
                    rows, columns = (
                        top + tl.arange(0, TM)[:, None],
                        left + tl.arange(0, TN)[None, :],
                    )
                    place = out + (source * m + done + rows) * n + columns
                    tl.store(place, total, (rows < held) & (columns < n))
            if first < m:
                # A program that is slow holds up no sender, so each step has signals of its own.
                slots = (2 * pair + half) * MOST_PROGRAMS
                if is_sender:
                    announce(signals, slots + lane * size + me, rank, stamp)
                await_slots(signals, slots, size * lanes, stamp)
