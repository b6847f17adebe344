"""Ops that Inductor has no code for, and edge cases that it or torch-mlir got wrong."""

import math
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

import tilenpu
from tilenpu._adapters.torch.inductor import special

pytestmark = pytest.mark.filterwarnings(
    "ignore:Torchinductor does not support", "ignore::FutureWarning"
)
BYTES = torch.tensor([3, 255, 128, 200], dtype=torch.uint8)
ODD = torch.tensor([1, math.nan, math.inf, -5, -math.inf])


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def check(function, *inputs, **options):
    with tilenpu.device(check=True):
        got = torch.compile(function, backend="tilenpu", fullgraph=True, options=options)(*inputs)
    torch.testing.assert_close(got, function(*inputs), equal_nan=True, atol=1e-4, rtol=1e-4)


def test_a_sample_of_op_info_is_as_its_table_says():
    op_info = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("op_info.py"))))
    listed = {line.split("\t")[0] for line in op_info.FAILURES.read_text().splitlines()}
    for op, dtype in list(op_info.cases(0))[::70]:
        kind, reason = op_info.outcome(op, dtype, 0)
        assert (kind != "ok") == (op_info.name_of(op) in listed), (op.name, kind, reason)
        assert kind != "wrong"


@pytest.mark.parametrize(
    "name",
    [
        *("digamma", "airy_ai", "erfcx", "ndtri", "i0e", "i1e", "bessel_j1", "bessel_y0"),
        *("modified_bessel_k1", "gammainc", "zeta"),
    ],
)
def test_formulas_hold_over_a_wide_range(name):
    x = torch.cat([torch.logspace(-9, 2, 99), -torch.logspace(-9, 1.9, 99), torch.arange(-2.0, 3)])
    operands = {"gammainc": (x.abs().flip(0), x), "zeta": (torch.full_like(x, 3), x)}.get(name, [x])
    op = torch.ops.aten.igamma if name == "gammainc" else getattr(torch.ops.aten, f"special_{name}")
    got = special.RULES[(torch.ops.aten.digamma if name == "digamma" else op).default](*operands)
    want = op(*(each.double() for each in operands)).float()
    torch.testing.assert_close(got, want, rtol=1e-4, atol=2e-5, equal_nan=True)


def test_recurrences_run_as_long_as_the_data_says():
    def recur(a, b):
        return a**b, a.gcd(b), torch.special.legendre_polynomial_p(a / 12, b)

    check(recur, torch.tensor([3, -1, 0, 12, 2]), torch.tensor([35, -3, 0, 18, -1]))


def test_factors_of_matrices_longer_than_a_tile():
    def factors(a, b):
        return torch.linalg.solve(a, b), *torch.linalg.qr(b), torch.linalg.svdvals(b)

    check(factors, torch.randn(2, 67, 67) + 30 * torch.eye(67).flip(0), torch.randn(2, 67, 3))


def test_a_singular_matrix_is_an_error():
    with pytest.raises(torch.linalg.LinAlgError, match="singular"):
        torch.compile(torch.linalg.inv, backend="tilenpu")(torch.ones(3, 3))


def test_a_transform_of_a_composite_length():
    check(lambda x: torch.fft.irfft(torch.fft.rfft(x).conj(), 130), torch.randn(2, 130))


def test_the_data_decides_a_size():
    def select(x):
        return x[x > 1], *x.unique(return_inverse=True, return_counts=True)

    check(select, torch.randint(5, (3, 7)))


def test_draws_follow_their_weights():
    draw = torch.compile(lambda p: p.multinomial(1), backend="tilenpu")
    weights = torch.tensor([0.25, 0, 0.75])
    shares = draw(weights.expand(2000, 3)).flatten().bincount() / 2000
    torch.testing.assert_close(shares, weights, atol=0.04, rtol=0)


def test_floor_division_is_exact():
    check(lambda x: (x // 0.1, 2 // x), ODD)


def test_a_reduction_over_three_axes_that_do_not_merge():
    check(lambda x: x[:, :3, :3, :3].sum((1, 2, 3)), torch.randn(2, 4, 4, 4))


def test_spare_lanes_of_a_reduction_are_no_indices():
    check(lambda x, table: table[x.argmax(1)], torch.randn(70, 70), torch.randn(70, 70))


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: (x / 255, x.sum(), x == 200, x.abs(), x // 3), BYTES),
        (lambda x: (x.clamp(-2, 2), x.maximum(x.flip(0)), x.argmin(), x.argsort()), ODD),
        (lambda x: (functional.pad(x + 1, [1, -1]), x.roll(12, 0), x[:1].expand(3).sum()), ODD),
        (lambda i: i.index_put((-i[1:3],), i[:2] + 10), torch.arange(5)),
        (
            lambda x: torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(x, x, x, 0, True),
            torch.linspace(-1, 1, 64).view(1, 2, 4, 8),
        ),
    ],
    ids=["unsigned", "nan", "shifts", "negative_index", "logsumexp_of_attention"],
)
def test_edge_cases_through_linalg(function, x):
    check(function, x, through="linalg")


def test_a_put_out_of_range_through_linalg_is_an_error():
    with pytest.raises(tilenpu.DeviceError, match="an index is out of range"):
        check(lambda i: i.index_put((i + 1,), i), torch.arange(5), through="linalg")
