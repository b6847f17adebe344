"""The source lines that a node of an FX graph comes from."""

import re
from pathlib import Path

import torch
from torch import fx

_FRAME = re.compile(r'File "([^"]+)", line (\d+),')
_TORCH = Path(torch.__file__).parent


def lines_of(node: fx.Node) -> tuple[tuple[str, int], ...]:
    """The user's line, then its callers. torch's own count only if the user wrote none."""
    frames = [(file, int(line)) for file, line in _FRAME.findall(node.stack_trace or "")]
    frames = [frame for frame in frames if not Path(frame[0]).is_relative_to(_TORCH)] or frames
    return tuple(reversed(frames))
