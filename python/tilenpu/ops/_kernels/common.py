"""Pieces that several kernels share."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def greater(a, b):
    """Unlike Triton's default, this keeps NaN, which is what the chip's instruction does."""
    return tl.maximum(a, b, tl.PropagateNan.ALL)


@triton.jit
def greatest(x, axis: tl.constexpr, keep_dims: tl.constexpr = False):
    return tl.reduce(x, axis, greater, keep_dims)


@triton.jit
def read(at, inside):
    return tl.load(at, inside, 0.0).to(tl.float32)


@triton.jit
def to_bytes(x):
    """Rounds and saturates. The compiler sees from the bounds that nothing need wrap."""
    return tl.minimum(greater(libdevice.rint(x), -128.0), 127.0, tl.PropagateNan.ALL).to(tl.int8)
