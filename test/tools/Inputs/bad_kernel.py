import numpy as np
import triton
import triton.language as tl

import tilenpu


@triton.jit
def seven():
    return tl.arange(0, 7)


@triton.jit
def kernel(x):
    tl.store(x + seven(), 1)


kernel[(1,)](tilenpu.asarray(np.zeros(8, np.int32)))
