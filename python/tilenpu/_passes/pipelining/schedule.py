"""The order in which the parts of a loop's stages run, within one turn of the skewed loop."""

from __future__ import annotations

from collections.abc import Hashable
from typing import cast

from tilenpu._analysis.layout import byte_size
from tilenpu._ir import name_of
from tilenpu._passes.pipelining.stages import Work
from tilenpu_dialects.mlir import ir


def single_buffers(work: list[Work]) -> set[Hashable]:
    """Those of early loads that one copy serves, as work on another buffer overlaps their load."""
    sizes = {
        place: byte_size(cast(ir.Value, place).type)
        for each in work
        if each.is_early
        for place in each.writes
    }
    largest = [place for place, size in sizes.items() if size == max(sizes.values())]
    return set(sizes).difference(largest if len(largest) == 1 else ())


def schedule(work: list[Work]) -> list[list[Work]]:
    """The last stage comes first: it frees the copies that the earlier ones are about to fill.

    An early load comes once its buffer is free, ahead of the next loop. Flags order a guarded part
    as a whole, so that cuts a stage in two.
    """
    single = single_buffers(work)
    ordered = sorted((each for each in work if not each.is_early), key=lambda each: -each.stage)
    loads = [each for each in work if each.is_early]
    parts: list[list[Work]] = []
    for k, each in enumerate(ordered):
        is_new_stage = not parts or parts[-1][-1].stage != each.stage
        if is_new_stage or name_of(each.op) == "scf.for":
            in_use = {place for later in ordered[k:] for place in later.reads | later.writes}
            ready = [
                load
                for load in loads
                if load.stage + 1 >= each.stage and in_use.isdisjoint(load.writes & single)
            ]
            loads = [load for load in loads if load not in ready]
            parts += [[load] for load in ready]
            parts += [[]] if ready or is_new_stage else []
        parts[-1].append(each)
    return parts
