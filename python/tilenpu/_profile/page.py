"""Profiles as one self-contained page. page.html draws the data that this gathers."""

from __future__ import annotations

import itertools
import json
import linecache
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from tilenpu._native import Space
from tilenpu._profile import report
from tilenpu._profile.node_view import node_view, outline_of
from tilenpu._profile.profile import Profile
from tilenpu._support.diagnostics import SourceLine

if TYPE_CHECKING:
    from tilenpu._native import Span

_CONTEXT = 3
"""Lines of source around each that has a cost."""
_SHOWN_BLOCKS = 4


def profile_page(profiles: Sequence[Profile], timeline: Sequence[Profile] = ()) -> str:
    """A view of each profile, after one of all ranks if the `timeline` has launches on a node."""
    return page_of_parts([page_part(profiles, timeline)])


def page_part(profiles: Sequence[Profile], timeline: Sequence[Profile]) -> dict[str, Any]:
    """What one host process adds to a page."""
    outlines = [outline_of(profile) for profile in timeline if profile.actor]
    return {"views": [_launch(profile) for profile in profiles], "outlines": outlines}


def page_of_parts(parts: Sequence[dict[str, Any]]) -> str:
    views = [view for part in parts for view in part["views"]]
    if outlines := [outline for part in parts for outline in part["outlines"]]:
        views.insert(0, node_view(outlines))
    # The page puts text only in text nodes. This keeps it from ending the script that holds it.
    data = json.dumps(views).replace("<", "\\u003c")
    return (files(__package__) / "page.html").read_text("utf-8").replace("@LAUNCHES@", data)


def _launch(profile: Profile) -> dict[str, Any]:
    estimate = profile.estimate
    per_block = len(estimate.core_names) // max(profile.cores["AIC"] or profile.cores["AIV"], 1)
    shown = min(estimate.shown_cores, _SHOWN_BLOCKS * per_block)
    by_core = defaultdict(list)
    for span in estimate.spans:
        by_core[span.track.core].append(span)
    return {
        "name": f"{profile.name} on {profile.actor}" if profile.actor else profile.name,
        "heading": report.heading(profile),
        "bottleneck": report.bottleneck(profile),
        "totals": report.totals(profile),
        "remarks": report.remarks(profile),
        "cycles": profile.cycles,
        "microseconds": profile.to_microseconds(profile.cycles),
        "isCutShort": estimate.is_cut_short,
        "pipes": [
            [f"{use.kind} {use.pipe.name}", use.busy / profile.cycles, report.JOBS[use.pipe]]
            for use in profile.pipes
        ],
        "sites": [[site.name, _key(site.line)] for site in profile.sites],
        "coresPerBlock": per_block,
        "cores": [_core(profile, core, by_core[core]) for core in range(shown)],
        "source": list(_source(profile)),
    }


def _key(line: SourceLine | None) -> str:
    return f"{line.file}:{line.line}" if line else ""


def _core(profile: Profile, core: int, spans: list[Span]) -> dict[str, Any]:
    pipes = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.track.pipe):
        pipes[span.track.pipe.name].append([round(span.begin), round(span.end), span.site])
    target = profile.target
    sizes = {Space.UB: target.ub_size, Space.L1: target.l1_size, Space.L0C: target.l0c_size}
    sizes |= {Space.L0A: target.l0a_size, Space.L0B: target.l0b_size}
    memories = [
        {"name": space.name, "size": sizes[space], "values": values}
        for space, values in sorted(lifetimes(spans).items())
        if space in sizes
    ]
    return {"name": profile.estimate.core_names[core], "pipes": pipes, "memories": memories}


def lifetimes(spans: Sequence[Span]) -> dict[Space, list[list[int]]]:
    """Each value on chip, from its write to its last read: begin, end, site, low and high byte."""
    values: dict[Space, list[list[int]]] = defaultdict(list)
    # The bytes of each value that have not been overwritten.
    live: dict[Space, list[tuple[int, int, list[int]]]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.begin):
        # Reads come before the write that may replace what they read.
        for space, low, high, written in sorted(span.touches, key=lambda touch: touch[3]):
            if written:
                value = [round(span.begin), round(span.end), span.site, low, high]
                values[space].append(value)
                live[space] = [
                    (first, last, old)
                    for begin, end, old in live[space]
                    for first, last in ((begin, min(end, low)), (max(begin, high), end))
                    if first < last
                ] + [(low, high, value)]
                continue
            for begin, end, value in live[space]:
                if begin < high and low < end:
                    value[1] = max(value[1], round(span.end))
    return values


def _source(profile: Profile) -> Iterator[dict[str, Any]]:
    """For each file, the lines that cost anything and those around them."""
    costs: dict[str, dict[int, tuple[str, dict[str, float]]]] = defaultdict(dict)
    for line, shares in profile.lines.items():
        if line:
            costs[line.file][line.line] = (line.text, {p.name: s for p, s in shares.items()})
    for file, known in costs.items():
        near = {number + step for number in known for step in range(-_CONTEXT, _CONTEXT + 1)}
        rows = [
            [number, *known.get(number, (linecache.getline(file, number).rstrip(), {}))]
            for number in sorted(near)
            if number in known or linecache.getline(file, number)
        ]
        yield {"file": file, "rows": list(itertools.dropwhile(lambda row: not any(row[1:]), rows))}
