"""Updates of elements that an index chooses."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["size", "count"])
def combine_at(x, places, values, out, size, count, HOW: tl.constexpr):
    """One program makes the updates in their order."""
    for first in range(0, size, 4096):
        i = first + tl.arange(0, 4096)
        tl.store(out + i, tl.load(x + i, i < size), i < size)
    tl.debug_barrier()
    for update in range(count):
        at, new = out + tl.load(places + update), tl.load(values + update)
        old = tl.load(at)
        if HOW == "assign":
            pass
        elif old.dtype == tl.int1:
            new = old | new if HOW == "sum" or HOW == "amax" else old & new
        elif HOW == "sum":
            new += old
        elif HOW == "prod":
            new *= old
        elif HOW == "amax":
            new = tl.maximum(old, new, tl.PropagateNan.ALL).to(old.dtype)
        else:
            new = tl.minimum(old, new, tl.PropagateNan.ALL).to(old.dtype)
        tl.store(at, new)
        tl.debug_barrier()
