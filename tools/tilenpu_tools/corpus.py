"""Prints the estimated cycles of a corpus of kernels, before and after a change of passes."""

import os
import statistics
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import tilenpu_dialects
from tilenpu._compile.options import COMPILE_MODES, Options
from tilenpu._corpus.cases import CASES, Case
from tilenpu._corpus.measure import Measurement, measure
from tilenpu._driver.child import in_child
from tilenpu._driver.edits import INSTEAD, KINDS
from tilenpu._driver.pipeline_text import parse_passes
from tilenpu._support.errors import Error
from tilenpu._support.files import write_whole
from tilenpu._targets import Target, environment_target
from tilenpu_tools._command import Parser, add_target_flag, command
from tilenpu_tools._plugins import (
    add_insertion_flags,
    add_plugin_flag,
    insertions,
    load_plugins,
    print_help_with_plugins,
)


def _parser() -> Parser:
    parser = Parser(
        prog="tilenpu-corpus", usage="%(prog)s [KERNEL ...] [FLAG ...]", description=__doc__
    )
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help="default: all")
    parser.add_switch("--list", help="describe the kernels")
    add_target_flag(parser, default="TILENPU_TARGET")
    parser.add_argument(
        "--compile-mode", choices=COMPILE_MODES, help="SIMD or SIMT (default: by chip)"
    )
    add_plugin_flag(parser)
    add_insertion_flags(parser)
    parser.add_argument(
        "--without", metavar="PASS", action="append", default=[], help="leave a pass out"
    )
    parser.add_argument(
        "--save-ir", type=Path, metavar="FOLDER", help="write each kernel as `tile` IR"
    )
    parser.add_argument(
        "--timeout", type=int, default=60, metavar="SECONDS", help="of one kernel (default: 60)"
    )
    return parser


@command
def main(words: list[str]) -> int:
    parser = _parser()
    flags, unknown = parser.parse_flags(words)
    load_plugins(flags)
    if flags.help:
        print_help_with_plugins(parser)
        return 0
    if unknown:
        raise Error(f"unknown flag '--{unknown[0][0]}'")
    if flags.timeout < 1:
        parser.error("--timeout must be positive")
    if strange := [name for name in flags.kernels if name not in CASES]:
        raise Error(f"the corpus has no '{strange[0]}'; its kernels are {', '.join(CASES)}")
    names = flags.kernels or list(CASES)
    if flags.list:
        print(*(f"{name:14}{CASES[name].__doc__}" for name in names), sep="\n")
        return 0
    target = environment_target() if flags.target is None else Target.of(flags.target)
    getattr(flags, INSTEAD).extend(f"{name}=" for name in flags.without)
    options = Options.parse({"compile_mode": flags.compile_mode, **insertions(flags)})
    options.mode_on(target)
    with tilenpu_dialects.context():
        for edit in options.edits:
            parse_passes(edit.passes)  # refuses an unknown pass once, and not for each kernel
    os.environ["TRITON_DEFAULT_BACKEND"] = "tilenpu"
    print(f"Estimated cycles on {target.name}, with values and the checker verified")
    print(f"{'kernel':14}{'before':>10}{'after':>10}{'change':>9}" if options.edits else "")
    ratios = [_row(name, target, options, flags.timeout, flags.save_ir) for name in names]
    if failures := ratios.count(None):
        raise Error(f"{failures} of {len(names)} kernels went wrong")
    if options.edits:
        print(f"{'geometric mean':34}{statistics.geometric_mean(filter(None, ratios)) - 1:+9.1%}")
    return 0


def _row(
    name: str, target: Target, options: Options, timeout: int, folder: Path | None
) -> float | None:
    """Prints one kernel's row. Returns the ratio of its cycles, or None if it went wrong."""
    case, row = CASES[name](np.random.default_rng(0)), f"{name:14}"
    try:
        before = measure(case, target, vars(options) | dict.fromkeys(KINDS, ()))
        row += f"{before.cycles:10,}"
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            write_whole(folder / f"{name}.mlir", before.stages["tile"].encode())
        after = _isolated(case, target, vars(options), timeout) if options.edits else before
    except Error as error:
        print(f"{row}{'FAILS':>10}", flush=True)
        print(error.diagnostic, file=sys.stderr)
        return None
    ratio = after.cycles / before.cycles
    if options.edits:
        is_same = after.stages["hivm"] == before.stages["hivm"]
        row += f"{after.cycles:10,}{ratio - 1:+9.1%}{'  same code' * is_same}"
    print(row, flush=True)
    return ratio


def _isolated(case: Case, target: Target, options: Mapping[str, Any], timeout: int) -> Measurement:
    """A user's pass may crash or hang, which must not end the table."""
    return in_child(lambda _: measure(case, target, options), timeout, shows_output=True)
