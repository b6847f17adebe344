"""Prints each kernel's estimated time over the least that its work could take on the chip."""

import argparse
import os
import re
import statistics
import warnings
from collections.abc import Callable, Sequence

import torch
from benchmarks import markdown
from benchmarks.efficiency import dots, kernels
from benchmarks.efficiency.work import Work, least_microseconds

import tilenpu

CHIPS = {"910B": "Ascend910B1", "950": "Ascend950PR_9589"}
KINDS = {"vector": kernels.WORKS, "dots": dots.WORKS}


def ratio(work: Work, chip: str, keep_tiles: bool, report: bool) -> float:
    for output, _ in work.outputs:
        output.zero_()
    with tilenpu.device(chip, timing=True) as device:
        work.launch(keep_tiles=keep_tiles)
    for output, expected in work.outputs:
        torch.testing.assert_close(
            output, expected.to(output.dtype), rtol=work.tolerance, atol=work.tolerance
        )
    [launch] = device.launches
    if report:
        print(launch.report())
    return launch.microseconds / least_microseconds(work, chip)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only kernels whose names match")
    parser.add_argument("--kind", choices=KINDS, help="only kernels without, or with, a dot")
    parser.add_argument("--tokens", type=int, default=4096, help="scales every kernel's work")
    parser.add_argument("--report", action="store_true", help="print the profiles too")
    options = parser.parse_args(arguments)
    os.environ.setdefault("TRITON_DEFAULT_BACKEND", "tilenpu")
    warnings.filterwarnings("ignore", "the grid has more than")
    for kind in [options.kind] if options.kind else KINDS:
        if works := [each for each in KINDS[kind] if re.search(options.k, each.__name__)]:
            print_table(works, options.tokens, options.report)


def print_table(works: Sequence[Callable[[int], Work]], tokens: int, report: bool) -> None:
    columns = [(name, keep_tiles) for name in CHIPS for keep_tiles in (False, True)]
    markdown.heading("Kernel", *(f"{name}, tiles kept" if kept else name for name, kept in columns))
    rows = []
    for make in works:
        torch.manual_seed(0)
        work = make(tokens)
        rows.append([ratio(work, CHIPS[name], kept, report and not kept) for name, kept in columns])
        markdown.row(str(make.__doc__), *(f"{each:.2f}" for each in rows[-1]))
    means = map(statistics.geometric_mean, zip(*rows, strict=True))
    markdown.row("Geometric mean", *(f"{each:.2f}" for each in means))
    print()


if __name__ == "__main__":
    main()
