"""The page's view of all the ranks of a node: when each computes, and when it uses its links."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from tilenpu._native import Pipe
from tilenpu._profile.profile import Profile

_UNITS = {Pipe.M: "cube", Pipe.V: "vector"}
_Box = list[int]
"""A begin and an end; in a view, also the number of a launch."""


def outline_of(profile: Profile) -> dict[str, Any]:
    """When a launch and its units were busy, in the node's cycles. JSON can hold it."""
    start = profile.began + profile.launch_cycles
    units = defaultdict(list, launch=[[round(profile.began), round(start + profile.cycles)]])
    for span in profile.estimate.spans:
        if unit := "link" if span.crosses_link else _UNITS.get(span.track.pipe):
            units[unit].append([round(start + span.begin), round(start + span.end)])
    return {
        "name": profile.name,
        "actor": profile.actor,
        "chip": profile.target.name,
        "cycle": profile.to_microseconds(1),
        "isCutShort": profile.estimate.is_cut_short,
        "units": {unit: _joined(boxes) for unit, boxes in units.items()},
    }


def node_view(outlines: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """In the form of a launch's view, with ranks for cores and launches for sites."""
    origin = min(outline["units"]["launch"][0][0] for outline in outlines)
    lanes: dict[str, dict[str, list[_Box]]] = defaultdict(lambda: defaultdict(list))
    for number, outline in enumerate(outlines):
        for unit, boxes in outline["units"].items():
            lanes[outline["actor"]][unit] += ([a - origin, b - origin, number] for a, b in boxes)
    cycles = max(end for own in lanes.values() for _, end, _ in own["launch"])
    microseconds = cycles * outlines[0]["cycle"]
    cores = [
        {"name": name, "pipes": dict(sorted(own.items())), "memories": []}
        for name, own in sorted(lanes.items(), key=lambda each: each[0].split()[::-1])
    ]
    return {
        "name": "All ranks",
        "heading": f"{len(outlines)} launches on a node of {outlines[0]['chip']}: "
        f"an estimated {microseconds:,.2f} us",
        "bottleneck": "A lane is filled while any of the cores in a launch's timeline uses it.",
        "totals": {name: _overlap(own) for name, own in sorted(lanes.items())},
        "cycles": cycles,
        "microseconds": microseconds,
        "isCutShort": any(outline["isCutShort"] for outline in outlines),
        "sites": [[outline["name"], ""] for outline in outlines],
        "coresPerBlock": len(cores),
        "cores": cores,
        **{key: [] for key in ("remarks", "pipes", "source")},
    }


def _joined(boxes: Iterable[_Box]) -> list[_Box]:
    joined: list[_Box] = []
    for begin, end, *_ in sorted(boxes):
        if joined and begin < joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([begin, end])
    return joined


def _overlap(lanes: dict[str, list[_Box]]) -> str:
    def length(*units: str) -> int:
        boxes = _joined(box for unit in units for box in lanes.get(unit, ()))
        return sum(end - begin for begin, end in boxes)

    if not (on_links := length("link")):
        return "uses no link"
    hidden = on_links + length("cube") - length("link", "cube")
    return f"{hidden / on_links:.0%} of the time on its links overlaps the cube's work"
