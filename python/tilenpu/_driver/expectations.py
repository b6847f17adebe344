"""Checks diagnostics against `// expected-error {{...}}` comments, as mlir-opt does."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from tilenpu._support.diagnostics import Diagnostic, SourceLine, Trace
from tilenpu._support.errors import CompileError

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regex>-re)?"
    r" *(?:@(?P<place>[+-]\d+|above|below|unknown))? *\{\{(?P<text>.*)\}\}\s*$"
)


@dataclass(frozen=True)
class _Expectation:
    severity: str
    text: str
    pattern: re.Pattern[str]
    comment: SourceLine
    line: int | None
    """The line that the diagnostic must point at; None if it must have no location."""

    def matches(self, diagnostic: Diagnostic) -> bool:
        if self.line is None:
            in_place = not diagnostic.trace
        else:
            places = [(source.file, source.line) for source in diagnostic.trace[:1]]
            in_place = places == [(self.comment.file, self.line)]
        return (
            in_place
            and diagnostic.severity == self.severity
            and self.pattern.search(diagnostic.message) is not None
        )


def mismatches(
    text: str, file: str, diagnostics: Iterable[Diagnostic], is_strict: bool
) -> list[Diagnostic]:
    """An error for each expected diagnostic that is missing; if strict, for each other one too."""
    expectations = list(_expectations(text, file))
    errors = []
    unmet = dict.fromkeys(expectations)
    for diagnostic in _flatten(diagnostics):
        matching = [expected for expected in expectations if expected.matches(diagnostic)]
        if matching:
            unmet.pop(next((e for e in matching if e in unmet), matching[0]), None)
        elif is_strict:
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            errors.append(Diagnostic("error", message, diagnostic.trace))
    for expected in unmet:
        message = f'expected {expected.severity} "{expected.text}" was not produced'
        errors.append(Diagnostic("error", message, (expected.comment,)))
    return errors


def _flatten(diagnostics: Iterable[Diagnostic], parent: Trace = ()) -> Iterator[Diagnostic]:
    """The diagnostics and their notes. A note with no location is on its parent's line."""
    for diagnostic in diagnostics:
        trace = diagnostic.trace or parent
        yield replace(diagnostic, trace=trace)
        yield from _flatten(diagnostic.notes, trace)


def _expectations(text: str, file: str) -> Iterator[_Expectation]:
    lines = dict(enumerate(text.split("\n"), start=1))
    comments = {n: match for n, line in lines.items() if (match := _EXPECTATION.search(line))}
    for number, match in comments.items():
        comment = SourceLine(file, number, match.start() + 1, lines[number])
        line: int | None
        if match["place"] in ("above", "below"):
            line = number
            while line in comments:
                line += 1 if match["place"] == "below" else -1
        elif match["place"] == "unknown":
            line = None
        else:
            line = number + int(match["place"] or 0)
        yield _Expectation(
            match["severity"], match["text"], _pattern(match, comment), comment, line
        )


def _pattern(match: re.Match[str], comment: SourceLine) -> re.Pattern[str]:
    """The expected text is literal; in an `-re` comment, nested {{...}} are regular expressions."""
    parts = re.split(r"\{\{(.*?)\}\}", match["text"]) if match["regex"] else [match["text"]]
    try:
        return re.compile(
            "".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(parts))
        )
    except re.error as error:
        raise CompileError(f"invalid regular expression: {error.msg}", (comment,)) from None
