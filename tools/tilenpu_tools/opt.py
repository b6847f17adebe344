"""Runs passes over MLIR, as mlir-opt does."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import tilenpu_dialects
from tilenpu._driver import Step, collect_remarks, plugins, run_pipeline
from tilenpu._driver.bytecode import to_bytecode
from tilenpu._driver.expectations import mismatches
from tilenpu._driver.pipeline_text import UnknownPassError, parse_pass, parse_pipeline, spell_step
from tilenpu._driver.reproducers import ReproduceBugs, take_pipeline
from tilenpu._driver.runner import Instrument
from tilenpu._driver.source import SPLIT_MARKER, Source
from tilenpu._support.diagnostics import Diagnostic, SourceLine, note
from tilenpu._support.errors import CompileError, InternalError
from tilenpu._targets import Target, declare_target, declared_target, environment_target
from tilenpu_dialects.mlir import ir
from tilenpu_tools._command import (
    STANDARD_STREAM,
    Parser,
    add_target_flag,
    command,
    print_diagnostics,
    print_error,
    read_input,
    warn,
    write_output,
)
from tilenpu_tools._pipelines import PIPELINES, StandardPipeline
from tilenpu_tools._plugins import add_plugin_flag, describe_passes, load_plugins
from tilenpu_tools._printing import Printing, add_printing_flags

_PASSES = """passes (MLIR's own, such as --canonicalize and --cse, work too; so do the vendor's, as
--vendor-NAME, where ascendnpu-ir is installed):"""


def _parser() -> Parser:
    parser = Parser(
        prog="tilenpu-opt",
        usage="%(prog)s [FILE] [--PASS[=OPTIONS] ...] [FLAG ...]",
        description=__doc__,
    )
    parser.add_argument("file", nargs="?", default=STANDARD_STREAM, help="default: standard input")
    parser.add_argument(
        "-o", dest="output", metavar="FILE", default=STANDARD_STREAM, help="the output"
    )
    parser.add_argument(
        "-p", "--pass-pipeline", metavar="TEXT", help="the passes, as 'builtin.module(PASS,...)'"
    )
    add_target_flag(parser)
    parser.add_switch("--emit-bytecode", help="write MLIR's bytecode, which every command reads")
    parser.add_switch("--show-dialects", help="list the dialects and exit")
    parser.add_switch("--run-reproducer", help="run the pipeline that is stored in the input")
    parser.add_switch("--dump-pass-pipeline", help="print the pipeline before running it")
    add_plugin_flag(parser)
    parser.add_switch("--split-input-file", help=f"process each part between '{SPLIT_MARKER}'")
    parser.add_switch(
        "--verify-diagnostics",
        takes_text=True,
        help="check 'expected-error {{...}}' comments; =only-expected lets others pass",
    )
    parser.add_switch("--allow-unregistered-dialect", help="accept ops of unknown dialects")
    add_printing_flags(parser, verify_each=True)
    return parser


@command
def main(words: list[str]) -> int:
    parser = _parser()
    flags, pass_flags = parser.parse_flags(words)
    load_plugins(flags)
    if flags.help:
        print(parser.format_help(), _PASSES, describe_passes(), sep="\n")
        return 0
    if flags.show_dialects:
        print(f"Available Dialects: {','.join(_dialects())}")
        return 0
    if flags.emit_bytecode and flags.split_input_file:
        parser.error("bytecode holds one module, so --emit-bytecode takes no --split-input-file")
    flags.target = None if flags.target is None else Target.of(flags.target)
    if flags.verify_diagnostics not in (False, True, "all", "only-expected"):
        parser.error("--verify-diagnostics takes all or only-expected")
    with tilenpu_dialects.context():
        ir.Context.current.allow_unregistered_dialects = flags.allow_unregistered_dialect
        if flags.allow_unregistered_dialect:
            plugins.load_installed()  # no parse would fail, and so ask for them
        with _names_located(Source(" ".join(words), "<command line>")):
            steps = _steps(flags.pass_pipeline, pass_flags)
        source, stored = _read(flags)
        steps = stored + steps
        if flags.dump_pass_pipeline:
            print(f"builtin.module({','.join(map(spell_step, steps))})", file=sys.stderr)
        printing = Printing(flags)
        parts = source.split() if flags.split_input_file else [source]
        outputs, verdicts = zip(*(_process(p, steps, flags, printing) for p in parts), strict=True)
    if all(verdicts) or flags.output == STANDARD_STREAM:
        write_output(flags.output, f"{SPLIT_MARKER}\n".encode().join(outputs))
    printing.finish()
    return 0 if all(verdicts) else 1


def _dialects() -> list[str]:
    from tilenpu_dialects.base import Dialect

    plugins.load_installed()
    names = {*tilenpu_dialects.DIALECTS, *Dialect.registry}
    with tilenpu_dialects.context():
        try:
            ir.Module.parse("no_such_dialect.op")
        except ir.MLIRError as error:  # the bindings list MLIR's own nowhere else
            names.update(re.findall(r"(\w+)(?:,| \(\*)", str(error).partition("dialects:")[2]))
    return sorted(names)


@contextmanager
def _names_located(source: Source) -> Iterator[None]:
    """Points at an unknown name in the text that has it."""
    try:
        yield
    except UnknownPassError as error:
        for number, line in enumerate(source.text.split("\n"), 1):
            if found := re.search(rf"(?<![\w./-])-*{re.escape(error.name)}(?![\w.-])", line):
                error.trace = (SourceLine(source.file, number, found.start() + 1, line),)
        choices = f"the standard pipelines are {' and '.join(PIPELINES)}; --help lists the passes"
        error.notes += (note(None, choices),)
        raise


def _steps(pipeline: str | None, pass_flags: list[tuple[str, str]]) -> list[Step]:
    steps = []
    for name, options in pass_flags:
        if name.startswith("mlir-"):
            warn(f"--{name} changes nothing here")
        else:
            steps.append(parse_pass(name, options))
    if pipeline is None:
        return steps
    if steps:
        raise CompileError("--pass-pipeline cannot be used with individual pass flags")
    return parse_pipeline(pipeline)


def _read(flags: argparse.Namespace) -> tuple[Source, list[Step]]:
    """The input, and the steps that it asks for if it is a reproducer to be run."""
    source = Source.decode(*read_input(flags.file))
    text, pipeline = take_pipeline(source.text)
    if flags.run_reproducer and pipeline is None:
        raise CompileError(f"{source.file} is not a reproducer: it has no pipeline")
    with _names_located(source):
        steps = parse_pipeline(pipeline) if flags.run_reproducer and pipeline else []
    return Source(text, source.file), steps


def _run(
    module: ir.Operation, target: Target | None, steps: list[Step], printing: Printing
) -> None:
    if target or (os.environ.get("TILENPU_TARGET") and not declared_target(module)):
        declare_target(module, target or environment_target())
    instruments: list[Instrument] = [ReproduceBugs(is_local=True), *printing.instruments]
    for step in steps:
        if isinstance(step, StandardPipeline):  # whose passes are watched one by one
            step.run(module, printing.instruments)
        else:
            run_pipeline(module, [step], instruments=instruments)


def _process(
    source: Source, steps: list[Step], flags: argparse.Namespace, printing: Printing
) -> tuple[bytes, bool]:
    """Prints the diagnostics of one input. Returns its output, and whether all went well."""
    output = b""
    errors: list[Diagnostic] = []
    with collect_remarks() as remarks:
        try:
            with printing.timer("Parser"):
                module = source.parse()
            _run(module.operation, flags.target, steps, printing)
            with printing.timer("Output"):
                if flags.emit_bytecode:
                    output = to_bytecode(module.operation)
                else:
                    output = f"{printing.print_op(module.operation).rstrip()}\n".encode()
        except InternalError as error:  # no comment can expect our own bug
            print_error(error)
            return output, False
        except CompileError as error:
            errors = [error.diagnostic]
    if flags.verify_diagnostics:
        is_strict = flags.verify_diagnostics != "only-expected"
        errors = mismatches(source.text, source.file, remarks + errors, is_strict)
    else:
        print_diagnostics(remarks)
    print_diagnostics(errors)
    return output, not errors
