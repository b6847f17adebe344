"""What `--bisect` prints."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tilenpu._bisect import Bisection, Finding
from tilenpu._bisect.trials import Change
from tilenpu._driver.diff import diff_text
from tilenpu._driver.instruments import dump_text
from tilenpu._driver.reproducers import keep_reproducer, replay_command, reproducer_text
from tilenpu._support.errors import Error
from tilenpu_dialects import syntax


@contextmanager
def bisecting(timeout: float | None, tolerance: float | None) -> Iterator[None]:
    """Tries every launch in the block, and exits with status 1 if a pass goes wrong."""
    bisection = Bisection(timeout, tolerance)
    try:
        try:
            with bisection.activated():
                yield
        finally:
            if bisection.finding:
                raise bisection.finding
        bisection.finish()
    except Finding as finding:
        _print_finding(finding)
        sys.exit(1)
    if not bisection.runs:
        raise Error("there is nothing to bisect: nothing that ran was compiled here")
    for title, rows in bisection.tables:
        _print_table(title, rows)
    print(f"bisect: no pass goes wrong in {bisection.runs} run{'s' * (bisection.runs != 1)}")


def _print_table(title: str, rows: list[tuple[str, str]]) -> None:
    width = max(len(label) for label, _ in rows)
    print(f"bisect: {title}")
    for label, verdict in rows:
        print(f"  {label:{width}}  {verdict}")


def _print_finding(finding: Finding) -> None:
    """The verdict comes last, as the IR may be long."""
    name = finding.culprit.name if finding.culprit else ""
    changes = [change for change in finding.changes if change.before != change.after]
    for change in changes:
        before = syntax.without_locations(change.before)
        if change.after is None:
            print(dump_text(f"Before {name}", before))
        else:
            print(diff_text(name, before, syntax.without_locations(change.after)))
    _print_table(finding.title, finding.rows)
    print(finding.error.diagnostic)
    if finding.culprit is None:
        print("bisect: the fault is in the kernel, or in a pass that every lowering needs")
        return
    print(f"bisect: the first pass that goes wrong is {finding.culprit}")
    if changes and not any("--run-reproducer" in each.message for each in finding.error.notes):
        _offer_replay(name, changes[-1])


def _offer_replay(name: str, change: Change) -> None:
    with suppress(OSError):
        path = keep_reproducer(name, reproducer_text(change.before, change.passes))
        print(f"bisect: to run it alone: {replay_command(path)}")
