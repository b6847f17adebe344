"""The activations that may follow a product. They compute in f32."""

import triton
import triton.language as tl


@triton.jit
def _opening(x, NAME: tl.constexpr):
    """What a smooth activation multiplies `x` by."""
    if NAME == "gelu":
        opening = 0.5 + 0.5 * tl.erf(x * 0.7071067811865476)
    elif NAME == "gelu_tanh":
        opening = tl.sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x * x))
    else:
        opening = tl.sigmoid(x)
    return opening


@triton.jit
def activate(x, NAME: tl.constexpr):
    if NAME == "relu":
        x = tl.maximum(x, 0.0, tl.PropagateNan.ALL)
    elif NAME is not None:
        x *= _opening(x, NAME)
    return x


@triton.jit(do_not_specialize=["n"])
def activate_backward(gradient, x, out, n, NAME: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    g, v = tl.load(gradient + i, i < n).to(tl.float32), tl.load(x + i, i < n).to(tl.float32)
    if NAME == "relu":
        g = tl.where(v <= 0, 0.0, g)
    else:
        opening = _opening(v, NAME)
        if NAME == "gelu":
            slope = tl.exp(-0.5 * v * v) * 0.3989422804014327
        else:
            slope = opening * (1 - opening)
            if NAME == "gelu_tanh":
                slope *= 1.5957691216057308 + 0.21406444881780073 * v * v
        g *= opening + v * slope
    tl.store(out + i, g, i < n)
