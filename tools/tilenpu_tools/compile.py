"""Compiles MLIR of any level, or a model, as bishengir-compile does."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

import tilenpu_dialects
from tilenpu._compile.lowering import choose_target, lower
from tilenpu._compile.options import COMPILE_MODES, Options
from tilenpu._compile.recognition import is_whole_program
from tilenpu._driver import collect_remarks
from tilenpu._driver.source import SPLIT_MARKER, Source
from tilenpu._hivm.levels import Level
from tilenpu._importers.formats import is_onnx
from tilenpu._importers.model import Model
from tilenpu._runtime.program import Program, compile_source, decode_input
from tilenpu._support.budget import collect_budgets, format_budgets
from tilenpu._support.errors import CompileError
from tilenpu._targets import Target
from tilenpu_tools._command import (
    STANDARD_STREAM,
    Parser,
    add_target_flag,
    command,
    print_diagnostics,
    read_input,
    write_output,
)
from tilenpu_tools._plugins import (
    add_insertion_flags,
    add_plugin_flag,
    insertions,
    load_plugins,
    print_help_with_plugins,
)
from tilenpu_tools._printing import Printing, add_printing_flags
from tilenpu_tools._vendor_flags import accept_others, add_vendor_flags, vendor_options

_EPILOG = "Other flags of bishengir-compile tune its own passes, and are accepted with a warning."


def _parser() -> Parser:
    parser = Parser(
        prog="tilenpu-compile",
        usage="%(prog)s FILE [FLAG ...]",
        description=__doc__,
        epilog=_EPILOG,
    )
    parser.add_argument(
        "file",
        nargs="?",
        help="a .mlir, .mlirbc, .ttir, .onnx or .pt2 file, or - for standard input",
    )
    add_target_flag(parser)
    parser.add_argument(
        "--emit", choices=["tile", "hivm", "llvm", "ascendc"], help="print this stage"
    )
    parser.add_argument(
        "-o",
        dest="output",
        metavar="OUT",
        help="the output (default: standard output with --emit, else NAME.tnpu for NAME.mlir)",
    )
    parser.add_switch("--support", help="list every op that cannot be compiled, and write nothing")
    parser.add_switch("--report", help="list each buffer, and the peak of each memory")
    parser.add_argument(
        "--compile-mode", choices=COMPILE_MODES, help="SIMD or SIMT (default: by chip)"
    )
    parser.add_argument("--num-warps", type=int, metavar="N", help="warps of a SIMT function")
    add_plugin_flag(parser)
    add_insertion_flags(parser)
    add_printing_flags(parser)
    add_vendor_flags(parser)
    return parser


@command
def main(words: list[str]) -> int:
    parser = _parser()
    flags, others = parser.parse_flags(words)
    load_plugins(flags)
    if flags.help:
        print_help_with_plugins(parser)
        return 0
    parser.require_file(flags)
    accept_others(others)
    given = {"compile_mode": flags.compile_mode, "num_warps": flags.num_warps, **insertions(flags)}
    options = Options.parse(vendor_options(flags, given))
    target = None if flags.target is None else Target.of(flags.target)
    data, file = read_input(flags.file)
    if flags.support and is_onnx(file):
        return _print_support(data, file, partial(compile_source, target=target, options=options))
    source = decode_input(data, file)
    if isinstance(source, Program):
        raise CompileError(f"{flags.file} is a saved program, which tilenpu-run runs")
    if flags.support:
        compile_source(source, target, options)
        print(f"{file}: every op can be compiled")
        return 0
    printing = Printing(flags)
    if flags.emit in ("tile", "hivm"):
        text = source.source if isinstance(source, Model) else source
        with collect_budgets() as planned:
            output = _stage(text, target, options, Level[flags.emit.upper()], printing).encode()
        report = format_budgets(chain(*planned.values()))
    else:
        program = compile_source(source, target, options, printing.instruments)
        print_diagnostics(program.remarks)
        output = program.ir(flags.emit).encode() if flags.emit else program.to_bytes()
        report = program.report()
    path = _output_path(flags)
    write_output(path, output)
    if flags.report:
        print(report, file=sys.stderr if path == STANDARD_STREAM else sys.stdout)
    printing.finish()
    return 0


def _print_support(data: bytes, file: str, build: Callable[[Model], Program]) -> int:
    from tilenpu._runtime.onnx_support import support_of

    support = support_of(data, file, build)
    for refusal in support.refusals:
        print(refusal)
    if not support.refusals:
        print(f"{file}: every op can be compiled")
        return 0
    if support.untried:
        print(f"not tried, as their operands have no types: {', '.join(support.untried)}")
    print(f"{file}: {len(support.refusals)} of {support.total} nodes cannot be compiled")
    return 1


def _stage(
    source: Source, target: Target | None, options: Options, wanted: Level, printing: Printing
) -> str:
    with tilenpu_dialects.context(), collect_remarks() as remarks:
        module = source.parse().operation
        target = choose_target(module, target)
        parts = [module]
        if is_whole_program(module):
            from tilenpu._runtime.host.build import split_into_kernels, take_kernels

            options = split_into_kernels(module, target, options, printing.instruments)
            parts = parts if wanted is Level.TILE else list(take_kernels(module).values())
        for part in parts:
            if wanted not in lower(part, target, options, printing.instruments):  # stops there
                raise CompileError(f"{source.file} is HIVM, so it has no 'tile' stage")
        print_diagnostics(remarks)
        return f"\n{SPLIT_MARKER}\n\n".join(
            printing.print_op(part).rstrip() + "\n" for part in parts
        )


def _output_path(flags: argparse.Namespace) -> str:
    if flags.output is not None:
        return str(flags.output)
    if flags.emit:
        return STANDARD_STREAM
    return "a.tnpu" if flags.file == STANDARD_STREAM else f"{Path(flags.file).stem}.tnpu"
