"""What `--profile` and `--trace` make of the launches of one run."""

import operator
import re
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tilenpu._profile.page import page_of_parts, page_part
from tilenpu._profile.perfetto import trace_of_parts, trace_part
from tilenpu._profile.profile import Profile
from tilenpu._profile.report import report
from tilenpu._simulator import Stopwatch, current_origin
from tilenpu._simulator.node.actors import current_actor
from tilenpu._support.diagnostics import SourceLine, printable
from tilenpu._support.errors import Error
from tilenpu.compat import _eager

_KERNELS_SHOWN = 5
_ROWS_SHOWN = 12
_LAUNCHES_TRACED = 32
_NUMBERED = re.compile(r"\.\d+(?=\.)")
"""The layers of a model are added up."""

_Kernel = tuple[str, object]
"""A name, and what tells different kernels of that name apart."""


class _Totals:
    def __init__(self) -> None:
        self._counts: Counter[Any] = Counter()
        self._times: defaultdict[Any, float] = defaultdict(float)

    def add(self, key: object, profile: Profile) -> None:
        self._counts[key] += 1
        self._times[key] += profile.microseconds

    def by_time(self) -> list[Any]:
        return sorted(self._times, key=self._times.__getitem__, reverse=True)

    def table(self, title: str, name: Callable[[Any], str], most: int | None = None) -> list[str]:
        rows = [
            f"{self._times[key]:>12,.2f}  {self._counts[key]:>8}  {printable(name(key))}"
            for key in self.by_time()[:most]
        ]
        return ["", f"{'us':>12}  Launches  {title}", *rows] if rows else []


class Profiler(Stopwatch):
    """Times every launch from now on, and keeps the last of each kernel and of the run."""

    def __init__(self) -> None:
        self._latest: dict[_Kernel, Profile] = {}
        self._recent: deque[Profile] = deque(maxlen=_LAUNCHES_TRACED)
        self._kernels, self._modules, self._lines = _Totals(), _Totals(), _Totals()
        super().__init__()

    def add(self, profile: Profile) -> None:
        if profile.cycles:
            super().add(profile)
            kernel = profile.name, profile.describe_site
            self._latest[kernel] = profile
            self._recent.append(profile)
            self._kernels.add(kernel, profile)
            if (origin := current_origin()) and origin.lines:
                self._modules.add(_NUMBERED.sub(".*", origin.module) or "(no module)", profile)
                self._lines.add(origin.lines[0], profile)

    def print_report(self) -> None:
        self._require_launch()
        sections = [report(profile) for profile in self._costliest()]
        if self.launches > 1:
            sections.insert(0, self._overview())
        if left_out := _eager.summary():
            sections.insert(0, left_out)
        print(*sections, sep="\n\n\n")

    def save_page(self, path: Path) -> None:
        if parts := self._of_all_ranks(lambda _: page_part(self._costliest(), self._recent)):
            path.write_text(page_of_parts(parts), "utf-8")

    def save_trace(self, path: Path) -> None:
        if self.launches > len(self._recent):
            note = f"the trace has the last {len(self._recent)} of {self.launches} launches"
            print(f"tilenpu-run: note: {note}", file=sys.stderr)
        if parts := self._of_all_ranks(lambda rank: trace_part(self._recent, rank)):
            path.write_text(trace_of_parts(parts))

    def _of_all_ranks(self, part_of: Callable[[int], Any]) -> list[Any]:
        """If the process is a rank of a node, rank 0 gets all the parts, and the others none."""
        if (actor := current_actor()) is None:
            self._require_launch()
            return [part_of(0)]
        return actor.member.gather(part_of(actor.member.rank), "the gathering of the profile")

    def _require_launch(self) -> None:
        if not self.launches:
            raise Error(
                f"no kernel ran, so there is nothing to profile\n{_eager.summary()}".rstrip()
            )

    def _costliest(self) -> list[Profile]:
        return [self._latest[kernel] for kernel in self._kernels.by_time()[:_KERNELS_SHOWN]]

    def _overview(self) -> str:
        lines = [
            f"{self.launches} launches take an estimated {self.microseconds:,.2f} us. "
            "The last launch of each of the costliest kernels follows.",
            *self._kernels.table("Kernel", operator.itemgetter(0)),
            *self._modules.table("Module", str, _ROWS_SHOWN),
            *self._lines.table("Line of the model", _describe_line, _ROWS_SHOWN),
        ]
        return "\n".join(lines)


def _describe_line(at: tuple[str, int]) -> str:
    return f"{Path(at[0]).name}:{at[1]}  {SourceLine.read(*at, 0).text.strip()[:60]}"
