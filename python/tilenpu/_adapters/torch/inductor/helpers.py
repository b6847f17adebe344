"""Those of Inductor's helpers whose comparisons would hide an instruction from the compiler."""

import triton
import triton.language as tl


@triton.jit
def maximum(a, b):
    return a | b if a.dtype == tl.int1 else tl.maximum(a, b, tl.PropagateNan.ALL)


@triton.jit
def minimum(a, b):
    return a & b if a.dtype == tl.int1 else tl.minimum(a, b, tl.PropagateNan.ALL)


@triton.jit
def max2(a, dim):
    return tl.reduce(a, dim, maximum)


@triton.jit
def min2(a, dim):
    return tl.reduce(a, dim, minimum)
