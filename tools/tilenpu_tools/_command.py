"""What the commands share: LLVM's conventions for flags, files, and errors without tracebacks."""

import argparse
import os
import re
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import Any

from tilenpu._diagnostics import Diagnostic
from tilenpu._driver.instruments import IRPrinter, Timer
from tilenpu._driver.runner import Instrument
from tilenpu._errors import Error, InternalError
from tilenpu._files import write_whole

STANDARD_STREAM = "-"
_NEGATIVE_NUMBER = re.compile(r"-(inf|nan|[\d.].*)")


def command(run: Callable[[list[str]], int]) -> Callable[[], int]:
    """Makes an entry point, which reports a failure as one message and an exit status."""

    @wraps(run)
    def main() -> int:
        try:
            return run(sys.argv[1:])
        except Error as error:
            print_error(error)
        except BrokenPipeError:
            # The reader has left. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:
            reason = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            print_error(Error(reason))
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        return 1

    return main


def print_error(error: Error) -> None:
    if isinstance(error, InternalError) and os.environ.get("TILENPU_TRACEBACK") == "1":
        raise error
    print_diagnostics([error.diagnostic])


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        prefix = "" if diagnostic.trace else f"{Path(sys.argv[0]).name}: "
        print(f"{prefix}{diagnostic}", file=sys.stderr)


def read_input(path: str) -> tuple[bytes, str]:
    """The contents of a file or of standard input, and the name that messages give it."""
    if path == STANDARD_STREAM:
        return sys.stdin.buffer.read(), "<stdin>"
    return Path(path).read_bytes(), path


def write_output(path: str, data: bytes) -> None:
    if path == STANDARD_STREAM:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    else:
        write_whole(path, data)


class Parser(argparse.ArgumentParser):
    """Takes flags with one dash or two, as LLVM's tools do."""

    def __init__(self, **keywords: Any) -> None:
        self._flags: set[str] = set()
        super().__init__(
            allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **keywords
        )
        self.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")

    def add_argument(self, *names: Any, **keywords: Any) -> argparse.Action:
        self._flags.update(names)
        return super().add_argument(*names, **keywords)

    def add_switch(self, *names: str, help: str) -> None:
        self.add_argument(*names, action="store_true", help=help)

    def parse_flags(self, words: Sequence[str]) -> tuple[argparse.Namespace, list[tuple[str, str]]]:
        """The flags that this parser knows; and the name and value of each other, in order."""
        known, others = [], []
        for word in words:
            flag = re.fullmatch(r"--?([A-Za-z][\w.-]+)(?:=(.*))?", word, re.DOTALL)
            if _NEGATIVE_NUMBER.fullmatch(word):
                known.append(f" {word}")  # or argparse would take -1e-3 for a flag
            elif flag is None:
                known.append(word)
            elif f"--{flag[1]}" in self._flags:
                known.append(f"--{word.lstrip('-')}")
            else:
                others.append((flag[1], flag[2] or ""))
        return self.parse_intermixed_args(known), others

    def add_printing_flags(self) -> None:
        self.add_switch("--mlir-print-op-generic", help="print ops in the generic form")
        self.add_switch("--mlir-print-debuginfo", help="print locations")
        for when in ("before", "after"):
            self.add_switch(f"--mlir-print-ir-{when}-all", help=f"print the IR {when} each pass")
            self.add_argument(
                f"--mlir-print-ir-{when}",
                metavar="PASS,...",
                action="extend",
                type=lambda names: names.split(","),
                default=[],
                help=f"print the IR {when} these passes",
            )
        self.add_switch("--mlir-print-ir-after-change", help="but only after those that change it")
        self.add_switch("--mlir-timing", help="print the time that each pass takes")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        from importlib.metadata import version  # slow to import

        print(f"tilenpu {version('tilenpu')}")
        parser.exit()


class Printing:
    """Does what the flags of `Parser.add_printing_flags` ask for."""

    def __init__(self, flags: argparse.Namespace) -> None:
        from tilenpu_dialects import syntax

        self.print_op = partial(
            syntax.print_op,
            generic=flags.mlir_print_op_generic,
            locations=flags.mlir_print_debuginfo,
        )
        self.timer = Timer()
        self._timing: bool = flags.mlir_timing
        printer = IRPrinter(
            self.print_op,
            before=flags.mlir_print_ir_before,
            after=flags.mlir_print_ir_after,
            before_all=flags.mlir_print_ir_before_all,
            after_all=flags.mlir_print_ir_after_all,
            only_changes=flags.mlir_print_ir_after_change,
        )
        self.instruments: list[Instrument] = [printer, self.timer]

    def finish(self) -> None:
        if self._timing:
            print(self.timer.report(), file=sys.stderr)
