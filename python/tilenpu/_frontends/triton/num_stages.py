"""Tells a kernel that asks for a GPU's software pipeline what takes its place on the chip."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._driver import Pass, remark
from tilenpu._ir import blocks_of, walk
from tilenpu_dialects.mlir import ir

_NUM_STAGES = "tt.num_stages"
_LEVERS = (
    "a loop's copies have two buffers unless multibuffer=False, and the compiler chooses how many "
    "of its steps to load at once unless keep_tiles=True, which leaves that to the tile sizes"
)


def explain_stages(stages: int) -> str:
    return f"num_stages={stages} changes nothing on this chip: {_LEVERS}"


@dataclass(frozen=True)
class ExplainStages(Pass, name="tt-explain-stages"):
    """Names the options that do what `num_stages` does on a GPU.

    Expects: `tt`. The launch option is `tt.num_stages` on the module.
    Guarantees: a remark for that, and for each loop with the attribute, which is gone from both.
    """

    def run(self, module: ir.Operation) -> None:
        for op in (module, *walk(module)):
            if op.regions and _NUM_STAGES in op.attributes:
                place = blocks_of(op)[0].operations[0] if op is module else op
                remark(place, explain_stages(op.attributes[_NUM_STAGES].value))
                del op.attributes[_NUM_STAGES]
