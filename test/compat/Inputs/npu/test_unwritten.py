"""The checker knows which memory of `torch.empty` has been written."""

import pytest
import torch
import triton
import triton.language as tl

import tilenpu


@pytest.fixture(
    autouse=True,
    params=[("Ascend910B1", "simd"), ("Ascend950", "simd"), ("Ascend950", "simt_only")],
    ids="-".join,
)
def options(request):
    chip, mode = request.param
    with tilenpu.device(chip, check=True):
        yield {"compile_mode": mode}


@triton.jit(do_not_specialize=["n"])
def total(x, out, n):
    i = tl.arange(0, 64)
    tl.store(out, tl.sum(tl.where(i < n, tl.load(x + i), 0)))


@triton.jit
def fill(x, n):
    i = tl.arange(0, 64)
    tl.store(x + i, 1.0, i < n)


@triton.jit
def accumulate(x, N: tl.constexpr):
    tl.atomic_add(x + (tl.arange(0, N) if N > 1 else 0), 1.0)


@triton.jit
def exchange(x):
    tl.atomic_xchg(x, 5.0)


def test_only_what_the_host_or_a_kernel_wrote_may_be_used(options):
    x, out = torch.empty(64, device="npu"), torch.empty(1, device="npu")
    fill[(1,)](x, 20, **options)
    x[20:30] = 2
    torch.full((3,), 3.0, out=x[30:33], device="npu")
    x.clone()
    total[(1,)](x, out, 33, **options)
    assert out.item() == 49
    with pytest.raises(tilenpu.DeviceError, match="uninitialised") as caught:
        total[(1,)](x, out, 34, **options)
    assert caught.value.kind == "uninitialized"


def test_an_unchecked_launch_counts_as_writing(options):
    x, out = torch.empty(64, device="npu"), torch.empty(1, device="npu")
    with tilenpu.device(tilenpu._simulator.current_target()):
        fill[(1,)](x, 64, **options)
    total[(1,)](x, out, 64, **options)
    assert out.item() == 64


@pytest.mark.parametrize("size", [1, 8])
def test_an_atomic_needs_something_to_add_to(options, size):
    with pytest.raises(tilenpu.DeviceError, match="uninitialised"):
        accumulate[(2,)](torch.empty(size, device="npu"), size, **options)


def test_an_exchange_writes(options):
    x = torch.empty(1, device="npu")
    exchange[(1,)](x, **options)
    accumulate[(2,)](x, 1, **options)
    assert x.item() == 7
