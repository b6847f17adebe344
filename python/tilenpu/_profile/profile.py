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
from tilenpu._support.diagnostics import Diagnostic, SourceLine, Trace
from tilenpu._targets import Target
from tilenpu._targets.timing_figures import timing_of

if TYPE_CHECKING:
    from tilenpu._native import Estimate, Span
    from tilenpu._profile.asked import Asked

CUBE, VECTOR = "AIC", "AIV"
_BLOCK_BYTES, _REPEAT_BYTES, _FRACTAL = 32, 256, 16 * 16

_LIBRARIES = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    os.path.join("", "triton", "language", ""),
)


def _own_line(trace: Trace) -> SourceLine | None:
    """The innermost position that is the user's own, without its column."""
    own = [at for at in trace if not any(path in at.file for path in _LIBRARIES)]
    return next((replace(at, column=0) for at in own or trace), None)


@dataclass(frozen=True)
class Site:
    """An op of the HIVM that ran."""

    name: str
    trace: Trace

    @property
    def line(self) -> SourceLine | None:
        return _own_line(self.trace)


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
    tile_ir: str | None
    """What the kernel was compiled from, if tiles."""
    remarks: tuple[Diagnostic, ...]
    grid: tuple[int, int, int]
    scalars: tuple[int | None, ...]
    """The launch's arguments, with None for all but integers."""
    actor: str | None = None
    """In a node: the rank, or the stream of one, that launched it."""
    began: float = 0
    """In a node: the cycle at which it was launched."""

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
        return self.estimate.launch_cycles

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
    def asked(self) -> Asked | None:
        """None if the source is the HIVM that ran."""
        from tilenpu._profile.asked import work_asked

        return (
            work_asked(self.tile_ir, self.name, self.grid, self.scalars) if self.tile_ir else None
        )

    @cached_property
    def emitted_work(self) -> dict[Pipe, float]:
        """The cycles of the cubes and of the vector units, summed over the cores."""
        work = {summary.pipe: summary.work for summary in self.pipes}
        return {pipe: work.get(pipe, 0) for pipe in (Pipe.M, Pipe.V)}

    @cached_property
    def asked_work(self) -> dict[Pipe, float]:
        """The same for the source's ops at the units' best rates, unless less was emitted."""
        if self.asked is None:
            return self.emitted_work
        timing, emitted = timing_of(self.target), self.emitted_work
        per_repeat = timing.functions.per_register.simple if self.target.registers else 1
        vector = self.asked.vector_bytes / _REPEAT_BYTES * per_repeat
        depth = (
            self.asked.products / _BLOCK_BYTES + self.asked.f32_products / timing.cube.depth_of_f32
        )
        # The compiler adds no dots, so those that ran stand in for a count that data decides.
        cube = depth / _FRACTAL if self.asked.is_whole else math.inf
        return {Pipe.M: min(cube, emitted[Pipe.M]), Pipe.V: min(vector, emitted[Pipe.V])}

    @cached_property
    def roofline(self) -> dict[str, float]:
        """The least cycles that each of the whole chip's resources needs for the source's work."""
        memory, traffic = timing_of(self.target).memory, self.estimate.traffic
        loaded = min(traffic.distinct_loaded, traffic.loaded)
        stored = min(traffic.distinct_stored, traffic.stored)
        # What is stored early is written back if the arrays together exceed L2.
        overflow = max(1 - memory.l2_size / max(loaded + stored, 1), 0)
        written_back = min(overflow * stored, traffic.to_hbm)
        return {
            "HBM": (traffic.distinct_from_hbm + written_back * memory.write_back) / memory.hbm_rate,
            "L2": max(loaded / memory.l2_rate, stored / memory.l2_write_rate),
            **({"the busiest link": traffic.link_cycles} if traffic.link_cycles else {}),
            "the cubes": self.asked_work[Pipe.M] / self.target.cube_cores,
            "the vector units": self.asked_work[Pipe.V] / self.target.vector_cores,
        }

    @cached_property
    def costed_remarks(self) -> list[tuple[float, SourceLine, str]]:
        """Those on lines of this kernel, each with its line's share of all busy time."""
        own = {(at.file, at.line) for site in self.sites for at in site.trace}
        shares = {(at.file, at.line): sum(by.values()) for at, by in self.lines.items() if at}
        found = {
            (shares.get((line.file, line.line), 0), line, remark.message): None
            for remark in self.remarks
            if (line := _own_line(remark.trace)) and (line.file, line.line) in own
        }
        return sorted(found, key=lambda remark: -remark[0])

    @cached_property
    def sites(self) -> list[Site]:
        return [self.describe_site(index) for index in range(len(self.estimate.sites))]

    def name_of(self, span: Span) -> str:
        """A span of scalar code has the site of the instruction that ends it."""
        name = "scalar code" if span.track.pipe is Pipe.S else self.sites[span.site].name
        return f"{name} over a link" if span.crosses_link else name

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
