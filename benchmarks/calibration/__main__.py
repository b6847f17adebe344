"""Prints the timing model's estimates beside published measurements, as Markdown tables."""

import argparse
import functools
import re
import statistics
import warnings

import tilenpu
from tilenpu._profile.profile import Profile

from .rows import ROWS, SPLITS, Build, Row


@functools.cache
def _profile(build: Build, target: str) -> tuple[Profile, float]:
    rebuilt = build(target)
    with tilenpu.device(target, timing=True) as device:
        rebuilt.launch()
    return device.launches[-1]._timed(), rebuilt.scale


def estimate(row: Row) -> float:
    """In microseconds."""
    profile, scale = _profile(row.build, row.target)
    if row.measures in ("task", "kernel"):
        cycles = profile.cycles * scale + (profile.launch_cycles if row.measures == "task" else 0)
    else:
        (busy,) = (use.busy for use in profile.pipes if use.pipe.name == row.measures)
        cycles = busy * scale
    return profile.to_microseconds(cycles)


def print_table(split: str, rows: list[Row]) -> None:
    print("| Chip | Kernel | Measured, us | Estimated, us | Error |\n|---|---|--:|--:|--:|")
    errors = []
    for row in rows:
        time = estimate(row)
        errors.append(time / row.microseconds - 1)
        chip = row.target.removeprefix("Ascend").partition("_")[0]
        name = row.name + ("" if row.measures in ("task", "kernel") else f": pipe {row.measures}")
        figures = f"{row.microseconds:,.1f} | {time:,.1f} | {errors[-1]:+.1%}"
        print(f"| {chip} | {name} | {figures} |", flush=True)
    sizes = list(map(abs, errors))
    summary = f"median error {statistics.median(sizes):.1%}, worst {max(sizes):.1%}"
    print(f"\n{len(rows)} {split} rows: {summary}.\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("-k", default="", metavar="REGEX", help="only rows whose name matches")
    parser.add_argument(
        "--only", choices=SPLITS, help="one table; fit with --only=fitted, to keep the rest unseen"
    )
    flags = parser.parse_args()
    warnings.filterwarnings("ignore", "the grid has more than")
    for split in [flags.only] if flags.only else SPLITS:
        if rows := [row for row in ROWS if row.split == split and re.search(flags.k, row.name)]:
            print_table(split, rows)


if __name__ == "__main__":
    main()
