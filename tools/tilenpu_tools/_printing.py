"""mlir-opt's flags for watching passes, which all the commands take."""

import argparse
import sys
from functools import partial

from tilenpu._driver import vendor
from tilenpu._driver.instruments import IRPrinter, Timer
from tilenpu._driver.reproducers import ReproduceFailures
from tilenpu._driver.runner import Instrument, verified
from tilenpu._driver.statistics import Statistics
from tilenpu_tools._command import Parser, warn

_WHEN = ("before", "after")


def add_printing_flags(parser: Parser, verify_each: bool = False) -> None:
    parser.add_switch("--mlir-print-op-generic", help="print ops in the generic form")
    parser.add_switch("--mlir-print-debuginfo", help="print locations")
    for when in _WHEN:
        parser.add_switch(f"--mlir-print-ir-{when}-all", help=f"print the IR {when} each pass")
        parser.add_argument(
            f"--mlir-print-ir-{when}",
            metavar="PASS,...",
            action="extend",
            type=lambda names: names.split(","),
            default=[],
            help=f"print the IR {when} these passes",
        )
    parser.add_switch("--mlir-print-ir-after-change", help="print only after passes that change it")
    parser.add_switch("--mlir-print-ir-after-failure", help="print only after a pass that fails")
    parser.add_switch("--mlir-print-ir-module-scope", help="print the module around nested passes")
    parser.add_switch(
        "--print-ir-diff",
        takes_text=True,
        help="print what each pass changes as a diff; =PASS,... chooses the passes",
    )
    parser.add_switch(
        "--mlir-pass-statistics", help="count the ops that each pass adds and removes"
    )
    parser.add_switch("--mlir-timing", help="print the time that each pass takes")
    parser.add_argument(
        "--mlir-timing-display", choices=["tree", "list"], help="in order (default), or by time"
    )
    parser.add_argument(
        "--mlir-pass-pipeline-crash-reproducer",
        metavar="FILE",
        help="leave a reproducer here if a pass fails in any way",
    )
    parser.add_switch(
        "--verify-each",
        default=verify_each,
        help=f"verify the IR after each pass (default: {str(verify_each).lower()})",
    )
    for always_so in ("--mlir-disable-threading", "--mlir-pass-pipeline-local-reproducer"):
        parser.add_switch(always_so, help=argparse.SUPPRESS)


def watches_passes(flags: argparse.Namespace) -> bool:
    return any(
        value
        for name, value in vars(flags).items()
        if name.startswith(("mlir_", "verify_", "print_ir_"))
    )


class Printing:
    """Does what the flags of `add_printing_flags` ask for."""

    def __init__(self, flags: argparse.Namespace) -> None:
        from tilenpu_dialects import syntax

        self._flags = flags
        self.print_op = partial(
            syntax.print_op,
            generic=flags.mlir_print_op_generic,
            locations=flags.mlir_print_debuginfo,
        )
        only_some = flags.mlir_print_ir_after_change and not flags.mlir_print_ir_after
        self._diffed = (
            flags.print_ir_diff.split(",") if isinstance(flags.print_ir_diff, str) else []
        )
        self._printer = IRPrinter(
            self.print_op,
            before=_step_names(flags.mlir_print_ir_before),
            after=_step_names(flags.mlir_print_ir_after),
            before_all=flags.mlir_print_ir_before_all,
            after_all=flags.mlir_print_ir_after_all or only_some,
            only_changes=flags.mlir_print_ir_after_change,
            after_failure=flags.mlir_print_ir_after_failure,
            module_scope=flags.mlir_print_ir_module_scope,
            diff=_step_names(self._diffed),
            diff_all=flags.print_ir_diff is True,
        )
        self.timer = Timer()
        self.instruments: list[Instrument] = [self._printer, self.timer]
        self._statistics = Statistics()
        if flags.mlir_pass_statistics:
            self.instruments.insert(0, self._statistics)
        if path := flags.mlir_pass_pipeline_crash_reproducer:
            self.instruments.insert(0, ReproduceFailures(path))
        if flags.verify_each:
            self.instruments.append(verified)

    def finish(self) -> None:
        chosen = {when: getattr(self._flags, f"mlir_print_ir_{when}") for when in _WHEN}
        for when, names in (chosen | {"for": self._diffed}).items():
            for name in names:
                if _step_names([name]).isdisjoint(self._printer.seen):
                    warn(f"no IR was printed {when} '{name}', as no pass of that name ran")
        if self._flags.mlir_pass_statistics:
            print(self._statistics.report(), file=sys.stderr)
        if self._flags.mlir_timing:
            print(self.timer.report(self._flags.mlir_timing_display == "list"), file=sys.stderr)


def _step_names(names: list[str]) -> set[str]:
    """What the passes that answer to these names go by."""
    return {
        each + mark + run
        for name, mark, run in (text.partition("#") for text in names)
        for each in (vendor.ALIASES.get(name, name), vendor.PREFIX + name)
    }
