"""What `--profile` and `--trace` make of the launches of one run."""

import sys
from collections import Counter, deque
from pathlib import Path

from tilenpu._profile.page import profile_page
from tilenpu._profile.perfetto import perfetto_trace
from tilenpu._profile.profile import Profile
from tilenpu._profile.report import report
from tilenpu._simulator import Stopwatch
from tilenpu._support.diagnostics import printable
from tilenpu._support.errors import Error

_KERNELS_SHOWN = 5
_LAUNCHES_TRACED = 32


class Profiler(Stopwatch):
    """Times every launch from now on, and keeps the last of each kernel and of the run."""

    def __init__(self) -> None:
        self._latest: dict[str, Profile] = {}
        self._recent: deque[Profile] = deque(maxlen=_LAUNCHES_TRACED)
        self._counts: Counter[str] = Counter()
        self._times: dict[str, float] = {}
        super().__init__()

    def add(self, profile: Profile) -> None:
        if profile.cycles:
            super().add(profile)
            self._latest[profile.name] = profile
            self._recent.append(profile)
            self._counts[profile.name] += 1
            self._times[profile.name] = self._times.get(profile.name, 0) + profile.microseconds

    def print_report(self) -> None:
        sections = [report(profile) for profile in self._costliest()]
        if self.launches > 1:
            sections.insert(0, self._overview())
        print(*sections, sep="\n\n\n")

    def save_page(self, path: Path) -> None:
        path.write_text(profile_page(self._costliest()), "utf-8")

    def save_trace(self, path: Path) -> None:
        self._require_launch()
        if self.launches > len(self._recent):
            note = f"the trace has the last {len(self._recent)} of {self.launches} launches"
            print(f"tilenpu-run: note: {note}", file=sys.stderr)
        path.write_text(perfetto_trace(self._recent))

    def _require_launch(self) -> None:
        if not self.launches:
            raise Error("no kernel ran, so there is nothing to profile")

    def _by_time(self) -> list[str]:
        return sorted(self._times, key=self._times.__getitem__, reverse=True)

    def _costliest(self) -> list[Profile]:
        self._require_launch()
        return [self._latest[name] for name in self._by_time()[:_KERNELS_SHOWN]]

    def _overview(self) -> str:
        rows = [
            f"{self._times[name]:>12,.2f}  {self._counts[name]:>8}  {printable(name)}"
            for name in self._by_time()
        ]
        return "\n".join(
            [
                f"{self.launches} launches take an estimated {self.microseconds:,.2f} us. "
                "The last launch of each of the costliest kernels follows.\n",
                f"{'us':>12}  Launches  Kernel",
                *rows,
            ]
        )
