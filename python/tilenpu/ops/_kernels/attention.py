"""Flash attention. Tensors are [batch, head, position, feature], with contiguous features.

`CAUSAL` is None, or says whether queries and keys line up at their "start" or their "end".
"""

import triton
import triton.language as tl

_LENGTHS = ["queries", "keys"]
_STRIDES = [f"{name}_{axis}" for name in ("q", "k", "v", "o", "m", "t") for axis in "bhp"]


@triton.jit
def _load_rows(head, stride, positions, length, D: tl.constexpr, PADDED: tl.constexpr):
    d = tl.arange(0, PADDED)[None, :]
    inside = (positions < length)[:, None]
    if D < PADDED:
        inside &= d < D
    return tl.load(head + positions[:, None] * stride + d, inside, 0.0)


@triton.jit
def _store_rows(head, stride, positions, length, value, D: tl.constexpr):
    d = tl.arange(0, value.shape[1])[None, :]
    tl.store(head + positions[:, None] * stride + d, value, (positions < length)[:, None] & (d < D))


@triton.jit
def _scores(
    products, scale, mask, m_p, m_k, rows, columns, queries, keys, ahead, CAUSAL: tl.constexpr
):
    """`rows` and `columns` are a column and a row of positions, or the other way round."""
    scores = products * scale
    if mask is not None:
        at, inside = mask + rows * m_p + columns * m_k, (rows < queries) & (columns < keys)
        scores += tl.load(at, inside, 0.0).to(tl.float32)
    seen = columns < keys
    if CAUSAL is not None:
        seen &= columns <= rows + ahead
    return tl.where(seen, scores, -float("inf"))


@triton.jit
def _mix(peak, mass, mixed, scores, values):
    """One step of an online softmax."""
    higher = tl.maximum(peak, tl.max(scores, 1))
    weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
    mixed = tl.dot(weights.to(values.dtype), values, mixed * decay[:, None])
    return higher, mass * decay + tl.sum(weights, 1), mixed


@triton.jit
def _sequence(ends, length):
    """What its batch's stride is multiplied by, and its length. Packed ones lie end to end."""
    batch = tl.program_id(1).to(tl.int64)
    if ends is not None:
        end = tl.load(ends + batch).to(tl.int64)
        batch = tl.load(ends + batch - 1, batch > 0, 0).to(tl.int64)
        tl.device_assert((batch >= 0) & (batch <= end) & (end <= length), "ends are out of order")
        length = (end - batch).to(tl.int32)
    return batch, length


@triton.jit(do_not_specialize=_LENGTHS + _STRIDES, debug=True)
def attention(
    q, k, v, mask, out, totals, queries, keys, scale, group,
    q_ends, k_ends,
    q_b, q_h, q_p, k_b, k_h, k_p, v_b, v_h, v_p, o_b, o_h, o_p, t_b, t_h, t_p, m_b, m_h, m_p, m_k,
    CAUSAL: tl.constexpr, D: tl.constexpr, PADDED: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr,
):  # fmt: skip
    """`totals` gets the logarithm of each row's sum of exponentials."""
    batch, queries = _sequence(q_ends, queries)
    context, keys = _sequence(k_ends, keys)
    head, ahead = tl.program_id(2).to(tl.int64), 0 if CAUSAL == "start" else keys - queries
    rows = tl.program_id(0) * TM + tl.arange(0, TM)
    query = _load_rows(q + batch * q_b + head * q_h, q_p, rows, queries, D, PADDED)
    k, v = k + context * k_b + head // group * k_h, v + context * v_b + head // group * v_h
    if mask is not None:
        mask += batch * m_b + head * m_h
    # A finite start keeps a row that sees no key from being NaN.
    peak, mass = tl.full((TM,), -3.4028234e38, tl.float32), tl.zeros((TM,), tl.float32)
    mixed = tl.zeros((TM, PADDED), tl.float32)
    end = keys if CAUSAL is None else tl.minimum(keys, (tl.program_id(0) + 1) * TM + ahead)
    for first in range(0, tl.where(tl.program_id(0) * TM < queries, end, 0), TN):
        columns = first + tl.arange(0, TN)
        products = tl.dot(query, tl.trans(_load_rows(k, k_p, columns, keys, D, PADDED)))
        scores = _scores(
            products,
            scale,
            mask,
            m_p,
            m_k,
            rows[:, None],
            columns[None, :],
            queries,
            keys,
            ahead,
            CAUSAL,
        )
        values = _load_rows(v, v_p, columns, keys, D, PADDED)
        peak, mass, mixed = _mix(peak, mass, mixed, scores, values)
    divisor = tl.maximum(mass, 1.0, tl.PropagateNan.ALL)  # which is less only if it is zero
    _store_rows(out + batch * o_b + head * o_h, o_p, rows, queries, mixed / divisor[:, None], D)
    if totals is not None:
        total = peak * tl.minimum(mass, 1.0, tl.PropagateNan.ALL) + tl.log(divisor)
        tl.store(totals + batch * t_b + head * t_h + rows * t_p, total, rows < queries)


@triton.jit(do_not_specialize=_LENGTHS + _STRIDES, debug=True)
def gradient_of_queries(
    q, k, v, mask, out, totals, gradient, dq, dots, queries, keys, scale, group,
    q_ends, k_ends,
    q_b, q_h, q_p, k_b, k_h, k_p, v_b, v_h, v_p, o_b, o_h, o_p, t_b, t_h, t_p, m_b, m_h, m_p, m_k,
    g_b, g_h, g_p, dq_b, dq_h, dq_p,
    CAUSAL: tl.constexpr, D: tl.constexpr, PADDED: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr,
):  # fmt: skip
    """`dots` is laid out like `totals`, and gets the product of each output with its gradient."""
    batch, queries = _sequence(q_ends, queries)
    context, keys = _sequence(k_ends, keys)
    head, ahead = tl.program_id(2).to(tl.int64), 0 if CAUSAL == "start" else keys - queries
    rows = tl.program_id(0) * TM + tl.arange(0, TM)
    query = _load_rows(q + batch * q_b + head * q_h, q_p, rows, queries, D, PADDED)
    change = _load_rows(gradient + batch * g_b + head * g_h, g_p, rows, queries, D, PADDED)
    output = _load_rows(out + batch * o_b + head * o_h, o_p, rows, queries, D, PADDED)
    own = batch * t_b + head * t_h + rows * t_p
    total = tl.load(totals + own, rows < queries, 0.0)
    dot = tl.sum(output.to(tl.float32) * change.to(tl.float32), 1)
    tl.store(dots + own, dot, rows < queries)
    k, v = k + context * k_b + head // group * k_h, v + context * v_b + head // group * v_h
    if mask is not None:
        mask += batch * m_b + head * m_h
    result = tl.zeros((TM, PADDED), tl.float32)
    end = keys if CAUSAL is None else tl.minimum(keys, (tl.program_id(0) + 1) * TM + ahead)
    for first in range(0, tl.where(tl.program_id(0) * TM < queries, end, 0), TN):
        columns = first + tl.arange(0, TN)
        key = _load_rows(k, k_p, columns, keys, D, PADDED)
        products = tl.dot(query, tl.trans(key))
        scores = _scores(
            products,
            scale,
            mask,
            m_p,
            m_k,
            rows[:, None],
            columns[None, :],
            queries,
            keys,
            ahead,
            CAUSAL,
        )
        of_weights = tl.dot(change, tl.trans(_load_rows(v, v_p, columns, keys, D, PADDED)))
        of_scores = tl.exp(scores - total[:, None]) * (of_weights - dot[:, None])
        result = tl.dot(of_scores.to(key.dtype), key, result)
    _store_rows(dq + batch * dq_b + head * dq_h, dq_p, rows, queries, result * scale, D)


@triton.jit(do_not_specialize=_LENGTHS + _STRIDES, debug=True)
def gradients_of_keys(
    q, k, v, mask, totals, dots, gradient, dk, dv, queries, keys, scale, group,
    q_ends, k_ends,
    q_b, q_h, q_p, k_b, k_h, k_p, v_b, v_h, v_p, t_b, t_h, t_p, m_b, m_h, m_p, m_k,
    g_b, g_h, g_p, dk_b, dk_h, dk_p, dv_b, dv_h, dv_p,
    CAUSAL: tl.constexpr, D: tl.constexpr, PADDED: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr,
):  # fmt: skip
    batch, queries = _sequence(q_ends, queries)
    context, keys = _sequence(k_ends, keys)
    own, ahead = tl.program_id(2).to(tl.int64), 0 if CAUSAL == "start" else keys - queries
    columns = tl.program_id(0) * TN + tl.arange(0, TN)
    key = _load_rows(k + context * k_b + own * k_h, k_p, columns, keys, D, PADDED)
    value = _load_rows(v + context * v_b + own * v_h, v_p, columns, keys, D, PADDED)
    of_keys, of_values = tl.zeros((TN, PADDED), tl.float32), tl.zeros((TN, PADDED), tl.float32)
    start = 0 if CAUSAL is None else tl.maximum(tl.program_id(0) * TN - ahead, 0)
    steps = tl.cdiv(tl.maximum(queries - start, 0), TM)
    for step in range(steps * group):
        head, rows = own * group + step // steps, start + step % steps * TM + tl.arange(0, TM)
        query = _load_rows(q + batch * q_b + head * q_h, q_p, rows, queries, D, PADDED)
        change = _load_rows(gradient + batch * g_b + head * g_h, g_p, rows, queries, D, PADDED)
        at = batch * t_b + head * t_h + rows * t_p
        total = tl.load(totals + at, rows < queries, float("inf"))
        dot = tl.load(dots + at, rows < queries, 0.0)
        masks = None if mask is None else mask + batch * m_b + head * m_h
        products = tl.dot(key, tl.trans(query))
        scores = _scores(
            products,
            scale,
            masks,
            m_p,
            m_k,
            rows[None, :],
            columns[:, None],
            queries,
            keys,
            ahead,
            CAUSAL,
        )
        weights = tl.exp(scores - total[None, :])
        of_scores = weights * (tl.dot(value, tl.trans(change)) - dot[None, :])
        of_values = tl.dot(weights.to(change.dtype), change, of_values)
        of_keys = tl.dot(of_scores.to(query.dtype), query, of_keys)
    _store_rows(dk + context * dk_b + own * dk_h, dk_p, columns, keys, of_keys * scale, D)
    _store_rows(dv + context * dv_b + own * dv_h, dv_p, columns, keys, of_values, D)


@triton.jit(do_not_specialize=["pages"])
def paged(
    q, k, v, tables, lengths, out, pages, scale, HEADS: tl.constexpr, GROUP: tl.constexpr,
    PAGE: tl.constexpr, D: tl.constexpr, PADDED: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr,
):  # fmt: skip
    """One query for each request. Caches are [page, position, head, feature], and contiguous."""
    request, head, rows = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.arange(0, TM)
    own, length = (request * HEADS + head) * GROUP * D, tl.load(lengths + request).to(tl.int32)
    query, d = _load_rows(q + own, D, rows, GROUP, D, PADDED), tl.arange(0, PADDED)[None, :]
    peak, mass = tl.full((TM,), -3.4028234e38, tl.float32), tl.zeros((TM,), tl.float32)
    mixed = tl.zeros((TM, PADDED), tl.float32)
    for first in range(0, length, TN):
        t = first + tl.arange(0, TN)
        page = tl.load(tables + request * pages + t // PAGE, t < length, 0).to(tl.int64)
        at = ((page * PAGE + t % PAGE)[:, None] * HEADS + head) * D + d
        inside = (t < length)[:, None] & (d < D) if D < PADDED else (t < length)[:, None]
        scores = tl.dot(query, tl.trans(tl.load(k + at, inside, 0.0))) * scale
        scores = tl.where((t < length)[None, :], scores, -float("inf"))
        peak, mass, mixed = _mix(peak, mass, mixed, scores, tl.load(v + at, inside, 0.0))
    _store_rows(
        out + own, D, rows, GROUP, mixed / tl.maximum(mass, 1.0, tl.PropagateNan.ALL)[:, None], D
    )
