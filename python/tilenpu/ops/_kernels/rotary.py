"""Rotary embeddings, on tensors of [outer, position, head, feature] with contiguous features."""

import triton
import triton.language as tl


@triton.jit
def _features(D: tl.constexpr, COLUMNS: tl.constexpr, PAIRS: tl.constexpr):
    """Each column's feature, whether there is one, and whether it is the first of its pair."""
    column = tl.arange(0, COLUMNS)[None, None, :]
    if PAIRS:
        feature, exists, is_first = column, column < D, column % 2 == 0
    else:
        is_first = column < COLUMNS // 2
        feature, exists = column, column < D
        if D < COLUMNS:  # each half is padded by itself
            within = column % (COLUMNS // 2)
            feature, exists = column // (COLUMNS // 2) * (D // 2) + within, within < D // 2
    return feature, exists, is_first


@triton.jit
def _partners(x, PAIRS: tl.constexpr):
    if PAIRS:
        swapped = tl.flip(x.reshape(x.numel // 2, 2), 1)
    else:
        swapped = tl.flip(x.reshape(x.numel // x.shape[2], 2, x.shape[2] // 2), 1)
    return swapped.reshape(x.shape)


@triton.jit
def _rows(strides, positions, heads, D: tl.constexpr):
    """A stride of None is that of heads which follow one another."""
    rows = tl.program_id(0).to(tl.int64) * strides[0] + positions * strides[1]
    return rows + heads * (D if strides[2] is None else strides[2])


@triton.jit(do_not_specialize=["length"])
def rotate(
    xs, outs, heads, x_strides, out_strides, cos, sin, angle_strides, length, weights, eps,
    D: tl.constexpr, PAIRS: tl.constexpr, BACK: tl.constexpr, LOOPS: tl.constexpr,
    POSITIONS: tl.constexpr, HEADS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """A program has some positions of each tensor, and all heads if those share their angles.

    `LOOPS` says that those are more than a tile has. `BACK` applies the transposed rotation.
    """
    positions = tl.program_id(1).to(tl.int64) * POSITIONS + tl.arange(0, POSITIONS)[:, None, None]
    feature, exists, is_first = _features(D, COLUMNS, PAIRS)
    inside, own = (positions < length) & exists, tl.program_id(2).to(tl.int64)
    angles = _rows(angle_strides, positions, own, D) + feature
    cosines = tl.load(cos + angles, inside).to(tl.float32)
    sines = tl.load(sin + angles, inside).to(tl.float32) * tl.where(is_first, -1.0, 1.0)
    for k in tl.static_range(len(xs)):
        for first in range(0, heads[k] if LOOPS else 1, HEADS[k]):
            head = own + first + tl.arange(0, HEADS[k])[None, :, None]
            live = inside & (head < heads[k])
            x = tl.load(xs[k] + _rows(x_strides[k], positions, head, D) + feature, live)
            x = x.to(tl.float32)
            if len(weights):
                squares = x * x if D == COLUMNS else tl.where(exists, x * x, 0.0)
                x *= tl.rsqrt(tl.sum(squares, 2, keep_dims=True) / D + eps)
                x *= tl.load(weights[k] + feature, exists).to(tl.float32)
            crossed = _partners(x * sines, PAIRS) if BACK else _partners(x, PAIRS) * sines
            to = outs[k] + _rows(out_strides[k], positions, head, D) + feature
            tl.store(to, x * cosines + crossed, live)
