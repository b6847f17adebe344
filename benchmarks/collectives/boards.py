"""Rebuilds what hw-native-sys/pto-isa@3186c38 measured on boards, in kernels/manual."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from benchmarks.collectives.library import Shape, factors, microseconds

import tilenpu
import tilenpu.language as dl

SHAPE = 5416, 6144, 1408
TM, TN, HALF = tl.constexpr(128), tl.constexpr(256), tl.constexpr(64)
_SIGNAL, _SENDERS = tl.constexpr(16), 24


class Board(NamedTuple):
    chip: str
    ranks: int
    cube_blocks: int
    measured: tuple[float, float, float]
    """The microseconds of gemm_ar's product, of its all-reduce, and of both on two streams."""


BOARDS = {
    "8 x 910B": Board("Ascend910B1", 8, 24, (368.1, 437.3, 560.6)),
    "2 x 950PR": Board("Ascend950PR_9589", 2, 32, (323.2, 530.8, 580.2)),
}
READS = {4 << 10: 36.28, 64 << 10: 579.62, 4 << 20: 37924.12}
"""tget_bandwidth's ticks of 50 MHz, by bytes."""


@triton.jit
def fetch(out, source, n):
    """One core, and each transfer waits for the one before."""
    for start in range(0, n, 1024):
        at = start + tl.arange(0, 1024)
        tl.store(out + at, tl.load(dl.symm_at(source, 1) + at))
        tl.debug_barrier()


def remote_read(size: int) -> float:
    """What so many more bytes add to a launch, as the original times a loop after a warm-up."""

    def work(rank, n):
        source, out = rank.zeros(n, torch.float32), rank.zeros(n, torch.float32)
        if rank.index == 0:
            fetch[(1,)](out, source, n)

    node = tilenpu.node(2, "Ascend910B1", timing=True)
    for n in (4096, 4096 + size // 4):
        node.run(work, n)
    first, second = node.launches
    return second.microseconds - first.microseconds


@triton.jit
def _first_of(queue, tiles, queues):
    return queue * (tiles // queues) + tl.minimum(queue, tiles % queues)


@triton.jit
def _zigzag(tile, across):
    """Odd rows of tiles run backwards. This is its own inverse."""
    row, column = tile // across, tile % across
    return row * across + tl.where(row % 2 == 1, across - 1 - column, column)


@triton.jit
def multiply(a, b, out, ready, tiles, across, k):
    """A block has a run of tiles, and says when each is stored. All sizes are whole tiles."""
    block, blocks, depth = tl.program_id(0), tl.num_programs(0), tl.arange(0, 64)
    for turn in range(_first_of(block, tiles, blocks), _first_of(block + 1, tiles, blocks)):
        tile = _zigzag(turn, across)
        rows = (tile // across * TM + tl.arange(0, TM))[:, None]
        columns = (tile % across * TN + tl.arange(0, TN))[None, :]
        total = tl.zeros((TM, TN), tl.float32)
        for done in range(0, k, 64):
            left = tl.load(a + rows * k + done + depth[None, :])
            total = tl.dot(left, tl.load(b + columns * k + done + depth[:, None]), total)
        tl.store(out + rows * across * TN + columns, total)
        dl.notify(ready + turn * _SIGNAL, dl.rank())


@triton.jit
def _half_of(tile, half, across):
    rows = tile // across * TM + half * HALF + tl.arange(0, HALF)
    return rows[:, None] * across * TN + tile % across * TN + tl.arange(0, TN)[None, :]


@triton.jit
def add_up(product, sums, ready, counts, tiles, across, queues):
    """Half tiles are added atomically at their owner, which sends the sum to all once it is whole.

    The original polls for whichever sum is whole. Here each is sent a step after it should be.
    """
    block, blocks, me, ranks = tl.program_id(0), tl.num_programs(0), dl.rank(), dl.num_ranks()
    for step in range(tl.cdiv(tiles, queues) + 1):
        for queue in range(block, queues, blocks):
            turn = _first_of(queue, tiles, queues) + step
            if turn < _first_of(queue + 1, tiles, queues):
                dl.wait(ready + turn * _SIGNAL, 1)
                tile = _zigzag(turn, across)
                for half in range(2):
                    at = _half_of(tile, half, across)
                    tl.atomic_add(dl.symm_at(sums, tile % ranks) + at, tl.load(product + at))
                    dl.notify(counts + (2 * tile + half) * _SIGNAL, tile % ranks, 1, "add")
        for own in range(blocks - 1 - block, 2 * tl.cdiv(tiles - me, ranks), blocks):
            tile, longer = own // 2 * ranks + me, tiles % queues * (tiles // queues + 1)
            turn = _zigzag(tile, across)
            later = (turn - longer) % tl.maximum(tiles // queues, 1)
            if tl.where(turn < longer, turn % (tiles // queues + 1), later) == step - 1:
                dl.wait(counts + (2 * tile + own % 2) * _SIGNAL, 1, waitValue=ranks)
                at = _half_of(tile, own % 2, across)
                for peer in range(ranks - 1):
                    rank = (me + 1 + (own + peer) % (ranks - 1)) % ranks
                    tl.store(dl.symm_at(sums, rank) + at, tl.load(sums + at))


def gemm_ar(board: Board, shape: Shape) -> tuple[float, float, float]:
    """Estimates of the board's three times."""
    m, k, n = triton.cdiv(shape[0], 128) * 128, shape[1], triton.cdiv(shape[2], 256) * 256
    (a, b, expected), tiles = factors((m, k, n)), m // 128 * (n // 256)

    def work(rank, multiplies, adds):
        sums = rank.zeros((m, n), torch.float16)
        ready, counts = (rank.zeros(each * tiles * 16, torch.int32) for each in (1, 2))
        product, side = torch.empty_like(expected), rank.stream()
        if not multiplies:
            product.copy_(expected), ready.fill_(1)
        if adds:
            arguments = product, sums, ready, counts, tiles, n // 256, board.cube_blocks
            side.enqueue(add_up[(_SENDERS,)], *arguments)
        if multiplies:
            multiply[(board.cube_blocks,)](a, b, product, ready, tiles, n // 256, k)
        side.synchronize()
        rank.barrier()
        assert torch.equal(*((sums, expected * rank.size) if adds else (product, expected)))

    def time(ranks: int, *parts: bool) -> float:
        node = tilenpu.node(ranks, board.chip, timing=True)
        node.run(work, *parts)
        return max(launch.microseconds for launch in node.launches)

    return time(1, True, False), time(board.ranks, False, True), time(board.ranks, True, True)


def in_library(board: Board, shape: Shape) -> tuple[float, float, float]:
    """The same three with `tilenpu.ops`, which pads nothing."""
    (a, b, expected), ops = factors(shape), tilenpu.ops
    return (
        microseconds(1, board.chip, lambda me: ops.matmul(a, b)),
        microseconds(board.ranks, board.chip, lambda me: ops.all_reduce(expected.clone())),
        microseconds(board.ranks, board.chip, lambda me: ops.matmul_all_reduce(a, b)),
    )
