"""Records what optional passes spend of UB, so that they can be asked to spend less."""

from tilenpu_dialects.mlir import ir

MERGED_ELEMENTS = "tilenpu.merged_elements"
"""On a kernel that merges programs: the size of their largest tile together."""
HOISTED = "tilenpu.hoisted"
"""On a kernel that keeps tiles through loops which would have made them again."""


def could_need_less(kernel: ir.OpView) -> bool:
    return MERGED_ELEMENTS in kernel.attributes or HOISTED in kernel.attributes
