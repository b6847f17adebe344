"""This chip's answers to what Inductor would decide for a GPU, or by timing launches."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from torch._inductor.choices import InductorChoices
from torch._inductor.runtime.hints import TRITON_MAX_BLOCK, ReductionHint
from torch._inductor.virtualized import V

from tilenpu._adapters.torch.inductor.rewrites import Rewrites
from tilenpu._ir.shapes import power_of_two_below
from tilenpu._simulator import current_target

_LARGEST_TILE = 8192
_SMALLEST_TILE = 1024
"""More programs of fewer elements would only take longer to start."""
_LONG_ROW = 128
"""Elements that make a copy of a row worth its start."""
_SHORTEST_SPLIT = 8192
_ACROSS_ROWS = (ReductionHint.OUTER, ReductionHint.OUTER_TINY)
_MOST_WORDS = 6
_UNTELLING = {
    *("unsafe", "view", "to", "copy", "clone", "slice", "expand", "transpose", "permute", "t"),
    *("unsqueeze", "squeeze", "for", "cpu", "scalar", "tensor", "mm", "addmm", "bmm"),
}


class Choices(InductorChoices):
    @staticmethod
    def should_use_persistent_reduction(features: Any, cooperative_reduction: bool) -> bool:
        """Whether a whole row is one tile."""
        most = _LARGEST_TILE // (_LONG_ROW if features.get_reduction_hint() in _ACROSS_ROWS else 2)
        return bool(V.graph.sizevars.statically_known_leq(features.reduction_numel, most))

    @staticmethod
    def reduction_split_factor(
        device: object, reduction_numel_hint: int, numel_hint: int, inner_reduction: bool
    ) -> int:
        """Into how many parts each reduction is cut, so that more cores work on it."""
        programs = numel_hint if inner_reduction else math.ceil(numel_hint / _LONG_ROW)
        work = reduction_numel_hint * numel_hint // programs
        parts = min(current_target().vector_cores // programs, work // _SHORTEST_SPLIT)
        return parts if parts >= 8 else 1  # a second launch costs as much as fewer would save

    def customize_fused_kernel_name(self, fused_name: str, src_code: str) -> str:
        """Without the ops that only move elements, and short enough for a table."""
        words = [word for word in fused_name.split("_")[1:] if word and word not in _UNTELLING]
        return "_".join(words[-_MOST_WORDS:]) or "copy"

    def uuid(self) -> str:
        return __name__


CONFIG: dict[str, Any] = {
    "cpu_backend": "triton",
    "inductor_choices_class": Choices,
    "post_grad_custom_post_pass": Rewrites(),
    # Its caches and its workers know neither our kernels nor our wrapper.
    "fx_graph_cache": False,
    "fx_graph_remote_cache": False,
    "compile_threads": 1,
    "cpp_wrapper": False,
    "graph_partition": False,
    # These time launches, or call the CPU's own libraries.
    "max_autotune": False,
    "max_autotune_gemm": False,
    "benchmark_fusion": False,
    "freezing": False,
    "pattern_matcher": False,
    "shape_padding": False,
    "layout_optimization": False,
    "combo_kernels": False,
    "triton.cudagraphs": False,
    "triton.mix_order_reduction": False,
    "cpp.fallback_scatter_reduce_sum": False,
    "online_softmax": False,  # a reduction of pairs is a scalar loop
    # An axis of a tile for each axis of the data makes accesses strided copies.
    "triton.prefer_nd_tiling": True,
    "triton.tile_reductions": True,
    "triton.tiling_prevents_reduction_fusion": False,
    "triton.max_tiles": 3,
    "triton.coalesce_tiling_analysis": False,
    "triton.unique_kernel_names": True,
    "score_fusion_memory_threshold": 1,  # a launch costs more than any scalar that two share
    "force_pointwise_cat": True,  # in place of a launch for each part
}


def blocks_for(
    sizes: Mapping[str, int], arguments: Sequence[str], tiles: int, hints: Mapping[str, Any]
) -> dict[str, int]:
    """The length of a tile along each axis. `tiles` is about how many are live at once."""
    free = [axis for axis in ("r1_", "r0_", "x", "y", "z") if f"{axis.upper()}BLOCK" in arguments]
    whole = math.prod(size for axis, size in sizes.items() if axis[0] == "r" and axis not in free)
    largest = _LARGEST_TILE // power_of_two_below(math.ceil(tiles / 6))
    room = max(largest, _SMALLEST_TILE) // whole
    is_outer = hints.get("reduction_hint") in _ACROSS_ROWS
    blocks = {}
    for axis in free:
        kept = min(sizes["x"], _LONG_ROW) if axis[0] == "r" and is_outer else 1
        blocks[axis] = max(min(sizes[axis], TRITON_MAX_BLOCK[axis.upper()], room // kept), 1)
        room //= blocks[axis]

    def programs() -> int:
        return math.prod(sizes[axis] // blocks[axis] for axis in free if axis[0] != "r")

    for axis in reversed([axis for axis in free if axis[0] != "r"]):
        while (
            programs() < current_target().vector_cores
            and blocks[axis] > (_LONG_ROW // 2 if is_outer else 1)
            and math.prod(blocks.values()) * whole > _SMALLEST_TILE
        ):
            blocks[axis] //= 2
    return {f"{axis.upper()}BLOCK": block for axis, block in blocks.items()}
