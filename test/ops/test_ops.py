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
        loss = sum(each.sin().sum() for each in results)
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
    def expected(a, b, ends):
        return torch.cat([a[:30] @ b[0], a[30:170] @ b[2], a[170:] @ b[0] * 0])

    agree(
        ops.grouped_matmul,
        expected,
        randn(180, 24),
        randn(3, 24, 40) / 4,
        torch.tensor([30, 30, 170]),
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

    agree(ours, expected, randn(40, 24), torch.randint(4, (40, 2)), randn(40, 2))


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
        ("rotary", lambda f: ([f(2, 9, 3, 48)], randn(9, 1, 48), randn(9, 1, 48), False, False)),
        ("cross_entropy", lambda f: (f(3, 90), torch.tensor([1, 2, 3]), -100)),
        ("grouped_matmul", lambda f: (f(180, 24), f(3, 24, 40), torch.tensor([30, 30, 170]))),
        ("unpermute_tokens", lambda f: (f(6, 24), torch.randperm(6).view(3, 2).int(), f(3, 2))),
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
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(tilenpu.ArgumentError, match=message):
        call()
