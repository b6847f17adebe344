"""Programs that are dealt out in another order all run once, under their own ids."""

import itertools

import numpy as np
import pytest
import triton
import triton.language as tl

import tilenpu

REORDERED = "tilenpu.carries_program"


@triton.jit
def triangle(x, out, AXIS: tl.constexpr, SHRINKS: tl.constexpr):
    block, i = tl.program_id(AXIS), tl.arange(0, 4096)
    total = tl.zeros((4096,), tl.float32)
    for k in range(block if SHRINKS else 0, tl.num_programs(AXIS) if SHRINKS else block + 1):
        total += tl.exp(tl.load(x + i) * k - k)
    row = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
    at = out + row * tl.num_programs(2) + tl.program_id(2)
    tl.store(at, tl.load(at) + tl.max(total))


@pytest.mark.parametrize(("axis", "shrinks"), [(0, False), (1, True), (2, False)])
def test_each_program_runs_once(small_chip, axis, shrinks):
    x, random = tilenpu.asarray(np.ones(4096, np.float32)), np.random.default_rng(axis)
    for grid in [(1, 1, 1), (1, 5, 1), (70, 1, 3), *random.integers(1, 9, (8, 3)).tolist()]:
        out = np.zeros(grid, np.float32)
        with tilenpu.device(small_chip, check=True):
            compiled = triangle[tuple(grid)](x, tilenpu.asarray(out), axis, shrinks)
        block = np.indices(grid)[axis]
        np.testing.assert_array_equal(out, grid[axis] - block if shrinks else block + 1)
    assert REORDERED in compiled.asm["hivm"]


def test_a_fault_has_its_program_id(small_chip):
    x, out = (tilenpu.asarray(np.ones(size, np.float32)) for size in (4096, 5 * 3 * 2 - 1))
    with (
        tilenpu.device(small_chip, check=True),
        pytest.raises(tilenpu.DeviceError, match=r"program id \(4, 2, 1\)"),
    ):
        triangle[(5, 3, 2)](x, out, 1, False)


def test_the_cores_end_together():
    """In turn, each of 48 cores would get the same one of 16 lengths again and again."""
    x, out = (tilenpu.asarray(np.ones(size, np.float32)) for size in (4096, 16 * 12))
    cycles = {}
    for shrinks, keep_tiles in itertools.product((False, True), repeat=2):
        with tilenpu.device("Ascend910B1", timing=True) as device:
            compiled = triangle[(12, 16)](x, out, 1, shrinks, keep_tiles=keep_tiles)
        assert (REORDERED in compiled.asm["hivm"]) != keep_tiles
        cycles[shrinks, keep_tiles] = device.launches[0].cycles
    for shrinks in (False, True):
        assert cycles[shrinks, False] < 0.7 * cycles[shrinks, True]
