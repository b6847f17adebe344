"""`--board-kit` for a script: a kit of the first launch of each kernel."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from tilenpu._adapters.triton.launcher import Launcher
from tilenpu._emitter.code import identifier
from tilenpu._runtime.program import Program
from tilenpu._simulator import Stopwatch
from tilenpu._support.errors import Error


@contextmanager
def making_kits(folder: Path) -> Iterator[None]:
    """Each goes into a folder of the kernel's name. Other constants make another kernel."""
    names: dict[str, str] = {}

    def before_launch(
        source: Any, metadata: Any, program: Program, grid: tuple[int, int, int], args: list[Any]
    ) -> None:
        if metadata.hash in names or 0 in grid or Stopwatch.running:  # the script times itself
            return
        stem = identifier(metadata.name).rstrip("_") or "kernel"
        free = (stem + f"_{n}" * (n > 1) for n in count(1))
        name = names[metadata.hash] = next(each for each in free if each not in names.values())
        program.save_board_kit(folder / name, grid, *args)
        print(f"wrote a board kit to {folder / name}", file=sys.stderr)

    Launcher.before_launch = before_launch
    try:
        yield
    finally:
        Launcher.before_launch = None
    if not names:
        raise Error("--board-kit wrote nothing, as the script launched no kernel")
