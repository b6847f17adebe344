"""The figures of one timed launch."""

from __future__ import annotations

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from tilenpu._native import Pipe
from tilenpu._support.diagnostics import SourceLine, Trace
from tilenpu._targets import Target
from tilenpu._targets.timing_figures import timing_of

if TYPE_CHECKING:
    from tilenpu._native import Estimate, Span

CUBE, VECTOR = "AIC", "AIV"

_LIBRARIES = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    os.path.join("", "triton", "language", ""),
)


@dataclass(frozen=True)
class Site:
    """An op of the HIVM that ran."""

    name: str
    trace: Trace

    @property
    def line(self) -> SourceLine | None:
        """The innermost position that is the user's own, without its column."""
        own = [at for at in self.trace if not any(path in at.file for path in _LIBRARIES)]
        return next((replace(at, column=0) for at in own or self.trace), None)


@dataclass(frozen=True)
class PipeSummary:
    """One pipe, over the cores of one kind that the launch used."""

    kind: str
    pipe: Pipe
    busy: float
    """The mean, in cycles."""
    work: float
    """The sum of the cycles that its instructions need when nothing holds them up."""
    operations: float


@dataclass(frozen=True)
class Profile:
    name: str
    target: Target
    estimate: Estimate
    describe_site: Callable[[int], Site]

    @property
    def cycles(self) -> int:
        return math.ceil(self.estimate.cycles)

    @property
    def microseconds(self) -> float:
        return self.to_microseconds(self.cycles + self.launch_cycles)

    def to_microseconds(self, cycles: float) -> float:
        return cycles / timing_of(self.target).megahertz

    @cached_property
    def cores(self) -> Counter[str]:
        """How many of each kind the launch used."""
        return Counter(name.split()[0] for name in self.estimate.core_names)

    @property
    def launch_cycles(self) -> float:
        costs = timing_of(self.target).launch
        if self.cores[CUBE]:
            return costs.fixed + (self.cores[CUBE] - 1) * costs.cube_block
        return costs.fixed + max(self.cores[VECTOR] - 1, 0) * costs.vector_block

    @cached_property
    def pipes(self) -> list[PipeSummary]:
        """Those that did anything."""
        by_kind = defaultdict(list)
        for name, uses in zip(self.estimate.core_names, self.estimate.cores, strict=True):
            by_kind[name.split()[0]].append(uses)
        return [
            PipeSummary(
                kind,
                Pipe(pipe),
                sum(use.busy for use in uses) / len(uses),
                sum(use.work for use in uses),
                sum(use.operations for use in uses),
            )
            for kind, cores in by_kind.items()
            for pipe, uses in enumerate(zip(*cores, strict=True))
            if any(use.busy for use in uses)
        ]

    @cached_property
    def roofline(self) -> dict[str, float]:
        """The least cycles that each of the whole chip's resources needs for what it was given."""
        memory, traffic = timing_of(self.target).memory, self.estimate.traffic
        work = {summary.pipe: summary.work for summary in self.pipes}
        return {
            "HBM": (traffic.from_hbm + traffic.to_hbm * memory.write_back) / memory.hbm_rate,
            "L2": max(traffic.loaded / memory.l2_rate, traffic.stored / memory.l2_write_rate),
            "the cubes": work.get(Pipe.M, 0) / self.target.cube_cores,
            "the vector units": work.get(Pipe.V, 0) / self.target.vector_cores,
        }

    @cached_property
    def sites(self) -> list[Site]:
        return [self.describe_site(index) for index in range(len(self.estimate.sites))]

    def name_of(self, span: Span) -> str:
        """A span of scalar code has the site of the instruction that ends it."""
        return "scalar code" if span.track.pipe is Pipe.S else self.sites[span.site].name

    @cached_property
    def lines(self) -> dict[SourceLine | None, dict[Pipe, float]]:
        """The share of all busy time that each line has on each pipe, the costliest line first."""
        uses = [use.busy for use in self.estimate.sites]
        total = sum(map(sum, uses))
        lines: dict[SourceLine | None, dict[Pipe, float]] = defaultdict(lambda: defaultdict(float))
        for site, busy in zip(self.sites, uses, strict=True):
            for pipe, cycles in enumerate(busy):
                if cycles:
                    lines[site.line][Pipe(pipe)] += cycles / total
        return dict(sorted(lines.items(), key=lambda line: -sum(line[1].values())))
