"""Prints the collectives' estimated bandwidth, the gain of fusing them, and the model's errors."""

import argparse
import time
from collections.abc import Callable, Sequence

import torch
from benchmarks import markdown
from benchmarks.collectives import boards, library

import tilenpu
from tilenpu import ops

_SIZES = {"8 KiB": 8 << 10, "128 KiB": 128 << 10, "2 MiB": 2 << 20, "64 MiB": 64 << 20}
_SHAPES = [boards.SHAPE, (4096, 4096, 1792), (4096, 1024, 4096)]


def _shrunk(shape: library.Shape, options: argparse.Namespace) -> library.Shape:
    m, k, n = (max(size // options.shrink, 1) for size in shape)
    return max(m // options.ranks, 1) * options.ranks, -(-k // 64) * 64, n


def bandwidth(options: argparse.Namespace) -> None:
    markdown.heading("Bus GB/s (us)", *library.COLLECTIVES)
    for label, size in _SIZES.items():
        if size * options.shrink <= max(_SIZES.values()):
            where = options.ranks, options.chip, size
            cells = (library.bandwidth(name, *where) for name in library.COLLECTIVES)
            markdown.row(label, *(f"{rate:.1f} ({us:.0f})" for us, rate in cells))


def products(options: argparse.Namespace) -> None:
    markdown.heading("Operator", "M x K x N", "In turn, us", "Fused, us", "Gain")
    for name in library.IN_TURN:
        for shape in dict.fromkeys(_shrunk(each, options) for each in _SHAPES):
            where = name, options.ranks, options.chip, shape
            apart, fused = (library.product(*where, is_fused) for is_fused in (False, True))
            cells = f"{apart:.0f}", f"{fused:.0f}", f"{apart / fused:.2f}"
            markdown.row(f"`{name}`", " x ".join(f"{size:,}" for size in shape), *cells)


def errors(options: argparse.Namespace) -> None:
    def row(label: str, measured: float, estimate: float, ours: str = "") -> None:
        cells = (f"{each:.{2 if measured < 20 else 0}f}" for each in (measured, estimate))
        markdown.row(label, *cells, f"{estimate / measured - 1:+.0%}", ours)

    markdown.heading("Kernel", "Measured, us", "Rebuilt, us", "Error", "The library, us")
    for size, ticks in boards.READS.items():
        row(f"910B: one core reads {size >> 10:,} KiB", ticks / 50, boards.remote_read(size))
    shape = _shrunk(boards.SHAPE, options)
    for name, board in boards.BOARDS.items():
        times = board.measured, boards.gemm_ar(board, shape), boards.in_library(board, shape)
        parts = "the product", "its all-reduce", "both at once"
        for part, measured, estimate, ours in zip(parts, *times, strict=True):
            row(f"{name}: {part}", measured, estimate, f"{ours:.0f}")


def host(options: argparse.Namespace) -> None:
    a, b, _ = library.factors((max(1024 // options.shrink, 1),) * 3)
    works: dict[str, Callable[[], object]] = {
        f"`matmul` of {len(a):,} cubed, and `all_reduce`": lambda: ops.all_reduce(ops.matmul(a, b)),
        "`all_reduce` of its result alone": lambda: ops.all_reduce(a.clone()),
        "`all_reduce` of one number": lambda: ops.all_reduce(torch.ones(1)),
    }

    def seconds(ranks: int, work: Callable[[], object]) -> float:
        node, times = tilenpu.node(ranks, options.chip), []
        for _ in range(4):
            start = time.process_time()
            node.run(lambda rank: [work() for _ in range(5)])
            times.append((time.process_time() - start) / 5)
        return min(times)

    markdown.heading("Each rank's work", "One rank, ms", f"{options.ranks} ranks, ms", "Ratio")
    for label, work in works.items():
        one, many = seconds(1, work), seconds(options.ranks, work)
        markdown.row(label, f"{one * 1e3:.1f}", f"{many * 1e3:.1f}", f"{many / one:.1f}")


TABLES = {table.__name__: table for table in (bandwidth, products, errors, host)}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=TABLES, help="only this one")
    parser.add_argument("--chip", default="Ascend910B1", help="for all tables but the errors")
    parser.add_argument("--ranks", type=int, default=8, help="likewise")
    parser.add_argument("--shrink", type=int, default=1, help="divides the sizes, to try it out")
    options = parser.parse_args(arguments)
    for name in [options.table] if options.table else TABLES:
        TABLES[name](options)
        print()


if __name__ == "__main__":
    main()
