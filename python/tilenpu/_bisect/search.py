"""Runs a program after each stage of its pipeline, until one goes wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import tilenpu_dialects
from tilenpu._bisect.results import Arguments, Results
from tilenpu._bisect.stages import Stage, options_after, stages_of
from tilenpu._bisect.trials import Build, Change, Trials
from tilenpu._compile.lowering import choose_target, standard_steps
from tilenpu._compile.options import Options
from tilenpu._compile.recognition import is_whole_program
from tilenpu._driver.child import Died
from tilenpu._driver.source import Source
from tilenpu._ir import blocks_of
from tilenpu._runtime.interception import Interceptor
from tilenpu._runtime.program import KernelProgram, Program
from tilenpu._support.diagnostics import note
from tilenpu._support.errors import DeviceError, Error
from tilenpu._targets import Target

_SIMPLEST = "the simplest lowering"


@dataclass
class Finding(BaseException):
    """Ends the run. It is no Exception, so that few scripts catch it."""

    title: str
    """Which launch of what."""
    rows: list[tuple[str, str]]
    """Each stage so far, and how it went."""
    culprit: Stage | None
    """None if the simplest lowering fails."""
    error: Error
    changes: list[Change] = field(default_factory=list)


class _Run:
    """One launch or call, tried with one program after another."""

    def __init__(
        self,
        trials: Trials,
        args: Sequence[Any],
        run: Callable[[Program], Sequence[Any]],
        tolerance: float | None,
    ) -> None:
        self._trials, self._run, self._tolerance = trials, run, tolerance
        self._arguments = Arguments(args)
        self._reference: Results | None = None
        self._verdicts: dict[object, str | Error] = {}

    def judge(self, program: Program, is_trusted: bool) -> str | Error:
        """What is wrong with the program, or else how it compares with the first."""
        if (key := _identity(program)) not in self._verdicts:
            try:
                results = self._trials.run(self._arguments, partial(self._run, program), is_trusted)
            except (DeviceError, Died) as fault:
                self._verdicts[key] = fault
            except Error as refusal:
                if self._reference is None:  # wrong arguments, say
                    raise
                self._verdicts[key] = refusal
            else:
                self._verdicts[key] = self._compare(results)
        return self._verdicts[key]

    def _compare(self, results: Results) -> str | Error:
        if self._reference is None:
            self._reference = results
        if self._arguments.are_identical(results, self._reference):
            return "same results"
        difference = self._arguments.difference(results, self._reference, self._tolerance)
        return Error(difference) if difference else "same results, up to rounding"


class _Case:
    """One source, with the options that the user compiles it with."""

    def __init__(
        self, source: Source, target: Target | None, options: Options, timeout: float | None
    ) -> None:
        with tilenpu_dialects.context():
            module = source.parse().operation
            steps = standard_steps(module, choose_target(module, target), options)
            self.stages = list(stages_of(steps, options.edits))
            self.trials = Trials(source, target, is_whole_program(module), timeout)
            functions = (op for op in blocks_of(module)[0].operations if len(op.regions))
            self.name = next(
                (
                    op.attributes["sym_name"].value
                    for op in functions
                    if "sym_name" in op.attributes
                ),
                source.file,
            )
        self._options = options
        self.runs = 0

    def builds(self, stages: Sequence[Stage]) -> Iterator[tuple[Stage | None, Build]]:
        for count in range(len(stages) + 1):
            yield stages[count - 1] if count else None, self._build(stages, count)

    def _build(self, stages: Sequence[Stage], count: int) -> Build:
        watched = stages[count - 1].name if count else ""
        return self.trials.build(options_after(count, stages, self._options), watched)

    @property
    def real(self) -> Build:
        return self._build(self.stages, len(self.stages))

    def ends_agree(self, run: _Run) -> bool:
        """A short cut for a program that has been through every stage on other arguments."""
        ends = self._build(self.stages, 0).program, self.real.program
        return all(each and isinstance(run.judge(each, each is ends[0]), str) for each in ends)

    def search(self, run: _Run | None, title: str) -> list[tuple[str, str]]:
        """The table of stages, if all went well. Otherwise raises a Finding."""
        try:
            return self._scan(self.stages, run, title, _SIMPLEST)
        except Finding as finding:
            earlier = self.stages[: self.stages.index(finding.culprit)] if finding.culprit else []
            if finding.culprit and not finding.culprit.real and any(each.real for each in earlier):
                self._suspect_inserted_passes(run, title, finding.culprit)
            raise

    def _suspect_inserted_passes(self, run: _Run | None, title: str, ours: Stage) -> None:
        """The simplest lowering may hide a fault, as barriers do, until our pass uncovers it."""
        inserted = [Stage(s.name, s.place, s.real, ()) for s in self.stages if s.real]
        try:
            self._scan(inserted, run, title, "the standard pipeline")
        except Finding as finding:
            if finding.culprit:
                finding.error.notes += (note(None, f"it shows only once {ours} has run too"),)
                raise

    def _scan(
        self, stages: Sequence[Stage], run: _Run | None, title: str, start: str
    ) -> list[tuple[str, str]]:
        rows: list[tuple[str, str]] = []
        has_reference = False
        for stage, build in self.builds(stages):
            label = f"after {stage}" if stage else start
            if build.program:
                verdict = run.judge(build.program, stage is None) if run else "compiles"
            elif has_reference and not self.real.program:
                verdict = _compile_error(build)
            else:  # it needs a later pass, such as the one that lowers a plugin's dialect
                rows.append((label, "cannot be finished"))
                continue
            if isinstance(verdict, Error):
                rows.append((label, "FAILS"))
                raise Finding(title, rows, stage, verdict, list(build.changes.values()))
            rows.append((label, verdict if has_reference else "the reference"))
            has_reference = True
        return rows


def _compile_error(build: Build) -> Error:
    assert build.error is not None
    failed = note(None, f"the compilation stopped in '{build.last_pass}'")
    return Error(build.error.message, build.error.trace, (*build.error.notes, failed))


def _identity(program: Program) -> object:
    return program.ir("hivm"), None if isinstance(program, KernelProgram) else program.ir("tile")


class Bisection(Interceptor):
    """Tries each launch with every stage of its pipeline before the launch itself goes ahead."""

    def __init__(self, timeout: float | None, tolerance: float | None) -> None:
        super().__init__()
        self._timeout, self._tolerance = timeout, tolerance
        self._cases: dict[object, _Case] = {}
        self._case_of: WeakKeyDictionary[Program, _Case | None] = WeakKeyDictionary()
        self.tables: list[tuple[str, list[tuple[str, str]]]] = []
        """The title and the rows of each program's first run."""
        self.runs = 0
        self.finding: Finding | None = None
        """The first, which a script may have swallowed, or met in another thread."""

    def compile(self, source: Source, target: Target | None, options: Options) -> Program:
        """If the user's pipeline fails, another program stands in until there are arguments."""
        case = _Case(source, target, options, self._timeout)
        programs = (build.program for _, build in case.builds(case.stages))
        if (first := next(filter(None, programs), None)) is None:
            assert case.real.error is not None
            raise (
                _compile_error(case.real) if isinstance(case.real.error, Died) else case.real.error
            )
        program = case.real.program or first
        if case.stages:
            self._cases[_identity(program)] = case
            self._case_of.clear()
        return program

    def before_run(
        self, program: Program, args: Sequence[Any], run: Callable[[Program], Sequence[Any]]
    ) -> None:
        if program not in self._case_of:
            self._case_of[program] = self._cases.get(_identity(program))
        if (case := self._case_of[program]) is None:
            return
        case.runs += 1
        self.runs += 1
        attempt = _Run(case.trials, args, run, self._tolerance)
        if case.runs == 1 or not case.ends_agree(attempt):
            title = f"run {case.runs} of '{case.name}'"
            try:
                self.tables.append((title, case.search(attempt, title)))
            except Finding as finding:
                self.finding = self.finding or finding
                raise

    def finish(self) -> None:
        """Judges the programs that never ran by whether they compile."""
        for case in self._cases.values():
            if not case.real.program:
                case.search(None, f"'{case.name}', which never ran")
