"""The roofline counts the source's work, whatever code the compiler makes of it."""

import re

import pytest
import torch
import triton
import triton.language as tl

import tilenpu


@triton.jit
def triangle(x, out, rows, BLOCK: tl.constexpr):
    """Program i takes i rows, and squares the odd ones."""
    at, total = tl.arange(0, BLOCK), tl.zeros((BLOCK,), tl.float32)
    for row in range(tl.minimum(tl.program_id(0), rows)):
        value = tl.load(x + row * BLOCK + at * at % BLOCK, at % 3 > 0, 0.0)
        if row % 2 == 1:
            value *= value
        total += value
    tl.store(out + tl.program_id(0) * BLOCK + at, total)


@triton.jit
def product(a, b, c, order, K: tl.constexpr, SCATTERED: tl.constexpr):
    rows, k = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, K)
    columns = tl.load(order + k) if SCATTERED else k
    left = tl.load(a + rows[:, None] * K + columns[None, :])
    total = tl.dot(left, tl.load(b + k[:, None] * K + k[None, :]))
    tl.store(c + rows[:, None] * K + k[None, :], total)


@triton.jit
def scan(x, BLOCK: tl.constexpr):
    at = x + tl.arange(0, BLOCK)
    tl.store(at, tl.cumsum(tl.load(at) * 2, 0))


def timed(kernel, grid, *args, target="Ascend910B1", **options):
    with tilenpu.device(target, timing=True) as device:
        kernel[(grid,)](*args, **options)
    return device.launches[-1]


@pytest.mark.parametrize("target", ["Ascend910B1", "Ascend950"])
def test_loops_and_branches_count_as_often_as_they_run_and_addresses_not_at_all(target):
    launch = timed(triangle, 7, torch.ones(5, 256), torch.ones(7, 256), 5, 256, target=target)
    trips = [min(program, 5) for program in range(7)]
    asked = launch._timed().asked
    assert asked.is_whole
    assert asked.vector_bytes == 4 * 256 * sum(count + count // 2 for count in trips)


def test_slower_code_for_the_same_work_has_no_higher_bound():
    a, b, c = torch.ones(1536, 128).half(), torch.ones(128, 128).half(), torch.ones(1536, 128)
    order = torch.arange(128, dtype=torch.int32)
    fast, slow = (timed(product, 24, a, b, c, order, 128, each) for each in (False, True))
    assert slow.cycles > 2 * fast.cycles
    bounds = [launch._timed().roofline for launch in (fast, slow)]
    assert all(bounds[1][name] <= least for name, least in bounds[0].items())
    assert bounds[0]["the cubes"] == bounds[1]["the cubes"] == 64 * 128 * 128 / 16**3
    assert "through the workspace" in slow.report()
    assert "workspace" not in fast.report()


def test_a_saved_program_keeps_its_roofline_and_its_remarks():
    x = torch.ones(512)
    with tilenpu.device(timing=True) as device:
        compiled = scan[(1,)](x, 512)
        tilenpu.Program.from_bytes(compiled.kernel).launch(1, torch.ones(512))
    first, again = (launch.report() for launch in device.launches)
    assert first == again
    assert re.search(r"share of their lines\n *9\d%  test_roofline.py:\d+: .*scan", first)


def test_remarks_are_in_the_order_of_their_cost():
    launch = timed(triangle, 7, torch.ones(5, 256), torch.ones(7, 256), 5, 256)
    costs = [share for share, _, _ in launch._timed().costed_remarks]
    assert costs
    assert costs == sorted(costs, reverse=True)


def test_a_kernel_of_a_whole_program_has_its_own_work():
    with tilenpu.device(timing=True) as device:
        torch.compile(lambda x: (x + 1) * x, backend="tilenpu")(torch.ones(64, 1024))
    asked = device.launches[-1]._timed().asked
    assert asked.vector_bytes == pytest.approx(2 * 4 * 64 * 1024, rel=0.01)  # with a masked tail
