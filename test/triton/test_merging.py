"""Merged programs give the values of programs that run one by one, and the same reports."""

import numpy as np
import pytest
import triton
import triton.language as tl

import tilenpu

MERGED = "run as one"


def numbers(*shape, dtype=np.float32, below=50, seed=0):
    """Small integers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(0, below, shape).astype(dtype)


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@pytest.mark.parametrize(("n", "spare"), [(128 * 301, 0), (128 * 300 + 5, 0), (128 * 200 + 77, 90)])
def test_a_ragged_end(agrees, n, spare):
    x, y, grid = numbers(n), numbers(n, seed=1), (triton.cdiv(n, 128) + spare,)
    assert MERGED in agrees(add, grid, x, y, np.zeros_like(x), n, BLOCK=128)


@triton.jit
def row_statistics(x, weight, out, sums, best, rows, n, pitch):
    row, c = tl.program_id(0), tl.arange(0, 64)
    if row >= rows:
        return
    v = tl.load(x + row * pitch + c, c < n, -1.0)
    total = tl.sum(v)
    tl.store(out + row * n + c, (v - tl.max(v)) * tl.load(weight + c, c < n) + total, c < n)
    tl.store(sums + row, total)
    tl.store(best + 3 * row, tl.argmax(v, 0) + row)


@pytest.mark.parametrize(("n", "pitch"), [(64, 64), (37, 41)])
def test_scalars_of_each_program_and_an_early_return(agrees, n, pitch):
    rows = 333
    arrays = numbers(rows, pitch), numbers(n), numbers(rows, n), numbers(rows)
    best = numbers(rows, 3, dtype=np.int32)
    assert MERGED in agrees(row_statistics, (rows + 40,), *arrays, best, rows, n, pitch)


@triton.jit
def by_heads(x, table, positions, heads):
    token, head, d = tl.program_id(0) // heads, tl.program_id(0) % heads, tl.arange(0, 32)
    row = x + (token * (heads + 1) + head) * 32 + d
    tl.store(row, tl.load(row) * tl.load(table + tl.load(positions + token) * 32 + d) + head)


@pytest.mark.parametrize("heads", [2, 12, 32, 45])
def test_a_divided_program_id(agrees, heads):
    x, positions = numbers(21, heads + 1, 32), numbers(21, dtype=np.int64)
    assert MERGED in agrees(by_heads, (21 * heads,), x, numbers(50, 32), positions, heads)


@triton.jit
def scatter_rows(x, cache, slots, seen):
    slot, d = tl.load(slots + tl.program_id(0)), tl.arange(0, 64)
    kept = 7.0
    if slot >= 0:
        v = tl.load(x + tl.program_id(0) * 64 + d)
        kept = tl.sum(v)
        if slot % 2 == 0:
            tl.store(cache + slot * 64 + d, v)
        else:
            tl.store(cache + slot * 64 + d, v + tl.load(x + d), d < 20)
    tl.store(seen + tl.program_id(0), kept, slot != 3)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_branches_on_loaded_values(agrees, dtype):
    slots = np.random.default_rng(0).permutation(400).astype(dtype)
    slots[5:200:7], slots[260:] = -1, -1  # so that groups have all, some or none of their programs
    x = numbers(260, 64)  # too short for the programs that leave
    assert MERGED in agrees(scatter_rows, (400,), x, numbers(400, 64), slots, numbers(400))


@triton.jit
def looped(x, out, peaks, n):
    c = tl.arange(0, 32)
    row, at = x + tl.program_id(0) * n, tl.program_id(0) * 1000
    total, peak = tl.zeros((32,), tl.float32), 0.0
    for start in range(0, n, 32):
        v = tl.load(row + c, c < n - start)
        total, peak, row, at = total + v, tl.maximum(peak, tl.max(v)), row + 32, at + start
    tl.store(out + tl.program_id(0) * 32 + c, total)
    tl.store(peaks + tl.program_id(0), peak + at)


@pytest.mark.parametrize("n", [0, 100])
def test_a_loop_that_all_programs_run_alike(agrees, n):
    assert MERGED in agrees(looped, (150,), numbers(150, 100), numbers(150, 32), numbers(150), n)


@triton.jit
def columns(state, key, out):
    r, c = tl.arange(0, 32), tl.program_id(0) * 8 + tl.arange(0, 8)
    own = state + tl.program_id(1) * 32 * 160 + r[:, None] * 160 + c[None, :]
    v = tl.load(own) * tl.load(key + tl.program_id(1) * 32 + r)[:, None]
    tl.store(out + tl.program_id(1) * 160 + c, tl.sum(v, 0))
    tl.store(own, v - tl.max(v, 1)[:, None])


def test_neighbouring_columns_make_long_rows(agrees):
    assert MERGED in agrees(columns, (20, 7), numbers(7, 32, 160), numbers(7, 32), numbers(7, 160))


@triton.jit
def rearranged(x, picks, out):
    i = tl.arange(0, 64)
    program = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * 50 + tl.program_id(0)
    v = tl.load(x + program * 64 + i)
    v += tl.gather(v, tl.load(picks + program * 64 + i) - 1, 0) + tl.cumsum(v, 0)
    v = tl.reshape(tl.trans(tl.reshape(v, (8, 8))), (64,))
    tl.store(out + (299 - program) * 64 + i, tl.flip(v, 0) + tl.sort(v))


def test_ops_that_move_elements(agrees):
    picks = 1 + numbers(300, 64, dtype=np.int32)
    assert MERGED in agrees(rearranged, (50, 3, 2), numbers(300, 64), picks, numbers(300, 64))


@triton.jit
def wrapping(out, flags, step, bound):
    value = tl.program_id(0) * step
    tl.store(out + tl.program_id(0), tl.cast(value, tl.int64))
    if value < bound:
        tl.store(flags + tl.program_id(0), tl.program_id(0) % 5 + tl.minimum(value, 1000))


@pytest.mark.parametrize("step", [3, 2**24 + 1, 2**31 - 5, -(2**26)])
def test_integers_wrap_as_in_each_program(agrees, step):
    out, flags = np.zeros(3000, np.int64), np.full(3000, -1, np.int32)
    assert MERGED in agrees(wrapping, (3000,), out, flags, step, 2**31 - 2**25)


@triton.jit
def previous_row(x, out, n):
    row, c = tl.cast(tl.program_id(0) - 1, tl.uint32), tl.arange(0, 64)
    if row < tl.cast(n, tl.uint32):
        tl.store(out + tl.program_id(0) * 64 + c, tl.load(x + tl.cast(row, tl.int64) * 64 + c))


def test_an_unsigned_index_that_passes_zero(agrees):
    assert MERGED in agrees(previous_row, (300,), numbers(290, 64), numbers(300, 64, seed=1), 290)


@triton.jit
def picked(x, picks, out):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + i, tl.gather(tl.load(x + i), tl.load(picks + i), 0))


@pytest.mark.parametrize("programs", [1, 100])
def test_a_gather_by_unsigned_bytes(agrees, programs):
    x, picks = numbers(programs, 256), numbers(programs, 256, dtype=np.uint8, below=256, seed=1)
    agrees(picked, (programs,), x, picks, np.zeros_like(x))


@triton.jit
def triangle(x, out):
    i = tl.arange(0, 64)
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + i, i <= tl.program_id(0))))


@triton.jit
def growing(x, out):
    total = 0.0
    for i in range(tl.program_id(0)):
        total += tl.load(x + i)
    tl.store(out + tl.program_id(0), total)


@pytest.mark.parametrize(("kernel", "why"), [(triangle, "another mask"), (growing, "other bounds")])
def test_a_remark_says_why_not(agrees, kernel, why):
    remarks = agrees(kernel, (64,), numbers(64), numbers(64))
    assert why in remarks
    assert MERGED not in remarks


@triton.jit
def neighbours(x, culprit, reach):
    i = tl.program_id(0) * 32 + tl.arange(0, 32)
    v = tl.load(x + i + tl.where(tl.program_id(0) == culprit, reach, 0))
    tl.store(x + i, v + 1)


def test_a_race_within_a_group_is_reported():
    x = tilenpu.asarray(numbers(4000, 32))
    with tilenpu.device(check=True), pytest.raises(tilenpu.DeviceError) as raised:
        neighbours[(4000,)](x, 1234, 32)
    assert raised.value.kind == "race"
    assert "program id (1234, 0, 0)" in str(raised.value)
    assert "program id (1235, 0, 0)" in str(raised.value)


@pytest.mark.parametrize("check", [False, True])
def test_a_fault_names_its_own_program(check):
    x = tilenpu.asarray(numbers(4000, 32))
    with tilenpu.device(check=check), pytest.raises(tilenpu.DeviceError) as raised:
        neighbours[(4000,)](x, 1234, 10**6)
    assert raised.value.kind == "out-of-bounds"
    assert "program id (1234, 0, 0)" in str(raised.value)


def cycles_of_add(programs, **options):
    x = tilenpu.asarray(numbers(programs * 128))
    with tilenpu.device(timing=True) as device:
        add[(programs,)](x, x.copy(), x.copy(), x.size, BLOCK=128, **options)
    return device.launches[0].cycles


def test_merging_pays_on_a_large_grid_and_costs_little_on_a_small_one():
    assert cycles_of_add(20_000) < cycles_of_add(20_000, keep_tiles=True) / 2
    assert cycles_of_add(48) < cycles_of_add(48, keep_tiles=True) * 1.1


@triton.jit
def sorted_rows(x):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(x + i, tl.sort(tl.load(x + i)))


def test_programs_with_a_long_scalar_loop_stay_apart(launch):
    x = numbers(3, 64, dtype=np.int32)
    expected = np.sort(x)
    remarks = str([each.message for each in launch(sorted_rows, x, grid=(3,)).function.remarks])
    assert "they would run a scalar loop" in remarks
    assert MERGED not in remarks
    np.testing.assert_array_equal(x, expected)


@triton.jit
def paged(x, cache, slots):
    slot, i = tl.load(slots + tl.program_id(0)), tl.arange(0, 512)
    tl.store(
        cache + (slot * 128 + i // 128 * 8192 + i % 128), tl.load(x + tl.program_id(0) * 512 + i)
    )


def test_a_scalar_loop_over_addresses_does_not_keep_programs_apart(agrees):
    slots = np.random.default_rng(0).permutation(64)
    remarks = agrees(paged, (64,), numbers(64, 512), numbers(4, 64, 128, seed=1), slots)
    assert MERGED in remarks
    assert "fewer programs" not in remarks


def test_the_environment_can_keep_tiles(monkeypatch):
    monkeypatch.setenv("TILENPU_KEEP_TILES", "1")
    x = tilenpu.asarray(numbers(512))
    compiled = add[(2,)](x, x.copy(), x.copy(), x.size, BLOCK=256)
    assert "merges_from" not in compiled.asm["hivm"]


@triton.jit
def divided(x, table, scale, out, total, n, m, pitch, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + i // n * pitch + i % n, i < total) + tl.load(table + i % n, i < total)
    v += tl.load(scale + i // n % m, i < total)
    tl.store(out + (i // n % m * 200 + i // n // m) * pitch + i % n, v, i < total)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
@pytest.mark.parametrize(("n", "m"), [(3, 70), (32, 5), (96, 2), (101, 3), (5000, 2)])
def test_divisors_that_are_only_known_at_run_time(agrees, n, m, dtype):
    rows, pitch = min(200 * m, 40_000 // n), n + 7
    x, table, scale = (numbers(size, dtype=dtype, below=40) for size in (rows * pitch, n, m))
    out, total = numbers(m * 200, pitch, dtype=dtype), rows * n - 2
    grid = (triton.cdiv(total, 256),)
    remarks = agrees(divided, grid, x, table, scale, out, total, n, m, pitch, BLOCK=256)
    assert "a copy for each stretch" in remarks


@triton.jit
def divided_apart(x, out, n, m):
    rows, c = tl.arange(0, 4)[:, None] * 128, tl.arange(0, 128)[None, :]
    tl.store(out + rows + c, tl.load(x + (rows % n + c % m)))


def test_rows_and_columns_with_divisions_of_their_own(agrees):
    agrees(divided_apart, (1,), numbers(1100), numbers(4, 128), 1000, 96)


@triton.jit
def persistent(x, out, sums, rows, n, pitch):
    c = tl.arange(0, 64)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        v = tl.load(x + row * n + c, c < n, 0.0)
        tl.store(out + row * pitch + c, tl.load(out + row * pitch + c, c < n) + v * 2, c < n)
        if row < rows - 7:
            tl.store(sums + row, tl.sum(v) + row)


@pytest.mark.parametrize(("programs", "pitch"), [(1, 50), (3, 53), (1, 20), (1, 0), (200, 50)])
def test_iterations_of_a_persistent_kernel(agrees, programs, pitch):
    """With a short pitch, each iteration reads what the one before it wrote."""
    arrays = numbers(300, 50), numbers(300, 53), numbers(300)
    assert "iterations of this loop" in agrees(persistent, (programs,), *arrays, 300, 50, pitch)


@triton.jit
def later_rows(x, rows, skipped):
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        if row * 3 >= skipped:
            tl.store(x + row * 64 + tl.arange(0, 64), row + 0.0)


def test_a_test_of_the_row_in_a_persistent_kernel(agrees):
    assert MERGED in agrees(later_rows, (3,), numbers(300, 64), 300, 200)


@triton.jit
def striding(x, out, n):
    for start in range(tl.program_id(0) * 128, n, tl.num_programs(0) * 128):
        i = start + tl.arange(0, 128)
        tl.store(out + i, tl.load(x + i, i < n) + start, i < n)


@pytest.mark.parametrize("programs", [1, 3])
def test_a_loop_that_strides_over_the_grid(agrees, programs):
    n = 128 * 200 + 5
    assert MERGED in agrees(striding, (programs,), numbers(n), numbers(n, seed=1), n)


@triton.jit
def stepping(x, start, step):
    for row in range(start + tl.program_id(0), 10, step):
        tl.store(x + row * 64 + tl.arange(0, 64), 1.0)


def test_a_loop_that_starts_beyond_its_end_never_runs(launch):
    x = np.zeros((300, 64), np.float32)
    launch(stepping, x, 290, -2, grid=(2,))  # Triton only counts down by a constant
    assert not x.any()


@triton.jit
def chained(x, n):
    for i in range(tl.program_id(0) * n, tl.program_id(0) * n + n - 1):
        tl.store(x + i + 1, tl.load(x + i) + 1)


def test_iterations_that_depend_on_each_other_stay_apart(agrees):
    assert MERGED not in agrees(chained, (3,), numbers(300), 100)


@triton.jit
def accumulated(x, bins, count, total, columns, rows):
    c = tl.arange(0, 32)
    v = tl.load(x + tl.program_id(0) * 32 + c)
    tl.atomic_add(count, 1)
    tl.atomic_add(columns + c, v, c < 30)
    own = tl.load(bins + tl.program_id(0))
    if own > 2:
        tl.atomic_add(total, tl.sum(v))
        tl.atomic_add(rows + own * 32 + c, v)
    tl.atomic_add(count + 1 + own, 2)


def test_atomics_that_only_add_up(agrees):
    bins, count = numbers(333, dtype=np.int32, below=9), np.zeros(10, np.int32)
    sums = numbers(1), numbers(32), numbers(9, 32)
    assert MERGED in agrees(accumulated, (333,), numbers(333, 32), bins, count, *sums)


@triton.jit
def rotated(x, angles):
    d = tl.arange(0, 32)
    even = x + tl.program_id(0) * 70 + 2 * d
    b, a = tl.load(even + 1, d < 30), tl.load(even, d < 30)
    tl.store(even, a * tl.load(angles + d) - b, d < 30)
    tl.store(even + 1, a + 2 * b, d < 30)


@pytest.mark.parametrize("programs", [2, 150])
def test_even_and_odd_elements_in_place(agrees, programs):
    agrees(rotated, (programs,), numbers(programs, 70), numbers(32))


@triton.jit
def looked_up(codes, table, out, n, shift):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    v = tl.load(table + 5 + (tl.load(codes + i, i < n, 99) - shift), i < n, -1.0)
    tl.store(out + i, v + tl.load(table + i % 3) + tl.load(table + i // 64))


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
@pytest.mark.parametrize(("span", "shift"), [(90, 5), (2048, 0), (2049, 0), (9000, 2)])
def test_a_small_table_is_gathered_from_on_the_chip(agrees, dtype, span, shift):
    n = 256 * 20 + 3
    codes = numbers(n, dtype=dtype, below=span)
    codes[:2] = 0, span - 1
    agrees(looked_up, (22,), codes, numbers(span + 5 - shift), numbers(256 * 22), n, shift)


@triton.jit
def picked_in_a_loop(x, picks, n):
    c = tl.arange(0, 64)
    v, at, total = tl.load(x + c), tl.load(picks + c), tl.zeros([64], tl.float32)
    for _ in range(n):
        total = total * total + tl.gather(v, at, 0) * 2
    tl.store(x + c, total)


def test_a_gather_does_not_leave_a_loop_that_never_runs(agrees):
    agrees(picked_in_a_loop, (1,), numbers(64), np.full(64, -999, np.int32), 0)
