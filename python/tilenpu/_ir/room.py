"""Records what optional passes spend, mostly of UB, so that they can be asked to spend less."""

from tilenpu._ir import ancestors
from tilenpu_dialects.mlir import ir

MERGED_ELEMENTS = "tilenpu.merged_elements"
"""On a kernel that merges programs: the size of their largest tile together."""
MERGED_PRODUCTS = "tilenpu.merged_products"
"""On a kernel whose programs share their products."""
MERGED_STEPS = "tilenpu.merged_steps"
"""On a kernel that merges the steps of a softmax: the most that it takes at once."""
HOISTED = "tilenpu.hoisted"
"""On a kernel that keeps tiles through loops which would have made them again."""
GROUP_LOOP = "tilenpu.group_loop"
"""On a loop whose iterations are groups of merged programs."""
SCALAR_STEPS = "tilenpu.scalar_steps"
"""On a kernel that merges programs: the elements of the longest scalar loop in a group."""


def could_need_less(kernel: ir.OpView) -> bool:
    return MERGED_ELEMENTS in kernel.attributes or HOISTED in kernel.attributes


def record_scalar_loop(op: ir.OpView, steps: int) -> None:
    """A group pays for each element of such a loop, however few of its programs are there."""
    *outer, kernel, _ = ancestors(op)
    if any(GROUP_LOOP in each.attributes for each in outer):
        known = kernel.attributes.get(SCALAR_STEPS)
        most = max(steps, 0 if known is None else known.value)
        kernel.attributes[SCALAR_STEPS] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), most)
