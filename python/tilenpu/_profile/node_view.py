"""The page's view of all the ranks of a node: when each computes, and when it uses its links."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from tilenpu._native import Pipe
from tilenpu._profile.profile import Profile

_UNITS = {Pipe.M: "cube", Pipe.V: "vector"}
_Box = list[int]
"""A begin, an end, and the number of a launch."""


def node_view(profiles: Sequence[Profile]) -> dict[str, Any]:
    """In the form of a launch's view, with ranks for cores and launches for sites."""
    origin = min(profile.began for profile in profiles)
    lanes: dict[str, dict[str, list[_Box]]] = defaultdict(lambda: defaultdict(list))
    for number, profile in enumerate(profiles):
        own, began = lanes[profile.actor or ""], profile.began - origin
        start = began + profile.launch_cycles
        own["launch"].append([round(began), round(start + profile.cycles), number])
        for span in profile.estimate.spans:
            if unit := "link" if span.crosses_link else _UNITS.get(span.track.pipe):
                own[unit].append([round(start + span.begin), round(start + span.end), number])
    cycles = max(end for own in lanes.values() for _, end, _ in own["launch"])
    microseconds = profiles[0].to_microseconds(cycles)
    cores = [
        {"name": name, "pipes": {unit: _joined(own[unit]) for unit in sorted(own)}, "memories": []}
        for name, own in sorted(lanes.items(), key=lambda each: each[0].split()[::-1])
    ]
    return {
        "name": "All ranks",
        "heading": f"{len(profiles)} launches on a node of {profiles[0].target.name}: "
        f"an estimated {microseconds:,.2f} us",
        "bottleneck": "A lane is filled while any of the cores in a launch's timeline uses it.",
        "totals": {name: _overlap(own) for name, own in sorted(lanes.items())},
        "cycles": cycles,
        "microseconds": microseconds,
        "isCutShort": any(profile.estimate.is_cut_short for profile in profiles),
        "sites": [[profile.name, ""] for profile in profiles],
        "coresPerBlock": len(cores),
        "cores": cores,
        **{key: [] for key in ("remarks", "pipes", "source")},
    }


def _joined(boxes: Iterable[_Box]) -> list[_Box]:
    joined: list[_Box] = []
    for begin, end, launch in sorted(boxes):
        if joined and begin < joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([begin, end, launch])
    return joined


def _overlap(lanes: dict[str, list[_Box]]) -> str:
    def length(*units: str) -> int:
        boxes = _joined(box for unit in units for box in lanes.get(unit, ()))
        return sum(end - begin for begin, end, _ in boxes)

    if not (on_links := length("link")):
        return "uses no link"
    hidden = on_links + length("cube") - length("link", "cube")
    return f"{hidden / on_links:.0%} of the time on its links overlaps the cube's work"
