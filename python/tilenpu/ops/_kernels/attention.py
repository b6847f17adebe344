"""Flash attention. Tensors are [batch, head, position, feature], with contiguous features.

A query sees the keys from `before` ahead of its own place up to `after` behind it, where None is no
limit. `FROM_END` lines the last query up with the last key, and not the first with the first.
"""

import triton
import triton.language as tl

from tilenpu.ops._kernels.common import greater, greatest

_NUMBERS = ["queries", "keys", "before", "after", "sequences", "pages", "width"]
_STRIDES = [f"{name}_{axis}" for name in ("q", "k", "v", "o", "m", "t") for axis in "bhp"]
_jit = triton.jit(do_not_specialize=_NUMBERS + _STRIDES, debug=True)


@triton.jit
def _load_at(rows, inside, D: tl.constexpr):
    d = tl.arange(0, max(triton.next_power_of_2(D), 16))[None, :]
    return tl.load(
        rows[:, None] + d, inside[:, None] & (d < D) if d.shape[1] > D else inside[:, None], 0.0
    )


@triton.jit
def _load_rows(head, stride, positions, length, D: tl.constexpr):
    return _load_at(head + positions * stride, positions < length, D)


@triton.jit
def _load_keys(
    head, stride, positions, length, table, page_stride, PAGE: tl.constexpr, D: tl.constexpr
):
    if table is None:
        rows = head + positions * stride
    else:
        page = tl.load(table + positions // PAGE, positions < length, 0).to(tl.int64)
        rows = head + page * page_stride + positions % PAGE * stride
    return _load_at(rows, positions < length, D)


@triton.jit
def _store_rows(head, stride, positions, length, value, D: tl.constexpr):
    d = tl.arange(0, value.shape[1])[None, :]
    tl.store(head + positions[:, None] * stride + d, value, (positions < length)[:, None] & (d < D))


@triton.jit
def _zeros(ROWS: tl.constexpr, D: tl.constexpr):
    return tl.zeros((ROWS, max(triton.next_power_of_2(D), 16)), tl.float32)


@triton.jit
def _span(ends, sequence, length):
    """What its batch's stride is multiplied by, and its length. Packed ones lie end to end."""
    start = sequence.to(tl.int64)
    if ends is not None:
        end = tl.load(ends + sequence).to(tl.int64)
        start = tl.load(ends + sequence - 1, sequence > 0, 0).to(tl.int64)
        tl.device_assert((start >= 0) & (start <= end) & (end <= length), "ends are out of order")
        length = (end - start).to(tl.int32)
    return start, length


@triton.jit
def _own_tile(ends, sequences, length, TILE: tl.constexpr):
    """This program's sequence, and its first position in that.

    Packed sequence i has the tiles from `start // TILE + i` on, of which the last may be empty.
    """
    sequence, tile = tl.program_id(1), tl.program_id(0)
    if ends is not None:
        _span(ends, tl.minimum(tile, sequences - 1), length)  # so that each is checked
        tl.device_assert(tl.load(ends + sequences - 1) == length, "the last end is not the length")
        skipped, left = 0, sequences
        while left > 1:
            middle = sequence + left // 2
            earlier = tl.load(ends + middle - 1).to(tl.int32) // TILE + middle
            sequence = tl.where(earlier <= tile, middle, sequence)
            skipped, left = tl.where(earlier <= tile, earlier, skipped), left - left // 2
        tile -= skipped
    return sequence, tile * TILE


@triton.jit
def _used(lengths, sequence, room):
    if lengths is not None:
        length = tl.load(lengths + sequence)
        tl.device_assert((length >= 0) & (length <= room), "a length is out of range")
        room = length.to(tl.int32)
    return room


@triton.jit
def _partners(first, TILE: tl.constexpr, count, others, shift, before, after):
    """The range of the other side's positions that a tile of this side's meets."""
    start = 0 if before is None else tl.maximum(first + shift - before, 0)
    end = others if after is None else tl.minimum(others, first + TILE + shift + after)
    return start, tl.where(first < count, end, 0)


@triton.jit
def _scores(products, rows, columns, mask, rules):
    """`rows` and `columns` are a column and a row of positions, or the other way round."""
    scale, m_p, m_k, queries, keys, ahead, before, after = rules
    scores = products * scale
    if mask is not None:
        at, inside = mask + rows * m_p + columns * m_k, (rows < queries) & (columns < keys)
        scores += tl.load(at, inside, 0.0).to(tl.float32)
    seen = columns < keys
    if before is not None:
        seen &= columns >= rows + (ahead - before)
    if after is not None:
        seen &= columns <= rows + (ahead + after)
    return tl.where(seen, scores, -float("inf"))


@_jit
def attention(
    q, k, v, mask, out, totals, peaks,
    queries, keys, scale, group, before, after, q_ends, k_ends, sequences,
    q_b, q_h, q_p, k_b, k_h, k_p, v_b, v_h, v_p, o_b, o_h, o_p, t_b, t_h, t_p, m_b, m_h, m_p, m_k,
    q_lengths, k_lengths, tables, width, pages, PAGE: tl.constexpr,
    FROM_END: tl.constexpr, D: tl.constexpr, DV: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr,
):  # fmt: skip
    """`totals` gets the logarithm of each row's sum of exponentials, and `peaks` its top score.

    With `tables`, the batches of `k` and `v` are pages, and each sequence has a row of `width`.
    """
    sequence, first = _own_tile(q_ends, sequences, queries, TM)
    batch, stored = _span(q_ends, sequence, queries)
    context, keys = _span(k_ends, sequence, keys)
    queries, keys = _used(q_lengths, sequence, stored), _used(k_lengths, sequence, keys)
    head, ahead = tl.program_id(2).to(tl.int64), keys - queries if FROM_END else 0
    rows = first + tl.arange(0, TM)
    query = _load_rows(q + batch * q_b + head * q_h, q_p, rows, queries, D)
    k, v = k + head // group * k_h, v + head // group * v_h
    if tables is None:
        k, v = k + context * k_b, v + context * v_b
    else:
        tables += context * width
        for i in range(tl.cdiv(keys, PAGE)):
            page = tl.load(tables + i)
            tl.device_assert((page >= 0) & (page < pages), "a page is out of range")
    if mask is not None:
        mask += batch * m_b + head * m_h
    rules = (scale, m_p, m_k, queries, keys, ahead, before, after)
    # A finite start keeps a row that sees no key from being NaN.
    peak, mass = tl.full((TM,), -3.4028234e38, tl.float32), tl.zeros((TM,), tl.float32)
    mixed = _zeros(TM, DV)
    start, end = _partners(first, TM, queries, keys, ahead, before, after)
    for done in range(start, end, TN):
        columns = done + tl.arange(0, TN)
        products = tl.dot(query, tl.trans(_load_keys(k, k_p, columns, keys, tables, k_b, PAGE, D)))
        scores = _scores(products, rows[:, None], columns[None, :], mask, rules)
        values = _load_keys(v, v_p, columns, keys, tables, v_b, PAGE, DV)
        higher = greater(peak, greatest(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        mixed = tl.dot(weights.to(values.dtype), values, mixed * decay[:, None])
        peak, mass = higher, mass * decay + tl.sum(weights, 1)
    divisor = greater(mass, 1.0)  # which is less only if it is zero
    share = 1 / divisor if q_lengths is None else tl.where(rows < queries, 1 / divisor, 0.0)
    _store_rows(out + batch * o_b + head * o_h, o_p, rows, stored, mixed * share[:, None], DV)
    if totals is not None:
        own = batch * t_b + head * t_h + rows * t_p
        tl.store(peaks + own, peak, rows < stored)
        total = peak * tl.minimum(mass, 1.0, tl.PropagateNan.ALL) + tl.log(divisor)
        tl.store(totals + own, total, rows < stored)


@_jit
def gradient_of_queries(
    q, k, v, mask, out, totals, gradient, dq, dots,
    queries, keys, scale, group, before, after, q_ends, k_ends, sequences,
    q_b, q_h, q_p, k_b, k_h, k_p, v_b, v_h, v_p, o_b, o_h, o_p, t_b, t_h, t_p, m_b, m_h, m_p, m_k,
    g_b, g_h, g_p, dq_b, dq_h, dq_p,
    FROM_END: tl.constexpr, D: tl.constexpr, DV: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr,
):  # fmt: skip
    """`dots` is laid out like `totals`, and gets the product of each output with its gradient."""
    sequence, first = _own_tile(q_ends, sequences, queries, TM)
    batch, queries = _span(q_ends, sequence, queries)
    context, keys = _span(k_ends, sequence, keys)
    head, ahead = tl.program_id(2).to(tl.int64), keys - queries if FROM_END else 0
    rows = first + tl.arange(0, TM)
    query = _load_rows(q + batch * q_b + head * q_h, q_p, rows, queries, D)
    change = _load_rows(gradient + batch * g_b + head * g_h, g_p, rows, queries, DV)
    output = _load_rows(out + batch * o_b + head * o_h, o_p, rows, queries, DV)
    own = batch * t_b + head * t_h + rows * t_p
    total = tl.load(totals + own, rows < queries, 0.0)
    dot = tl.sum(output.to(tl.float32) * change.to(tl.float32), 1)
    tl.store(dots + own, dot, rows < queries)
    k, v = k + context * k_b + head // group * k_h, v + context * v_b + head // group * v_h
    if mask is not None:
        mask += batch * m_b + head * m_h
    rules, result = (scale, m_p, m_k, queries, keys, ahead, before, after), _zeros(TM, D)
    start, end = _partners(first, TM, queries, keys, ahead, before, after)
    for done in range(start, end, TN):
        columns = done + tl.arange(0, TN)
        key = _load_rows(k, k_p, columns, keys, D)
        scores = _scores(tl.dot(query, tl.trans(key)), rows[:, None], columns[None, :], mask, rules)
        of_weights = tl.dot(change, tl.trans(_load_rows(v, v_p, columns, keys, DV)))
        of_scores = tl.exp(scores - total[:, None]) * (of_weights - dot[:, None])
        # Loaded again, under another bound, since a tile that both products need keeps the cores
        # of a 950 from overlapping. Keys from `end` on have no weight.
        key = _load_rows(k, k_p, columns, end, D)
        result = tl.dot(of_scores.to(key.dtype), key, result)
    _store_rows(dq + batch * dq_b + head * dq_h, dq_p, rows, queries, result * scale, D)


@_jit
def gradients_of_keys(
    q, k, v, mask, totals, dots, gradient, dk, dv,
    queries, keys, scale, group, before, after, q_ends, k_ends, sequences,
    q_b, q_h, q_p, k_b, k_h, k_p, v_b, v_h, v_p, t_b, t_h, t_p, m_b, m_h, m_p, m_k,
    g_b, g_h, g_p, dk_b, dk_h, dk_p, dv_b, dv_h, dv_p,
    FROM_END: tl.constexpr, D: tl.constexpr, DV: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr,
):  # fmt: skip
    """A program has `TM` keys, and takes `TN` queries at a step."""
    sequence, first = _own_tile(k_ends, sequences, keys, TM)
    batch, queries = _span(q_ends, sequence, queries)
    context, keys = _span(k_ends, sequence, keys)
    own, ahead = tl.program_id(2).to(tl.int64), keys - queries if FROM_END else 0
    columns = first + tl.arange(0, TM)
    key = _load_rows(k + context * k_b + own * k_h, k_p, columns, keys, D)
    value = _load_rows(v + context * v_b + own * v_h, v_p, columns, keys, DV)
    of_keys, of_values = _zeros(TM, D), _zeros(TM, DV)
    rules = (scale, m_p, m_k, queries, keys, ahead, before, after)
    start, end = _partners(first, TM, keys, queries, -ahead, after, before)
    steps = tl.cdiv(tl.maximum(end - start, 0), TN)
    for step in range(steps * group):
        head, rows = own * group + step // steps, start + step % steps * TN + tl.arange(0, TN)
        query = _load_rows(q + batch * q_b + head * q_h, q_p, rows, queries, D)
        change = _load_rows(gradient + batch * g_b + head * g_h, g_p, rows, queries, DV)
        at = batch * t_b + head * t_h + rows * t_p
        total = tl.load(totals + at, rows < queries, float("inf"))
        dot = tl.load(dots + at, rows < queries, 0.0)
        masks = None if mask is None else mask + batch * m_b + head * m_h
        scores = _scores(
            tl.dot(key, tl.trans(query)), rows[None, :], columns[:, None], masks, rules
        )
        weights = tl.exp(scores - total[None, :])
        of_scores = weights * (tl.dot(value, tl.trans(change)) - dot[None, :])
        of_values = tl.dot(weights.to(change.dtype), change, of_values)
        of_keys = tl.dot(of_scores.to(query.dtype), query, of_keys)
    _store_rows(dk + context * dk_b + own * dk_h, dk_p, columns, keys, of_keys * scale, D)
    _store_rows(dv + context * dv_b + own * dv_h, dv_p, columns, keys, of_values, DV)
