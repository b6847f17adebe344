"""Each operator, and its gradients, against the same arithmetic in eager PyTorch."""

import pytest
import torch
from torch import randn
from torch.nn import functional

import tilenpu
from tilenpu import ops


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def agree(ours, theirs, *inputs, gradients=True, target="Ascend910B1"):
    leaves = [x.requires_grad_() for x in inputs if gradients and x.is_floating_point()]

    def with_gradients(function):
        results = function(*inputs)
        results = results if isinstance(results, tuple) else (results,)
        loss = sum(each.sin().sum() for each in results if each.is_floating_point())
        return results, torch.autograd.grad(loss, leaves) if leaves else None

    with tilenpu.device(target, check=True) as device:
        got = with_gradients(ours)
    assert device.launches
    torch.testing.assert_close(got, with_gradients(theirs), atol=2e-3, rtol=2e-3)


def attend(q, k, v, mask=None):
    return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)


def test_matmul():
    agree(ops.matmul, lambda a, b, c: a @ b + c, randn(2, 37, 20), randn(2, 50, 20).mT, randn(50))


@pytest.mark.parametrize("name", ["relu", "gelu", "gelu_tanh", "silu"])
def test_matmul_with_an_activation(name):
    def expected(a, b, c):
        if name == "gelu_tanh":
            return functional.gelu(a @ b + c, approximate="tanh")
        return getattr(functional, name)(a @ b + c)

    target = "Ascend950" if name == "gelu_tanh" else "Ascend910B1"
    inputs = randn(9, 20), randn(20, 30) / 3, randn(30)
    agree(lambda *x: ops.matmul(*x, name), expected, *inputs, target=target)


def test_grouped_matmul_with_an_empty_group_and_spare_rows():
    def expected(a, b, ends, c):
        return torch.cat([a[:30] @ b[0] + c[0], a[30:170] @ b[2] + c[2], a[170:] @ b[0] * 0])

    agree(
        ops.grouped_matmul,
        expected,
        randn(180, 24),
        randn(3, 24, 40) / 4,
        torch.tensor([30, 30, 170]),
        randn(3, 40),
    )


def test_int8_matmul():
    def expected(a, b, columns, rows, bias):
        return (a.int() @ b.int() + bias) * columns * rows[:, None]

    a, b = (torch.randint(-128, 128, size, dtype=torch.int8) for size in ((20, 200), (200, 70)))
    inputs = (
        a,
        b,
        randn(70) / 99,
        randn(20) / 99,
        torch.randint(-999, 999, (70,), dtype=torch.int32),
    )
    agree(lambda *x: ops.int8_matmul(*x, torch.float32), expected, *inputs, gradients=False)


@pytest.mark.parametrize("target", ["Ascend910B1", "Ascend950"])
def test_attention_with_a_mask_and_shared_heads(target):
    mask = randn(70, 150).masked_fill(torch.rand(70, 150) < 0.3, -torch.inf)
    q, k, v = randn(1, 2, 70, 24), randn(1, 1, 150, 24), randn(1, 1, 150, 24)
    agree(lambda *x: ops.attention(*x, mask), lambda *x: attend(*x, mask), q, k, v, target=target)


def test_packed_causal_attention():
    def expected(q, k, v, query_ends, key_ends):
        parts = []
        for rows, keys in ((slice(5), slice(9)), (slice(5, 80), slice(9, 90))):
            heads = [x.transpose(0, 1) for x in (q[rows], k[keys], v[keys])]
            m, n = heads[0].shape[1], heads[1].shape[1]
            parts.append(attend(*heads, torch.ones(m, n).tril(n - m).bool()).transpose(0, 1))
        return torch.cat(parts)

    inputs = (
        randn(80, 2, 16),
        randn(90, 2, 16),
        randn(90, 2, 16),
        torch.tensor([5, 80]),
        torch.tensor([9, 90]),
    )
    agree(lambda *x: ops.packed_attention(*x, causal=True), expected, *inputs)


def test_a_window_of_keys_and_values_of_another_width():
    def ours(q, k, v):
        return torch.ops.tilenpu.attention(q, k, v, None, "end", None, None, None, 70, 3)[0]

    seen = torch.ones(140, 200).tril(63).triu(-10).bool()
    agree(
        ours,
        lambda *x: attend(*x, seen),
        randn(1, 1, 140, 24),
        randn(1, 1, 200, 24),
        randn(1, 1, 200, 8),
    )


@pytest.mark.parametrize("ends", [[5, 3, 80], [5, 9, 70], [5, 9, 90]])
def test_wrong_ends_of_sequences(ends):
    ends, x = torch.tensor(ends), randn(80, 2, 16)
    with pytest.raises(tilenpu.DeviceError, match=r"out of order|last end"):
        ops.packed_attention(x, x, x, ends, ends, causal=True)


def test_a_paged_cache():
    caches, tables = torch.zeros(2, 6, 16, 2, 24), torch.tensor([[4, 0, 3], [1, 5, 2]])
    rows, lengths, query = randn(2, 2, 48, 2, 24), torch.tensor([41, 7]), randn(2, 6, 24)
    slots = (tables[..., None] * 16 + torch.arange(16)).flatten(1)
    slots[torch.arange(48) >= lengths[:, None]] = -1
    with tilenpu.device(check=True):
        for cache, own in zip(caches, rows, strict=True):
            ops.store_in_cache(cache, own.flatten(0, 1), slots.flatten())
        got = ops.paged_attention(query, *caches, tables, lengths)
    mask = (slots >= 0)[:, None, None]
    torch.testing.assert_close(got, attend(query[:, :, None], *rows.transpose(2, 3), mask)[:, :, 0])
    for wrong in ((tables + 2, lengths), (tables, lengths + 8)):
        with pytest.raises(tilenpu.DeviceError, match="is out of range"):
            ops.paged_attention(query, *caches, *wrong)
    with pytest.raises(tilenpu.DeviceError, match="a place is out of range"):
        ops.store_in_cache(caches[0], rows[0].flatten(0, 1), slots.flatten() + 32)


def test_norms():
    def added(x, residual, w):
        return functional.rms_norm(x + residual, (50,), w, 1e-6), x + residual

    x, w = randn(3, 70, 50), randn(50)
    agree(ops.rms_norm, lambda x, w: functional.rms_norm(x, (50,), w, 1e-6), x, w)
    agree(ops.layer_norm, lambda x, w, b: functional.layer_norm(x, (50,), w, b), x, w, randn(50))
    agree(ops.add_rms_norm, added, x, randn(3, 70, 50), w)


def test_swiglu():
    agree(ops.swiglu, lambda x: functional.silu(x[:, :2100]) * x[:, 2100:], randn(5, 4200))


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary(interleaved):
    def expected(x):
        a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
        return x * cos + torch.stack([-b, a], -1 if interleaved else -2).flatten(-2) * sin

    cos, sin = randn(2, 9, 1, 48)
    agree(lambda x: ops.rotary(x, cos, sin, interleaved=interleaved), expected, randn(2, 9, 3, 48))


def test_cross_entropy():
    def expected(logits, labels):
        return functional.cross_entropy(logits, labels, reduction="none")

    agree(ops.cross_entropy, expected, randn(3, 9000), torch.tensor([8999, -100, 0]))
    with pytest.raises(tilenpu.DeviceError, match="a label is out of range"):
        ops.cross_entropy(randn(2, 9000), torch.tensor([0, 9000]))


def test_quantise():
    x = randn(5, 100)
    x[2] = 0
    with tilenpu.device(check=True):
        q, scales = ops.quantise(x)
    torch.testing.assert_close(scales, x.abs().amax(1) / 127)
    assert ((q * scales[:, None] - x).abs() <= 0.501 * scales[:, None]).all()


def test_tokens_go_to_their_experts_and_back():
    def ours(tokens, experts, weights):
        rows, places = ops.permute_tokens(tokens, experts)
        return rows, ops.unpermute_tokens(rows, places, weights)

    def expected(tokens, experts, weights):
        return tokens[experts.flatten().argsort(stable=True) // 2], tokens * weights.sum(
            1, keepdim=True
        )

    agree(ours, expected, randn(1100, 24), torch.randint(4, (1100, 2)), randn(1100, 2))
    with pytest.raises(tilenpu.DeviceError, match="an expert is out of range"):
        ops.permute_tokens(randn(1100, 24), torch.full((1100, 2), -1))


@pytest.mark.parametrize("renormalise", [False, True])
def test_choose_experts(renormalise):
    def expected(logits):
        weights, experts = logits.softmax(1).topk(3)
        return weights / weights.sum(1, keepdim=True) if renormalise else weights, experts.int()

    agree(lambda x: ops.choose_experts(x, 3, renormalise), expected, randn(21, 60))


def test_choose_experts_among_equal_halves():
    logits = (randn(70, 60) * 2).round().half()
    logits[0, 2:] = -torch.inf
    with tilenpu.device(check=True):
        weights, experts = ops.choose_experts(logits, 5)
    expected = logits.argsort(dim=1, descending=True, stable=True)[:, :5]
    torch.testing.assert_close(
        (weights, experts.long()), (logits.float().softmax(1).gather(1, expected), expected)
    )


@pytest.mark.parametrize(
    ("dtype", "length", "k", "descending", "target"),
    [
        (torch.float32, 4500, 4500, False, "Ascend910B1"),
        (torch.bfloat16, 2500, 700, True, "Ascend950"),
        (torch.float16, 9001, 40, False, "Ascend910B1"),
        (torch.float32, 2049, 5, True, "Ascend950"),
        (torch.int64, 37, 37, True, "Ascend910B1"),
        (torch.uint8, 100, 9, False, "Ascend910B1"),
    ],
)
def test_order_with_ties_and_special_values(dtype, length, k, descending, target):
    x = (randn(3, length) * 20).round()
    if dtype.is_floating_point:
        x[:, -5:] = torch.tensor([-0.0, -torch.inf, torch.nan, torch.inf, -torch.nan])
        x[2] = torch.nan
    x = x.to(dtype) * (2**40 + 1 if dtype == torch.int64 else 1)
    with tilenpu.device(target, check=True):
        got = ops.top_k(x, k, largest=descending)
    expected = tuple(each[:, :k] for each in x.sort(descending=descending, stable=True))
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


def test_gradients_of_orders():
    agree(ops.sort, lambda x: tuple(x.sort()), randn(2, 3, 70))
    agree(
        lambda x: ops.top_k(x, 4, largest=False),
        lambda x: tuple(x.topk(4, largest=False)),
        randn(2, 3, 70),
    )


@pytest.mark.parametrize(
    ("n", "temperature", "k", "p"), [(5000, 0.7, None, 1), (90, 2, 30, 0.8), (90, 0, None, 1)]
)
def test_sample(n, temperature, k, p):
    logits, uniform = randn(12, n) * 3, torch.rand(12)
    logits[:, [0, -1]], uniform[:2] = -torch.inf, torch.tensor([0, 1])
    with tilenpu.device(check=True):
        got = ops.sample(logits, uniform, temperature, k, p)
    values, places = logits.topk(k) if k else (logits, torch.arange(n).expand(12, n))
    chances = (values.double() / (temperature or 1e-9)).softmax(1)
    chances *= chances.cumsum(1) - chances < p + 1e-9
    chances /= chances.sum(1, keepdim=True)
    is_drawn = places == got[:, None]
    own, end = chances[is_drawn], chances.cumsum(1)[is_drawn]
    assert ((own > 0) & (end - own - 1e-5 <= uniform) & (uniform <= end + 1e-5)).all()
    with pytest.raises(tilenpu.DeviceError, match="has NaN or infinity"):
        ops.sample(logits * torch.nan, uniform, temperature, k, p)


@pytest.mark.parametrize(
    ("x", "weight", "options", "target"),
    [
        ((2, 6, 9, 8), (10, 3, 3, 2), ((3, 2), (1, 3), (1, 2), 2), "Ascend910B1"),
        ((3, 20, 17), (20, 1, 2), (3, 1, 1, 20), "Ascend950"),
    ],
)
def test_convolution(x, weight, options, target):
    expected = getattr(functional, f"conv{len(x) - 2}d")
    inputs = randn(x), randn(weight) / 3, randn(weight[0])
    agree(
        lambda *x: ops.convolution(*x, *options),
        lambda *x: expected(*x, *options),
        *inputs,
        target=target,
    )


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("matmul", lambda f: (f(2, 37, 20), f(2, 50, 20).detach().mT, f(50))),
        (
            "attention",
            lambda f: (
                f(1, 2, 5, 16),
                f(1, 2, 9, 16),
                f(1, 2, 9, 16),
                None,
                "end",
                None,
                None,
                None,
            ),
        ),
        ("normalise", lambda f: (f(3, 50), f(50), f(50), None, 1e-5, True)),
        ("swiglu", lambda f: (f(5, 4200), None)),
        (
            "rotary",
            lambda f: ([f(2, 9, 3, 48)], randn(9, 1, 48), randn(9, 1, 48), False, False, [], 0.0),
        ),
        ("cross_entropy", lambda f: (f(3, 90), torch.tensor([1, 2, 3]), -100)),
        ("grouped_matmul", lambda f: (f(180, 24), f(3, 24, 40), torch.tensor([30, 30, 170]))),
        ("unpermute_tokens", lambda f: (f(6, 24), torch.randperm(6).view(3, 2).int(), f(3, 2))),
        ("first_in_order", lambda f: (f(2, 3, 70), 4, False)),
        ("choose_experts", lambda f: (f(21, 60), 3, True)),
        ("sample", lambda f: (randn(12, 90), torch.rand(12), 2, 30, 0.8)),
        (
            "convolution",
            lambda f: (
                f(2, 6, 9, 8),
                f(10, 3, 3, 2),
                f(10),
                [3, 2],
                [1, 3],
                [1, 2],
                2,
                [3, 6],
                False,
            ),
        ),
        (
            "paged_attention",
            lambda f: (
                randn(2, 6, 1, 24),
                *randn(2, 6, 16, 2, 24).transpose(2, 3),
                *[None] * 6,
                0,
                None,
                torch.tensor([41, 7]),
                torch.arange(6).view(2, 3),
                False,
            ),
        ),
        (
            "int8_matmul",
            lambda f: (
                *(randn(2, 20, 20) * 9).to(torch.int8),
                randn(20),
                None,
                None,
                torch.half,
                None,
                None,
            ),
        ),
        ("quantise", lambda f: (randn(5, 100),)),
        ("store_in_cache", lambda f: (randn(2, 4, 2, 8), randn(2, 2, 8), torch.tensor([5, 0]))),
    ],
)
def test_opcheck(name, make):
    torch.library.opcheck(
        getattr(torch.ops.tilenpu, name), make(lambda *size: randn(size).requires_grad_())
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: ops.matmul(randn(2, 3), randn(4, 5)),
            r"matmul: cannot multiply \[2, 3\] by \[4, 5\]",
        ),
        (lambda: ops.matmul(randn(2, 3), randn(3, 5).half()), "b is torch.float16, but a is"),
        (lambda: ops.rms_norm(randn(2, 3), randn(4)), r"rms_norm: weight has shape \[4\]"),
        (lambda: ops.swiglu(torch.arange(4)), "swiglu: x is torch.int64"),
        (lambda: ops.matmul(randn(2, 2), randn(2, 2), None, "elu"), "activation is 'elu'"),
        (lambda: ops.attention(*randn(3, 1, 1, 4, 8), randn(3, 4)), r"mask \[3, 4\] does not"),
        (lambda: ops.top_k(randn(4), 5), "top_k: k is 5"),
        (lambda: ops.choose_experts(randn(2, 4), 0), "choose_experts: k is 0"),
        (lambda: ops.sample(randn(1, 4), randn(1), top_p=0), "sample: top_p is 0"),
        (lambda: ops.convolution(randn(1, 4, 5), randn(2, 3, 1)), "does not go with weight"),
        (lambda: ops.convolution(randn(1, 4, 5), randn(2, 4, 6)), "no place for the window"),
        (lambda: ops.convolution(randn(1, 4, 5), randn(2, 4, 1), stride=0), "stride must be"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(tilenpu.ArgumentError, match=message):
        call()
