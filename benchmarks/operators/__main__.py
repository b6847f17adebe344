"""Prints each operator's estimated time, that over its limit, and the vendor's time on a board."""

import argparse
import re
import statistics
import warnings
from collections.abc import Sequence

import torch
from benchmarks import markdown
from benchmarks.efficiency.work import Work, least_microseconds
from benchmarks.operators import images
from benchmarks.operators.cases import CASES, Case

import tilenpu

CHIPS = {"910B2": "Ascend910B2", "950PR": "Ascend950PR_9589"}
"""As in cann-bench, and in the order of `Case.vendor`."""


def measure(case: Case, chip: str, check: bool, report: bool) -> tuple[float, float]:
    """The estimate for all its launches, and the limit, which allows for one."""
    with tilenpu.device(chip):
        call = case.prepare()
    with tilenpu.device(chip, timing=True, check=check) as device:
        results = call()
    results = [results] if isinstance(results, torch.Tensor) else results
    outputs = list(zip(results, case.expected, strict=True))
    for got, expected in outputs:
        is_float = got.is_floating_point()
        relative, absolute = (case.tolerance,) * 2 if is_float else (0, case.integer_tolerance)
        torch.testing.assert_close(got, expected.to(got.dtype), rtol=relative, atol=absolute)
    if report:
        print(*(launch.report() for launch in device.launches), sep="\n")
    work = Work(call, case.inputs, outputs, case.operations, case.products)
    return sum(launch.microseconds for launch in device.launches), least_microseconds(work, chip)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only cases whose names match")
    parser.add_argument("--images", action="store_true", help="the cases of image pre-processing")
    parser.add_argument("--chip", choices=CHIPS, help="only this chip")
    parser.add_argument("--shrink", type=int, default=1, help="divides the tokens or the batch")
    parser.add_argument("--check", action="store_true", help="run the checker too")
    parser.add_argument("--report", action="store_true", help="print the profiles too")
    options = parser.parse_args(arguments)
    warnings.filterwarnings("ignore", "the grid has more than")
    chips = [options.chip] if options.chip else list(CHIPS)
    columns = 2 if options.images else 3  # no case of images has a time from a board
    labels = (
        label for chip in chips for label in (f"{chip}, us", "Over limit", "Vendor, us")[:columns]
    )
    markdown.heading("Operator", *labels)
    ratios: dict[str, list[float]] = {chip: [] for chip in chips}
    cases = images.CASES if options.images else CASES
    for make in (each for each in cases if re.search(options.k, each.__name__)):
        torch.manual_seed(0)
        case, cells = make(lambda size: max(size // options.shrink, 1)), []
        vendor = dict(zip(CHIPS, case.vendor, strict=True)) if case.vendor else {}
        for chip in chips:
            estimate, limit = measure(case, CHIPS[chip], options.check, options.report)
            ratios[chip].append(estimate / limit)
            theirs = f"{vendor[chip]:.0f}" if vendor and options.shrink == 1 else ""
            cells += [f"{estimate:.0f}", f"{estimate / limit:.2f}", theirs][:columns]
        markdown.row(str(make.__doc__), *cells)
    means = (f"{statistics.geometric_mean(each):.2f}" for each in ratios.values() if each)
    markdown.row("Geometric mean", *(cell for mean in means for cell in ("", mean, "")[:columns]))


if __name__ == "__main__":
    main()
