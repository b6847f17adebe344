"""Runs passes over MLIR, as mlir-opt does."""

import argparse
import runpy

import tilenpu_dialects
from tilenpu._diagnostics import Diagnostic
from tilenpu._driver import Step, collect_remarks, run_pipeline
from tilenpu._driver.expectations import mismatches
from tilenpu._driver.passes import registered_passes
from tilenpu._driver.pipeline_text import describe_values, parse_pass, parse_pipeline, spell_value
from tilenpu._driver.source import SPLIT_MARKER, Source
from tilenpu._errors import CompileError, InternalError
from tilenpu_dialects.mlir import ir
from tilenpu_tools._command import (
    STANDARD_STREAM,
    Parser,
    Printing,
    command,
    print_diagnostics,
    print_error,
    read_input,
    write_output,
)
from tilenpu_tools._python_errors import python_error


def _parser() -> Parser:
    parser = Parser(
        prog="tilenpu-opt",
        usage="%(prog)s [FILE] [--PASS[=OPTIONS] ...] [FLAG ...]",
        description=__doc__,
        add_help=False,
    )
    parser.add_argument("file", nargs="?", default=STANDARD_STREAM, help="default: standard input")
    parser.add_switch("-h", "--help", help="show the flags and the passes, and exit")
    parser.add_argument("-o", dest="output", metavar="FILE", default=STANDARD_STREAM, help="output")
    parser.add_argument("-p", "--pass-pipeline", metavar="TEXT", help="'builtin.module(PASS,...)'")
    parser.add_argument(
        "--load-pass-plugin",
        metavar="FILE.py",
        action="append",
        default=[],
        help="register the passes that a Python file defines",
    )
    parser.add_switch("--split-input-file", help=f"process each part between '{SPLIT_MARKER}'")
    parser.add_switch("--verify-diagnostics", help="check 'expected-error {{...}}' comments")
    parser.add_switch("--allow-unregistered-dialect", help="accept ops of unknown dialects")
    parser.add_printing_flags()
    return parser


@command
def main(words: list[str]) -> int:
    parser = _parser()
    flags, pass_flags = parser.parse_flags(words)
    with tilenpu_dialects.context():
        for plugin in flags.load_pass_plugin:
            _load_plugin(plugin)
        if flags.help:
            print(parser.format_help(), _describe_passes(), sep="\n")
            return 0
        ir.Context.current.allow_unregistered_dialects = flags.allow_unregistered_dialect
        steps = _steps(flags.pass_pipeline, pass_flags)
        source = Source.decode(*read_input(flags.file))
        printing = Printing(flags)
        parts = source.split() if flags.split_input_file else [source]
        outputs, verdicts = zip(*(_process(p, steps, flags, printing) for p in parts), strict=True)
    if all(verdicts) or flags.output == STANDARD_STREAM:
        write_output(flags.output, f"{SPLIT_MARKER}\n".join(outputs).encode())
    printing.finish()
    return 0 if all(verdicts) else 1


def _steps(pipeline: str | None, pass_flags: list[tuple[str, str]]) -> list[Step]:
    steps = [parse_pass(name, options) for name, options in pass_flags]
    if pipeline is None:
        return steps
    if steps:
        raise CompileError("--pass-pipeline cannot be used with individual pass flags")
    return parse_pipeline(pipeline)


def _process(
    source: Source, steps: list[Step], flags: argparse.Namespace, printing: Printing
) -> tuple[str, bool]:
    """Prints the diagnostics of one input. Returns its output, and whether all went well."""
    output = ""
    errors: list[Diagnostic] = []
    with collect_remarks() as remarks:
        try:
            with printing.timer("Parser"):
                module = source.parse()
            run_pipeline(module, steps, verify_each=True, instruments=printing.instruments)
            with printing.timer("Output"):
                output = printing.print_op(module.operation).rstrip() + "\n"
        except InternalError as error:  # no comment can expect our own bug
            print_error(error)
            return output, False
        except CompileError as error:
            errors = [error.diagnostic]
    if flags.verify_diagnostics:
        errors = mismatches(source.text, source.file, remarks + errors)
    else:
        print_diagnostics(remarks)
    print_diagnostics(errors)
    return output, not errors


def _load_plugin(path: str) -> None:
    try:
        runpy.run_path(path)
    except Exception as error:
        raise python_error(error) from None


def _describe_passes() -> str:
    lines = ["passes (MLIR's own, such as --canonicalize and --cse, work too):"]
    for name, pass_type in registered_passes().items():
        lines += [f"  --{name}", f"        {pass_type.summary()}"]
        for key, field in pass_type.options().items():
            lines.append(
                f"        {key}={describe_values(field.default)}: {field.metadata.get('help', '')}"
                f" (default: {spell_value(field.default)})"
            )
    return "\n".join(lines)
