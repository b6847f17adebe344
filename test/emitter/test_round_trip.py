"""Emitted source, built afresh, computes what its HIVM does, and the checker finds nothing."""

import re

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

import tilenpu

TARGET = "Ascend910B1"


@pytest.fixture
def both_ways(tmp_path):
    """Launches a Triton kernel, and then its Ascend C on copies of the same arguments."""

    def launch(kernel, grid, *args, tolerance=1e-5, **constants):
        copies = [arg.clone() if torch.is_tensor(arg) else arg for arg in args]
        with tilenpu.device(TARGET, timing=True) as device:
            source = kernel[grid](*args, **constants).asm["ascendc"]
        assert "tilenpu" not in re.sub("//.*", "", source)
        (path := tmp_path / "kernel.asc").write_text(source)
        with tilenpu.device(TARGET, check=True, timing=True):
            emitted = tilenpu.compile(path).launch(grid, *copies)
        for got, wanted in zip(copies, args, strict=True):
            torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)
        return source, emitted.cycles / device.launches[0].cycles

    torch.manual_seed(0)
    return launch


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    at = tl.program_id(0) * columns + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < columns
    scores = tl.load(x + at, inside, other=-float("inf"))  # a comment that ends in \
    weights = tl.exp(scores - tl.max(scores, 0))
    tl.store(out + at, weights / tl.sum(weights, 0), inside)


def test_a_vector_kernel_keeps_its_names_lines_and_time(both_ways):
    source, ratio = both_ways(
        softmax, (200,), torch.randn(200, 300), torch.zeros(200, 300), 300, BLOCK=512
    )
    assert re.search(r"Exp\(weights\w*, ", source)
    assert re.search(r"// test_round_trip.py:\d+: scores = tl.load.* ends in\n", source)
    assert 0.9 < ratio < 1.1


@triton.jit
def product(a, b, bias, out, M: tl.constexpr, K: tl.constexpr, N: tl.constexpr, FORM: tl.constexpr):
    m, k, n = tl.arange(0, M), tl.arange(0, K), tl.arange(0, N)
    if FORM == "transposed":
        left = tl.trans(tl.load(a + k[:, None] * M + m[None, :]))
        right = tl.trans(tl.load(b + n[:, None] * K + k[None, :]))
    else:
        left = tl.load(a + m[:, None] * K + k[None, :])
        right = tl.load(b + k[:, None] * N + n[None, :])
    sums = tl.dot(
        left,
        right,
        tl.broadcast_to(tl.load(bias + n)[None, :], (M, N)),
        out_dtype=bias.dtype.element_ty,
    )
    tl.store(out + m[:, None] * N + n[None, :], tl.abs(sums) if FORM == "mixed" else sums)


@pytest.mark.parametrize(
    ("dtype", "sizes", "form"),
    [
        (torch.float16, (64, 512, 128), "mixed"),
        (torch.bfloat16, (32, 64, 16), "transposed"),
        (torch.float32, (128, 256, 32), "transposed"),
        (torch.float32, (16, 16, 1024), "plain"),
        (torch.int8, (16, 64, 16), "plain"),
        (torch.int8, (128, 512, 64), "transposed"),
    ],
)
def test_products(both_ways, dtype, sizes, form):
    m, k, n = sizes
    sums = torch.int32 if dtype == torch.int8 else torch.float32
    a, b = (torch.randint(-8, 8, (count,)).to(dtype) for count in (m * k, k * n))
    bias, out = torch.arange(n).to(sums), torch.zeros(m, n, dtype=sums)
    source, _ = both_ways(product, (1,), a, b, bias, out, M=m, K=k, N=n, FORM=form, tolerance=0)
    assert "Mmad(" in source


@triton.jit
def take_numbers(counter, taken):
    tl.store(taken + tl.atomic_add(counter, 1), 1)


def test_the_checker_knows_the_lock_of_atomics(both_ways):
    counter, taken = torch.zeros(1, dtype=torch.int32), torch.zeros(20, dtype=torch.int32)
    source, _ = both_ways(take_numbers, (20,), counter, taken)
    assert "NOTE_LOCK_STAGE" in source


@triton.jit
def wide_integers(x, out, doubles, n, seed):
    at = tl.arange(0, 32)
    value = tl.load(x + at, at < n, other=-(2**40) - 5) * 6364136223846793005 + seed
    unsigned = value.to(tl.uint64)
    value = (
        (unsigned >> 7).to(tl.int64) ^ (unsigned % 1000003).to(tl.int64) ^ (value // (at - 3 + n))
    )
    tl.store(out + at, value)
    tl.store(doubles + at, tl.sqrt(tl.abs(value.to(tl.float64))) / 3)


def test_scalar_code_wraps_and_is_exact(both_ways):
    x, out = torch.randint(-(2**62), 2**62, (32,)), torch.zeros(32, dtype=torch.int64)
    both_ways(
        wide_integers, (1,), x, out, torch.zeros(32, dtype=torch.float64), 21, 2**62, tolerance=0
    )


@triton.jit
def sort_rows(x, out, N: tl.constexpr, DESCENDING: tl.constexpr):
    at = tl.arange(0, 2)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(out + at, tl.sort(tl.load(x + at), descending=DESCENDING))


@pytest.mark.parametrize(
    ("dtype", "length", "descending"), [(torch.float16, 256, False), (torch.float32, 16, True)]
)
def test_sorts(both_ways, dtype, length, descending):
    x = torch.randn(2, length).to(dtype)
    x[0, 3], x[1, 5] = float("inf"), -float("inf")
    both_ways(sort_rows, (1,), x, torch.zeros_like(x), N=length, DESCENDING=descending, tolerance=0)


@triton.jit
def walk_two_arrays(first, second, trips):
    for trip in range(trips):
        tl.store(first + tl.arange(0, 8), trip + tl.arange(0, 8))
        first, second = second + 8, first


def test_a_loop_carries_pointers(both_ways):
    first, second = (torch.zeros(32, dtype=torch.int32) for _ in range(2))
    both_ways(walk_two_arrays, (1,), first, second, 5)


@triton.jit
def complain(x):
    values = tl.load(x + tl.arange(0, 2))
    tl.device_print("100% of", values)
    tl.device_assert(values < 7, "too large")


def test_prints_and_assertions(tmp_path, capfd):
    with tilenpu.device(TARGET):
        source = complain[1,](torch.tensor([1.5, 2]), debug=True).asm["ascendc"]
    (path := tmp_path / "kernel.asc").write_text(source)
    program = tilenpu.compile(path)
    capfd.readouterr()
    with pytest.raises(tilenpu.DeviceError, match="too large"):
        program.launch(1, np.array([1.5, 8], np.float32))
    assert capfd.readouterr().out.splitlines() == [
        "block 0 idx (0) 100% of: 1.500000",
        "block 0 idx (1) 100% of: 8.000000",
    ]


@triton.jit
def through_table(table, out):
    rows = tl.load(table + tl.arange(0, 2)).to(tl.pointer_type(tl.float32))
    at = tl.arange(0, 8)[None, :]
    tl.store(out + tl.arange(0, 2)[:, None] * 8 + at, tl.load(rows[:, None] + at))


def test_addresses_as_integers(both_ways):
    rows = [tilenpu.asarray(torch.randn(8)) for _ in range(2)]
    both_ways(through_table, (1,), torch.tensor([row.data_ptr() for row in rows]), torch.zeros(16))


@triton.jit
def store_rotated(x, out, shift):
    at = tl.arange(0, 4)
    tl.store(out + (at + tl.abs(shift)) % 4, tl.load(x + at))


def test_an_empty_copy_may_start_anywhere(both_ways):
    both_ways(store_rotated, (1,), torch.randn(4), torch.zeros(4), 3)
