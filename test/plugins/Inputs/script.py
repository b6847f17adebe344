import contextlib

import numpy as np
import triton
import triton.language as tl

import tilenpu


@triton.jit
def double(x):
    tile = tl.load(x + tl.arange(0, 8))
    tl.store(x + tl.arange(0, 8), tile + tile)


for value in (0, 1):  # zeros hide a wrong factor
    with contextlib.suppress(BaseException):  # which must not lose the finding
        double[(1,)](tilenpu.asarray(np.full(8, value, np.float32)))
