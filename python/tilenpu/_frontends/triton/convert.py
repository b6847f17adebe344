"""The whole frontend."""

from dataclasses import dataclass

from tilenpu._driver import Pipeline, Step
from tilenpu._frontends.triton.calls import Inline
from tilenpu._frontends.triton.dead_tiles import DropDeadTiles
from tilenpu._frontends.triton.descriptors import LowerDescriptors
from tilenpu._frontends.triton.float_atomics import JoinFloatAtomics
from tilenpu._frontends.triton.num_stages import ExplainStages
from tilenpu._frontends.triton.pointers import LowerPointers
from tilenpu._frontends.triton.returns import LiftReturns
from tilenpu._frontends.triton.spare_lanes import KeepUnitModuli, MaskSpareLanes
from tilenpu._frontends.triton.standard_calls import RecognizeStandardCalls
from tilenpu._frontends.triton.sub_vectors import UnrollSubVectors


@dataclass(frozen=True)
class ConvertTritonToTile(Pipeline, name="convert-triton-to-tile"):
    """Converts Triton kernels to `tile` kernels.

    Expects: `tt`, before or after Triton's own passes. Each public function is a kernel.
    Guarantees: `tile` kernels with no calls, no unstructured control flow and no dead code.
    """

    def steps(self) -> list[Step]:
        return [
            ExplainStages(),
            RecognizeStandardCalls(),  # before inlining loses the names
            KeepUnitModuli(),  # before anything is folded
            LiftReturns(),  # only a function of one block can be inlined into a loop
            Inline(),
            UnrollSubVectors(),
            JoinFloatAtomics(),
            LowerDescriptors(),
            MaskSpareLanes(),
            LowerPointers(),
            DropDeadTiles(),
            "canonicalize,cse",  # index tiles that only fed addresses are dead now
        ]
