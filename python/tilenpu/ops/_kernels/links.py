"""How the kernels of a group of ranks hand each other data.

A rank writes into the memory of another only once that has said that it is in the same launch.
So each launch may lay out the inboxes as it likes, and no signal is overtaken by the next. Every
signal is set to the launch's `stamp`, which no earlier launch has had.
"""

import triton
import triton.language as tl

import tilenpu.language as dl

SIGNAL = tl.constexpr(16)
"""Words from one signal to the next."""
RANKS = tl.constexpr(8)
MOST_PROGRAMS = tl.constexpr(64)


def unspecialised(*strides, debug=None):
    """A `triton.jit` that serves all sizes and groups. It only tells strides of 1 from others."""

    def jit(function):
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        free = [name for name in names if not name.isupper() and name not in strides]
        return triton.jit(
            function, do_not_specialize=free, do_not_specialize_on_alignment=strides, debug=debug
        )

    return jit


@triton.jit
def rank_at(group, position):
    return (group >> 3 * position) & 7


@triton.jit
def invite(signals, lane, rank, stamp):
    """Lets that rank write into this one's inboxes."""
    dl.notify(signals + (lane * RANKS + dl.rank()) * SIGNAL, rank, stamp)


@triton.jit
def await_invitation(signals, lane, rank, stamp):
    dl.wait(signals + (lane * RANKS + rank) * SIGNAL, 1, waitValue=stamp)


@triton.jit
def announce(signals, slot, rank, stamp):
    """Tells a rank, which must be in this launch, that the program's writes have landed."""
    dl.notify(signals + (MOST_PROGRAMS * RANKS + slot) * SIGNAL, rank, stamp)


@triton.jit
def await_slots(signals, first, count, stamp):
    dl.wait(signals + (MOST_PROGRAMS * RANKS + first) * SIGNAL, count, waitValue=stamp)


@triton.jit
def copy(to, source, begin, end):
    TILE: tl.constexpr = 8 * 32768 // source.dtype.element_ty.primitive_bitwidth
    for start in range(begin, end, TILE):
        at = start + tl.arange(0, TILE)
        tl.store(to + at, tl.load(source + at, at < end), at < end)


@triton.jit
def copy_share(to, source, count, lane, lanes):
    share = tl.cdiv(count, 512 * lanes) * 512
    copy(to, source, lane * share, tl.minimum(lane * share + share, count))
