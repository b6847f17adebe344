"""Compiles Triton, tile or unfinished HIVM IR, as bishengir-compile does."""

import argparse
import sys
from itertools import chain
from pathlib import Path
from typing import Any

import tilenpu_dialects
from tilenpu._budget import collect_budgets, format_budgets
from tilenpu._diagnostics import Diagnostic
from tilenpu._driver import collect_remarks
from tilenpu._driver.pipeline_text import BOOLEANS
from tilenpu._driver.source import Source
from tilenpu._errors import CompileError
from tilenpu._lowering import Level, choose_target, lower
from tilenpu._options import COMPILE_MODES, Options
from tilenpu._program import compile_source
from tilenpu._targets import Target, target_named
from tilenpu_tools._command import (
    STANDARD_STREAM,
    Parser,
    Printing,
    command,
    print_diagnostics,
    read_input,
    write_output,
)

# Flags of bishengir-compile that are options of ours.
_VENDOR_OPTIONS = {
    "enable-auto-multi-buffer": "multibuffer",
    "enable-hivm-inject-barrier-all-sync": "inject_barrier_all",
}
# Those that say what the input is, which the input shows.
_VENDOR_INPUT_FLAGS = (
    "enable-hfusion-compile",
    "enable-hivm-compile",
    "enable-triton-kernel-compile",
)
# How the others start. They tune passes that are not ours.
_VENDOR_PREFIXES = (
    *("enable-", "disable-", "ensure-", "limit-auto-", "tile-mix-", "hfusion-", "hivmc-"),
    *("append-bisheng-options", "block-dim", "cube-tiling-tuning", "link-aicore-bitcode"),
    *("mlir-disable-threading", "save-temps", "set-workspace-multibuffer"),
)

_EPILOG = """flags of bishengir-compile:
  --enable-auto-multi-buffer[=BOOL]             overlap copies and computation (default: true)
  --enable-hivm-inject-barrier-all-sync[=BOOL]  a barrier after every op, for debugging
  Those that tune its own passes are accepted with a warning."""


def _parser() -> Parser:
    parser = Parser(prog="tilenpu-compile", description=__doc__, epilog=_EPILOG)
    parser.add_argument("file", help="a .mlir or .ttir file, or - for standard input")
    parser.add_argument("--target", metavar="NAME", help="default: the module's, or Ascend910B1")
    parser.add_argument("--emit", choices=["tile", "hivm", "llvm"], help="print this stage")
    parser.add_argument(
        "-o",
        dest="output",
        metavar="OUT",
        help="default: standard output with --emit, and otherwise NAME.tnpu for NAME.mlir",
    )
    parser.add_argument(
        "--report",
        action="store_true",
        help="list each buffer, and the peak of each memory",
    )
    parser.add_argument("--compile-mode", choices=COMPILE_MODES, help="default: simd")
    parser.add_argument("--num-warps", type=int, metavar="N", help="warps of a SIMT function")
    parser.add_printing_flags()
    return parser


@command
def main(words: list[str]) -> int:
    parser = _parser()
    flags, vendor_flags = parser.parse_flags(words)
    options = Options.parse(
        {"compile_mode": flags.compile_mode, "num_warps": flags.num_warps}
        | _vendor_options(vendor_flags)
    )
    target = None if flags.target is None else target_named(flags.target)
    source = Source.decode(*read_input(flags.file))
    printing = Printing(flags)
    if flags.emit in ("tile", "hivm"):
        with collect_budgets() as planned:
            output = _stage(source, target, options, Level[flags.emit.upper()], printing).encode()
        report = format_budgets(chain(*planned.values()))
    else:
        program = compile_source(source, target, options, printing.instruments)
        print_diagnostics(program.remarks)
        output = program.ir("llvm").encode() if flags.emit else program.to_bytes()
        report = program.report()
    path = _output_path(flags)
    write_output(path, output)
    if flags.report:
        print(report, file=sys.stderr if path == STANDARD_STREAM else sys.stdout)
    printing.finish()
    return 0


def _vendor_options(flags: list[tuple[str, str]]) -> dict[str, Any]:
    options = {}
    for name, value in flags:
        if name in _VENDOR_OPTIONS:
            if value.lower() not in BOOLEANS:
                raise CompileError(f"--{name} takes true or false, not '{value}'")
            options[_VENDOR_OPTIONS[name]] = BOOLEANS[value.lower()]
        elif not name.startswith(_VENDOR_PREFIXES):
            raise CompileError(f"unknown flag '--{name}'")
        elif name not in _VENDOR_INPUT_FLAGS:
            print_diagnostics([Diagnostic("warning", f"--{name} changes nothing here")])
    return options


def _stage(
    source: Source, target: Target | None, options: Options, wanted: Level, printing: Printing
) -> str:
    with tilenpu_dialects.context(), collect_remarks() as remarks:
        module = source.parse().operation
        for level in lower(module, choose_target(module, target), options, printing.instruments):
            if level is wanted:
                print_diagnostics(remarks)
                return printing.print_op(module).rstrip() + "\n"
            if level > wanted:
                break
    raise CompileError(f"{source.file} is HIVM, so it has no 'tile' stage")


def _output_path(flags: argparse.Namespace) -> str:
    if flags.output is not None:
        return str(flags.output)
    if flags.emit:
        return STANDARD_STREAM
    return "a.tnpu" if flags.file == STANDARD_STREAM else f"{Path(flags.file).stem}.tnpu"
