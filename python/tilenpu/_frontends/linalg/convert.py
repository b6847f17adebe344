"""The whole frontend."""

from dataclasses import dataclass

from tilenpu._driver import Pipeline, Step
from tilenpu._frontends.linalg.buffers import LowerBuffers
from tilenpu._frontends.linalg.helpers import ExpandHelpers
from tilenpu._frontends.linalg.hfusion import ConvertHFusionToUpstream
from tilenpu._frontends.linalg.loops import BatchLoops
from tilenpu._frontends.linalg.structured import LowerStructuredOps
from tilenpu._frontends.triton.calls import Inline


@dataclass(frozen=True)
class ConvertLinalgToTile(Pipeline, name="convert-linalg-to-tile"):
    """Converts kernels in linalg and hfusion to `tile` kernels.

    Expects: Triton-Ascend's kernels, marked `global_kernel`, or `tile` kernels with such ops.
    Guarantees: `tile` kernels with no calls, no local buffers and no dead code.
    """

    def steps(self) -> list[Step]:
        return [
            ExpandHelpers(),  # before the ops that `tile` has become generics
            Inline(),
            ConvertHFusionToUpstream(),
            LowerBuffers(),
            LowerStructuredOps(),
            BatchLoops(),
            "cse",
        ]
