"""Draws an element of each row of logits."""

import triton
import triton.language as tl

from tilenpu.ops._kernels.common import greater, greatest


@triton.jit
def _logits(x, first, n, scale, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    return tl.load(x + first + i, i < n - first, -float("inf")).to(tl.float32) * scale


@triton.jit
def _passing(x, n, scale, peak, goal, INCLUSIVE: tl.constexpr, BLOCK: tl.constexpr):
    """The first element at which the sum of the weights passes `goal`, and that sum.

    If rounding leaves the sum short, it is the last that has any weight.
    """
    start, earlier, total = 0, 0.0, 0.0
    for first in range(0, n, BLOCK):
        mass = tl.sum(tl.exp(_logits(x, first, n, scale, BLOCK) - peak))
        is_open = (mass > 0) & (total < goal if INCLUSIVE else total <= goal)
        start, earlier = tl.where(is_open, first, start), tl.where(is_open, total, earlier)
        total += mass
    weights, i = (
        tl.exp(_logits(x, start, n, scale, BLOCK) - peak),
        tl.arange(0, BLOCK).to(tl.float32),
    )
    sums, weighs = earlier + tl.cumsum(weights), weights > 0
    passes = weighs & (sums >= goal if INCLUSIVE else sums > goal)
    place = tl.minimum(
        greatest(tl.where(weighs, i, 0.0), 0), -greatest(tl.where(passes, -i, -BLOCK), 0)
    )
    return start + place.to(tl.int32), tl.sum(tl.where(i == place, sums, 0.0))


@triton.jit(do_not_specialize=["n"], debug=True)
def draw(logits, places, uniform, out, n, scale, top_p, BLOCK: tl.constexpr):
    """With `top_p`, rows descend. `places`, if given, has the token of each logit."""
    row = tl.program_id(0).to(tl.int64)
    x, peak, mass = logits + row * n, -3.4028234e38, 0.0
    for first in range(0, n, BLOCK):
        v = _logits(x, first, n, scale, BLOCK)
        higher = greater(peak, greatest(v, 0))
        mass, peak = mass * tl.exp(peak - higher) + tl.sum(tl.exp(v - higher)), higher
    tl.device_assert(mass > 0, "a row of logits has NaN or infinity, or nothing finite")
    share = tl.load(uniform + row).to(tl.float32)
    tl.device_assert((share >= 0) & (share <= 1), "a uniform number is outside 0 to 1")
    if top_p is not None:
        last, mass = _passing(x, n, scale, peak, top_p * mass, True, BLOCK)
    place, _ = _passing(
        x, n if top_p is None else last + 1, scale, peak, share * mass, False, BLOCK
    )
    tl.store(out + row, place if places is None else tl.load(places + row * n + place))
