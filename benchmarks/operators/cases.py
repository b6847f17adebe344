"""Calls of each operator, at the sizes of real models or of the vendor's benchmark.

The vendor's times are from github.com/hicann/cann-bench at d59d44c: `baseline_perf_us` in
tasks/metadata/910b2.json and 950pr.json, for the task and case named beside each. That file caps a
time at ten times its own bound, and fills gaps with the same figure. None of those is used.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from benchmarks.efficiency.work import halves
from torch import Tensor

from tilenpu import ops

Shrink = Callable[[int], int]


@dataclass(frozen=True)
class Case:
    prepare: Callable[[], Callable[[], Any]]
    """Does what is not timed, and gives the call that is."""
    inputs: list[Tensor]
    expected: Sequence[Tensor]
    operations: int = 0
    products: int = 0
    """Both as in `Work`."""
    vendor: tuple[float, float] | None = None
    """Microseconds on a 910B2 and on a 950PR."""
    tolerance: float = 2e-2
    integer_tolerance: int = 0


CASES: list[Callable[[Shrink], Case]] = []


def case(make: Callable[[Shrink], Case]) -> Callable[[Shrink], Case]:
    CASES.append(make)
    return make


def _exact(inputs: Sequence[Tensor]) -> list[Tensor]:
    return [x.float() if x.is_floating_point() else x for x in inputs]


def _forward(ours: Any, theirs: Any, inputs: list[Tensor], **work: Any) -> Case:
    expected = theirs(*_exact(inputs))
    expected = [expected] if isinstance(expected, Tensor) else expected
    return Case(lambda: partial(ours, *inputs), inputs, expected, **work)


def _backward(ours: Any, theirs: Any, inputs: list[Tensor], **work: Any) -> Case:
    """Only the backward pass is timed. It reads the inputs and a gradient."""

    def prepare(function: Any, given: list[Tensor]) -> Any:
        given = [x.detach().requires_grad_(x.is_floating_point()) for x in given]
        result = function(*given)
        gradient = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
        gradient = gradient.bfloat16().to(result.dtype)
        read[len(inputs) :] = [gradient]
        return partial(torch.autograd.grad, result, [x for x in given if x.requires_grad], gradient)

    read = list(inputs)
    return Case(partial(prepare, ours, inputs), read, prepare(theirs, _exact(inputs))(), **work)


def _f16(*shape: int, scale: float = 1) -> Tensor:
    return (torch.randn(shape) * scale).half()


def _linear(tokens: int, k: int, n: int) -> Case:
    inputs = [halves(tokens, k), halves(n, k, scale=k**-0.5).T]
    return _forward(ops.matmul, torch.matmul, inputs, products=tokens * k * n)


@case
def matmul(shrink: Shrink) -> Case:
    """`matmul`, 2,048 x 4,096 x 4,096"""
    return _linear(shrink(2048), 4096, 4096)


@case
def matmul_decode(shrink: Shrink) -> Case:
    """`matmul`, 16 x 4,096 x 14,336"""
    return _linear(16, 4096, shrink(14336))


@case
def matmul_gelu(shrink: Shrink) -> Case:
    """`matmul` with bias and GELU, 4,096 x 1,024 x 4,096"""
    m, k, n = shrink(4096), 1024, 4096
    return _forward(
        partial(ops.matmul, activation="gelu"),
        lambda a, b, bias: F.gelu(a @ b + bias),
        [halves(m, k), halves(n, k, scale=k**-0.5).T, halves(n)],
        products=m * k * n,
    )


def _grouped(a: Tensor, b: Tensor, ends: Tensor, bias: Tensor | None = None) -> Tensor:
    parts = enumerate(a.tensor_split(ends[:-1]))
    return torch.cat([rows @ b[i] + (0 if bias is None else bias[i]) for i, rows in parts])


@case
def grouped_matmul(shrink: Shrink) -> Case:
    """`grouped_matmul` with bias, 8 of 512 x 1,024 x 2,048"""
    m, k, n = shrink(512), 1024, 2048
    b, ends = _f16(8, n, k, scale=k**-0.5).mT, torch.arange(1, 9) * m
    inputs, vendor = [_f16(8 * m, k), b, ends, _f16(8, n)], (86.243, 68.295)  # grouped_matmul 13
    return _forward(ops.grouped_matmul, _grouped, inputs, products=8 * m * k * n, vendor=vendor)


@case
def grouped_matmul_uneven(shrink: Shrink) -> Case:
    """`grouped_matmul`, 4,096 rows among 64 uneven experts of 2,048 x 1,024"""
    groups, m, k, n = shrink(64), shrink(4096), 2048, 1024
    ends = torch.multinomial(torch.rand(groups) + 0.1, m, True).bincount(minlength=groups).cumsum(0)
    inputs = [halves(m, k), halves(groups, k, n, scale=k**-0.5), ends]
    return _forward(ops.grouped_matmul, _grouped, inputs, products=m * k * n)


def _int8(m: int, k: int, n: int, scales: int, vendor: tuple[float, float]) -> Case:
    a, b = (torch.randint(-9, 9, size, dtype=torch.int8) for size in ((m, k), (k, n)))
    return _forward(
        ops.int8_matmul,
        lambda a, b, scales: a.float() @ b.float() * scales,
        [a, b, torch.rand(scales) / 1000],
        products=m * k * n // 2,
        vendor=vendor,
    )


@case
def int8_matmul(shrink: Shrink) -> Case:
    """`int8_matmul`, 1,024 x 4,096 x 4,096"""
    return _int8(shrink(1024), 4096, 4096, 4096, (95.06, 54.7))  # quant_matmul 12


@case
def int8_matmul_decode(shrink: Shrink) -> Case:
    """`int8_matmul`, 1 x 7,168 x 7,168"""
    return _int8(1, 7168, shrink(7168), 1, (81.74, 40.64))  # quant_matmul 15


@case
def quantise(shrink: Shrink) -> Case:
    """`quantise`, 4,096 x 4,096"""

    def expected(x: Tensor) -> tuple[Tensor, Tensor]:
        scales = x.abs().amax(1) / 127
        return (x / scales[:, None]).round(), scales

    x, vendor = halves(shrink(4096), 4096), (48.72, 29.87)  # dynamic_quant 3
    work = {"operations": 5 * x.numel(), "vendor": vendor, "integer_tolerance": 1}
    return _forward(ops.quantise, expected, [x], **work)


def _attention(
    make: Any, run: Any, batch: int, heads: int, queries: int, keys: int, causal: bool, **work: Any
) -> Case:
    """With 8 heads of keys, and 128 features."""
    sizes = (queries, heads), (keys, 8), (keys, 8)
    scores = batch * heads * queries * keys // (2 if causal else 1)
    return run(
        partial(ops.attention, causal=causal),
        partial(F.scaled_dot_product_attention, is_causal=causal, enable_gqa=True),
        [make(batch, *size, 128).transpose(1, 2) for size in sizes],
        operations=6 * scores,
        products=(2 if run is _forward else 5) * scores * 128,
        **work,
    )


@case
def attention_full(shrink: Shrink) -> Case:
    """`attention`, 4 x 512 tokens, 64 heads"""
    return _attention(
        halves, _forward, shrink(4), 64, 512, 512, False, vendor=(257.79, 112.4)
    )  # gqa 9


@case
def attention_causal(shrink: Shrink) -> Case:
    """`attention`, causal, 4 x 1,024 tokens, 32 heads"""
    return _attention(
        _f16, _forward, shrink(4), 32, 1024, 1024, True, vendor=(389.69, 135.07)
    )  # gqa 8


@case
def attention_backward(shrink: Shrink) -> Case:
    """`attention` backward, causal, 2,048 tokens, 32 heads"""
    return _attention(halves, _backward, 1, 32, shrink(2048), shrink(2048), True, tolerance=6e-2)


@case
def attention_decode(shrink: Shrink) -> Case:
    """`attention`, 16 single queries on 2,048 keys, 32 heads"""
    return _attention(
        _f16, _forward, shrink(16), 32, 1, 2048, False, vendor=(146.06, 105.575)
    )  # gqa 11


@case
def packed_attention(shrink: Shrink) -> Case:
    """`packed_attention`, causal, 4,096 tokens in 5 sequences, 32 heads"""

    def expected(*tensors: Tensor) -> Tensor:
        parts = zip(*(x.transpose(0, 1)[None].split(lengths, 2) for x in tensors[:3]), strict=True)
        attend = partial(F.scaled_dot_product_attention, is_causal=True, enable_gqa=True)
        return torch.cat([attend(*each) for each in parts], 2)[0].transpose(0, 1)

    lengths = [shrink(n) for n in (700, 1900, 96, 1000, 400)]
    ends, scores = torch.tensor(lengths).cumsum(0), 32 * sum(n * n for n in lengths) // 2
    inputs = [*(halves(sum(lengths), heads, 128) for heads in (32, 8, 8)), ends, ends]
    work = {"operations": 6 * scores, "products": 2 * scores * 128}
    return _forward(partial(ops.packed_attention, causal=True), expected, inputs, **work)


@case
def paged_attention(shrink: Shrink) -> Case:
    """`paged_attention`, 32 requests of 1,024 keys in pages of 128, 32 heads"""

    def expected(query: Tensor, keys: Tensor, values: Tensor, tables: Tensor, _: Tensor) -> Tensor:
        own = (each[tables].flatten(1, 2).transpose(1, 2) for each in (keys, values))
        return F.scaled_dot_product_attention(query[:, :, None], *own, enable_gqa=True)[:, :, 0]

    n = shrink(32)
    tables, lengths = torch.randperm(8 * n).int().view(n, 8), torch.full((n,), 1024).int()
    inputs = [halves(n, 32, 128), *(halves(8 * n, 128, 8, 128) for _ in "kv"), tables, lengths]
    return _forward(ops.paged_attention, expected, inputs, products=2 * n * 32 * 1024 * 128)


@case
def store_in_cache(shrink: Shrink) -> Case:
    """`store_in_cache`, 8,192 tokens of 8 heads"""

    def ours(rows: Tensor, slots: Tensor) -> Tensor:
        ops.store_in_cache(cache, rows, slots)
        return cache.flatten(0, 1)

    pages = shrink(64)
    cache, slots = (
        halves(pages, 128, 8, 128),
        torch.randperm(pages)[:, None] * 128 + torch.arange(128),
    )
    inputs = [halves(128 * pages, 8, 128), slots.flatten().int()]
    return _forward(ours, lambda rows, slots: rows[slots.argsort()], inputs)


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return F.rms_norm(x, weight.shape, weight, 1e-6)


@case
def rms_norm(shrink: Shrink) -> Case:
    """`rms_norm`, 4,096 x 4,096"""
    x, vendor = _f16(shrink(4096), 4096), (75.66, 30.04)  # rms_norm 4
    return _forward(
        ops.rms_norm, _rms_norm, [x, _f16(4096)], operations=6 * x.numel(), vendor=vendor
    )


@case
def rms_norm_backward(shrink: Shrink) -> Case:
    """`rms_norm` backward, 4,096 x 3,584"""
    x = halves(shrink(4096), 3584)
    return _backward(ops.rms_norm, _rms_norm, [x, halves(3584)], operations=12 * x.numel())


@case
def add_rms_norm(shrink: Shrink) -> Case:
    """`add_rms_norm`, 2,048 x 5,120"""
    x, residual = (halves(shrink(2048), 5120) for _ in range(2))
    return _forward(
        ops.add_rms_norm,
        lambda x, residual, weight: (_rms_norm(x + residual, weight), x + residual),
        [x, residual, halves(5120)],
        operations=9 * x.numel(),
    )


@case
def layer_norm(shrink: Shrink) -> Case:
    """`layer_norm`, 16,384 x 768"""
    x = halves(shrink(16384), 768)
    return _forward(
        ops.layer_norm,
        lambda x, *rows: F.layer_norm(x, (768,), *rows),
        [x, halves(768), halves(768)],
        operations=9 * x.numel(),
    )


@case
def rotary(shrink: Shrink) -> Case:
    """`rotary` of queries and of keys, 16 x 512 tokens, 16 heads"""

    def expected(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return x * cos + torch.cat([-x[..., 64:], x[..., :64]], -1) * sin

    def twice(rotate: Any) -> Any:
        return lambda q, k, *angles: (rotate(q, *angles), rotate(k, *angles))

    q, k = (_f16(shrink(16), 512, 16, 128) for _ in "qk")
    angles = torch.randn(512, 1, 64).repeat(1, 1, 2)
    inputs, vendor = (
        [q, k, angles.cos().half(), angles.sin().half()],
        (89.56, 79.215),
    )  # apply_rotary_pos_emb 1
    return _forward(
        twice(ops.rotary), twice(expected), inputs, operations=10 * q.numel(), vendor=vendor
    )


def _swiglu(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, -1)
    return F.silu(gate) * value


@case
def swiglu(shrink: Shrink) -> Case:
    """`swiglu`, 4,096 x 8,192"""
    x, vendor = halves(shrink(4096), 8192), (58.84, 57.455)  # swi_glu 3
    return _forward(ops.swiglu, _swiglu, [x], operations=4 * x.numel(), vendor=vendor)


@case
def swiglu_backward(shrink: Shrink) -> Case:
    """`swiglu` backward, 1,024 x 22,016"""
    x = halves(shrink(1024), 22016)
    return _backward(ops.swiglu, _swiglu, [x], operations=8 * x.numel())


_cross_entropy = partial(F.cross_entropy, reduction="none")


@case
def cross_entropy(shrink: Shrink) -> Case:
    """`cross_entropy`, 4,096 x 16,384 in f32"""
    x, vendor = torch.randn(shrink(4096), 16384), (599.63, 410.93)  # cross_entropy_loss 5
    inputs = [x, torch.randint(16384, (len(x),))]
    return _forward(
        ops.cross_entropy, _cross_entropy, inputs, operations=4 * x.numel(), vendor=vendor
    )


@case
def cross_entropy_backward(shrink: Shrink) -> Case:
    """`cross_entropy` backward, 1,024 x 32,000"""
    x = halves(shrink(1024), 32000)
    inputs = [x, torch.randint(32000, (len(x),))]
    return _backward(ops.cross_entropy, _cross_entropy, inputs, operations=5 * x.numel())


@case
def choose_experts(shrink: Shrink) -> Case:
    """`choose_experts`, 8 of 128 for 2,048 tokens"""

    def expected(logits: Tensor) -> tuple[Tensor, Tensor]:
        experts = logits.argsort(dim=1, descending=True, stable=True)[:, :8]
        return logits.softmax(1).gather(1, experts), experts

    x = halves(shrink(2048), 128)
    return _forward(lambda x: ops.choose_experts(x, 8), expected, [x], operations=6 * x.numel())


@case
def permute_tokens(shrink: Shrink) -> Case:
    """`permute_tokens`, 2,048 tokens of 2,048, to 8 of 128 experts"""

    def expected(tokens: Tensor, experts: Tensor) -> tuple[Tensor, Tensor]:
        order = experts.flatten().argsort(stable=True)
        return tokens[order // 8], order.argsort().view(-1, 8)

    n = shrink(2048)
    return _forward(
        ops.permute_tokens, expected, [halves(n, 2048), torch.rand(n, 128).topk(8)[1].int()]
    )


@case
def unpermute_tokens(shrink: Shrink) -> Case:
    """`unpermute_tokens`, of the same"""
    rows = halves(8 * (n := shrink(2048)), 2048)
    return _forward(
        ops.unpermute_tokens,
        lambda rows, places, weights: (rows[places] * weights[..., None]).sum(1),
        [rows, torch.randperm(8 * n).int().view(n, 8), torch.rand(n, 8)],
        operations=3 * rows.numel(),
    )


def _convolution(run: Any, x: Tensor, weight: Tensor, stride: int, **work: Any) -> Case:
    options = {"stride": stride, "padding": weight.shape[2] // 2}
    products = weight.numel() * x[:, 0].numel() // stride**2 * (1 if run is _forward else 2)
    inputs = [x, weight, torch.randn(len(weight)).to(x.dtype)]
    return run(
        partial(ops.convolution, **options),
        partial(F.conv2d, **options),
        inputs,
        products=products,
        **work,
    )


@case
def convolution(shrink: Shrink) -> Case:
    """`convolution`, 3 x 3 with stride 2, 8 images of 512 x 64 x 64"""
    x, weight = _f16(shrink(8), 512, 64, 64), _f16(512, 512, 3, 3, scale=0.015)
    return _convolution(_forward, x, weight, 2, vendor=(275.45, 197.1))  # conv_2d 4


@case
def convolution_backward(shrink: Shrink) -> Case:
    """`convolution` backward, 3 x 3, 32 images of 256 x 28 x 28"""
    return _convolution(
        _backward, halves(shrink(32), 256, 28, 28), halves(256, 256, 3, 3, scale=0.02), 1
    )


def _greatest(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    values, places = x.sort(descending=True, stable=True)
    return values[:, :count], places[:, :count]


@case
def sort(shrink: Shrink) -> Case:
    """`sort`, 256 rows of 4,096"""
    x = halves(shrink(256), 4096)
    comparisons = x.numel() * int(math.log2(4096))
    return _forward(ops.sort, partial(torch.sort, stable=True), [x], operations=comparisons)


@case
def top_k(shrink: Shrink) -> Case:
    """`top_k`, 50 of 151,936 for 128 requests"""
    x = halves(shrink(128), 151936)
    return _forward(
        lambda x: ops.top_k(x, 50), partial(_greatest, count=50), [x], operations=x.numel()
    )


@case
def sample(shrink: Shrink) -> Case:
    """`sample`, with top-k 20 and top-p 0.95, of the same in f32"""

    def ours(logits: Tensor, uniform: Tensor) -> Tensor:
        return ops.sample(logits, uniform, temperature=0.6, top_k=20, top_p=0.95)

    def expected(logits: Tensor, uniform: Tensor) -> Tensor:
        values, places = _greatest(logits, 20)
        chances = (values / 0.6).softmax(1)
        sums = (chances * (chances.cumsum(1) - chances < 0.95)).cumsum(1)
        return places.gather(1, (sums <= uniform[:, None] * sums[:, -1:]).sum(1, keepdim=True))[
            :, 0
        ]

    x = torch.randn(shrink(128), 151936) * 3
    return _forward(ours, expected, [x, torch.rand(len(x))], operations=x.numel())
