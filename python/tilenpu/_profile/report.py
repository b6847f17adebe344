"""A profile in words and tables."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterator

from tilenpu._native import Pipe
from tilenpu._profile.profile import CUBE, VECTOR, Profile
from tilenpu._support.diagnostics import SourceLine, printable

_LIMITING = 0.7
"""A resource that is busy for this share of a launch is what limits it."""
_NOTABLE = 1.1
"""Work that exceeds the source's by less than this factor goes unmentioned."""
_LINES_SHOWN = 8
_BAR = 20

JOBS = {
    Pipe.S: "scalar code",
    Pipe.V: "vector work",
    Pipe.M: "matrix products",
    Pipe.MTE1: "copies from L1 to the cube",
    Pipe.MTE2: "loads",
    Pipe.MTE3: "stores",
    Pipe.FIX: "results leaving the cube",
}
_ADVICE = {
    "HBM": "Only moving fewer bytes, or reusing them while L2 holds them, would help.",
    "a link": "Spreading the bytes over all the other ranks, or sending fewer, would help.",
    "L2": "Larger tiles reuse more on chip, and longer rows waste less.",
    Pipe.S: "Look for gathers, scalar loops and very small tiles.",
    Pipe.V: "Fewer or cheaper vector ops would help.",
    Pipe.M: "Only less arithmetic, or a narrower type, would help.",
    Pipe.MTE1: "Larger, squarer tiles stage less for each product.",
    Pipe.MTE2: "Larger tiles with long, aligned rows load faster.",
    Pipe.MTE3: "Larger tiles with long, aligned rows store faster.",
    Pipe.FIX: "Accumulate over more of k before a result leaves.",
}


def report(profile: Profile) -> str:
    if not profile.cycles:
        return printable(heading(profile))
    sections = [
        [heading(profile)],
        textwrap.wrap(bottleneck(profile), 100),
        list(_pipes(profile)),
        [line for name, text in totals(profile).items() for line in _labelled(f"{name}:", text)],
        list(_costliest_lines(profile)),
    ]
    if profile.costed_remarks:
        lines = (line for row in remarks(profile)[:_LINES_SHOWN] for line in _labelled(*row, 6))
        sections.append(["The compiler's remarks, by the share of their lines", *lines])
    return "\n\n".join("\n".join(map(printable, section)) for section in sections)


def _labelled(label: str, text: str, width: int = 10) -> list[str]:
    return textwrap.wrap(
        text, 100, initial_indent=label.ljust(width), subsequent_indent=" " * width
    )


def remarks(profile: Profile) -> list[tuple[str, str]]:
    return [
        (f"{share:>4.0%}", f"{_place(line)}: {message}")
        for share, line, message in profile.costed_remarks
    ]


def heading(profile: Profile) -> str:
    return (
        f"{profile.name} on {profile.target.name}: an estimated {profile.microseconds:,.2f} us "
        f"({profile.cycles:,} cycles, and "
        f"{profile.to_microseconds(profile.launch_cycles):.2f} us to launch)"
    )


def bottleneck(profile: Profile) -> str:
    return " ".join(["Bottleneck:", *_limit(profile), *_idle_cores(profile)])


def _limit(profile: Profile) -> Iterator[str]:
    traffic, cycles = profile.estimate.traffic, profile.cycles
    if profile.launch_cycles > cycles:
        yield "the launch itself, which takes longer than the kernel runs. Within the kernel:"
    levels = {"HBM": traffic.hbm_cycles, "L2": traffic.l2_cycles, "a link": traffic.link_cycles}
    for level, busy in levels.items():
        if busy >= _LIMITING * cycles:
            yield f"the bandwidth of {level}, in use {busy / cycles:.0%} of the time."
            yield _ADVICE[level]
            return
    busiest = max(profile.pipes, key=lambda summary: summary.busy)
    use = f"(pipe {busiest.pipe.name}, {busiest.busy / cycles:.0%} busy)"
    what = f"{JOBS[busiest.pipe]} {use}"
    is_mostly_waiting = 2 * busiest.work < busiest.busy * profile.cores[busiest.kind]
    if busiest.pipe is Pipe.V and is_mostly_waiting:
        yield f"SIMT threads that wait for global memory {use}."
        yield "More warps, neighbouring addresses within a warp, or plain tile loads would help."
    elif busiest.busy >= _LIMITING * cycles:
        yield f"{what}. {_ADVICE[busiest.pipe]}"
    else:
        yield f"waiting. The pipes take turns, and the most time goes to {what}."
        yield "More iterations on each core, with room for two buffers, would let them overlap."


def _idle_cores(profile: Profile) -> Iterator[str]:
    cube = profile.cores[CUBE] > 0
    used = profile.cores[CUBE if cube else VECTOR]
    present = profile.target.cube_cores if cube else profile.target.vector_cores
    if used < present:
        yield f"The grid fills only {used} of the {present} {'cube' if cube else 'vector'} cores."


def _pipes(profile: Profile) -> Iterator[str]:
    yield f"{'Cores':<8}{'Pipe':<6}Busy"
    for summary in profile.pipes:
        share = summary.busy / profile.cycles
        cores = f"{profile.cores[summary.kind]} {summary.kind}"
        bar = "#" * round(share * _BAR)
        yield f"{cores:<8}{summary.pipe.name:<6}{share:>4.0%}  {bar:.<{_BAR}}  {JOBS[summary.pipe]}"


def totals(profile: Profile) -> dict[str, str]:
    traffic = profile.estimate.traffic
    seconds = profile.to_microseconds(profile.cycles) / 1e6
    moved = traffic.loaded + traffic.stored
    limit, least = max(profile.roofline.items(), key=lambda bound: bound[1])
    rows = {
        "GM": f"{_scaled(traffic.loaded, 'B')} loaded and {_scaled(traffic.stored, 'B')} stored, "
        f"at {_scaled(moved / seconds, 'B/s')}",
        "HBM": f"{_scaled(traffic.from_hbm, 'B')} read and {_scaled(traffic.to_hbm, 'B')} written "
        "back; L2 served or kept the other bytes",
    }
    if traffic.link_cycles:
        rows["Links"] = (
            f"{_scaled(traffic.sent, 'B')} sent and {_scaled(traffic.fetched, 'B')} fetched; "
            f"the busiest is in use {traffic.link_cycles / profile.cycles:.0%} of the time"
        )
    for summary in profile.pipes:
        if summary.pipe is Pipe.M:
            rate = _scaled(summary.operations / seconds, "FLOP/s")
            rows["Cube"] = f"{_scaled(summary.operations, 'FLOP')}, at {rate}"
    rows["Roofline"] = (
        f"{least / profile.cycles:.0%} reached; {limit} alone would need "
        f"{profile.to_microseconds(least):,.2f} us for what the source asks"
    )
    if added := list(_added(profile)):
        rows["Added"] = "; ".join(added)
    return rows


def _added(profile: Profile) -> Iterator[str]:
    """What ran beyond the work that the roofline counts."""
    if profile.asked is None:
        return
    traffic = profile.estimate.traffic
    if traffic.of_workspace:
        yield f"{_scaled(traffic.of_workspace, 'B')} moved through the workspace"
    moved = traffic.loaded + traffic.stored - traffic.of_workspace
    if moved > _NOTABLE * (distinct := traffic.distinct_loaded + traffic.distinct_stored) > 0:
        yield f"each byte of the arrays is moved {moved / distinct:.1f} times"
    for pipe, units in ((Pipe.M, "cubes"), (Pipe.V, "vector units")):
        emitted, asked = profile.emitted_work[pipe], profile.asked_work[pipe]
        if profile.asked.is_whole and emitted > _NOTABLE * asked:
            share = 1 - asked / emitted
            yield f"{share:.0%} of the work of the {units} is beyond the source's ops"


def _place(line: SourceLine | None) -> str:
    return f"{os.path.basename(line.file)}:{line.line}" if line else "(no source line)"


def _scaled(value: float, unit: str) -> str:
    power = sum(value >= 999.5 * 1000**below for below in range(4))
    return f"{value / 1000**power:.3g} {' kMGT'[power].strip()}{unit}"


def _costliest_lines(profile: Profile) -> Iterator[str]:
    yield "Costliest lines, by their share of all pipes' busy time"
    for line, shares in list(profile.lines.items())[:_LINES_SHOWN]:
        pipe = max(shares, key=shares.__getitem__).name
        text = textwrap.shorten(line.text if line else "", 70, placeholder=" ...")
        yield f"{sum(shares.values()):>4.0%}  {pipe:<5} {_place(line)}  {text}".rstrip()
