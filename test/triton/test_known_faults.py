"""Kinds of kernel that other Ascend toolchains have been reported to refuse or get wrong."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_allclose, assert_array_equal

import tilenpu

RNG = np.random.default_rng


@triton.jit
def increment_twice(x, N: tl.constexpr):
    for half in range(2):
        at = x + half * N + tl.arange(0, N)
        tl.store(at, tl.load(at) + 1)


def test_tile_that_fits_only_once(launch):
    x = np.arange(2 * 32768, dtype=np.int32)
    launch(increment_twice, x, 32768)
    assert_array_equal(x, np.arange(x.size) + 1)


@triton.jit
def unrolled_sum(x, out, N: tl.constexpr, BLOCK: tl.constexpr):
    total = 0.0
    for start in tl.static_range(0, N, BLOCK):
        i = start + tl.arange(0, BLOCK)
        total += tl.sum(tl.load(x + i, mask=i < N, other=0).to(tl.float32))
    tl.store(out, total)


def test_tiles_of_finished_unrolled_iterations_are_dead(launch):
    x, out = RNG(0).integers(0, 9, 100_000).astype(ml_dtypes.bfloat16), np.zeros(1, np.float32)
    launch(unrolled_sum, x, out, x.size, 8192)
    assert out[0] == x.astype(float).sum()


@triton.jit
def mirror(x, N: tl.constexpr):
    at = x + tl.arange(0, N)[:, None] * N + tl.arange(0, N)
    tl.store(at, -tl.flip(tl.load(at) + 1, 1))


def test_flip_of_a_large_tile(launch):
    x = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    expected = -(x + 1)[:, ::-1]
    launch(mirror, x, 64)
    assert_array_equal(x, expected)


@triton.jit
def count_visits(visits):
    at = visits + tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
    tl.store(at, tl.load(at) + 1)


@pytest.mark.parametrize(("grid", "warns"), [((65535, 1), False), ((8192, 8), True)])
def test_every_program_of_a_large_grid_runs_once(grid, warns, recwarn):
    visits = np.zeros(grid, np.int32)
    count_visits[grid](tilenpu.asarray(visits))
    assert_array_equal(visits, 1)
    assert any("TRITON_ALL_BLOCKS_PARALLEL" in str(note.message) for note in recwarn) == warns


def test_empty_grid_does_nothing(launch):
    visits = np.zeros(1, np.int32)
    with pytest.warns(UserWarning, match="the grid is empty"):
        launch(count_visits, visits, grid=(0,))
    assert visits[0] == 0


@triton.jit
def delay(x, out, by, IS_MASKED: tl.constexpr):
    i = tl.arange(0, 64)
    earlier = tl.load(x + i - by, mask=i - by >= 0, other=-1) if IS_MASKED else tl.load(x + i - by)
    tl.store(out + i, tl.where(i < by, -1, earlier))


def test_masked_lanes_below_the_array_are_not_accessed(launch):
    x, out = np.arange(4, dtype=np.int32), np.zeros(64, np.int32)
    launch(delay, x, out, 60, True)  # any access outside x would be an error
    assert_array_equal(out, [*[-1] * 60, *x])


def test_where_does_not_guard_a_load(launch):
    with pytest.raises(tilenpu.DeviceError, match="-1") as caught:
        launch(delay, np.zeros(64, np.int32), np.zeros(64, np.int32), 1, False)
    assert caught.value.kind == "out-of-bounds"
    assert "'x'" in str(caught.value)
    assert "earlier =" in caught.value.trace[0].text


@triton.jit
def gram_twice(x, out, rows):
    r, c = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    tile = tl.load(x + r * 32 + c, mask=r < rows, other=0.0)
    tl.store(out + r * 32 + c, tl.dot(tile, tl.trans(tile)))
    tl.store(out + 1024 + r * 32 + c, tl.dot(tile, tile))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_padded_tile_feeds_two_exact_dots(launch, dtype):
    x, out = RNG(0).integers(-4, 5, (32, 32)).astype(dtype), np.zeros((2, 32, 32), np.float32)
    padded = np.where(np.arange(32)[:, None] < 19, x.astype(float), 0)
    x[19:] = np.nan
    launch(gram_twice, x, out, 19)
    assert_array_equal(out, [padded @ padded.T, padded @ padded])


@triton.jit
def subtract_row_maximum(x, rows, columns, pitch):
    r, c = tl.program_id(0) * 4 + tl.arange(0, 4)[:, None], tl.arange(0, 64)[None, :]
    at, keep = x + r * pitch + c, (r < rows) & (c < columns)
    tile = tl.load(at, mask=keep, other=0)
    tl.store(at, tile - tl.max(tile, 1, keep_dims=True), mask=keep)


def test_odd_pitch_and_programs_beyond_the_end(launch):
    x = RNG(0).integers(0, 99, (11, 61)).astype(np.float16)
    x[:, 60] = x[10] = 999
    expected = x.copy()
    expected[:10, :60] -= x[:10, :60].max(1, keepdims=True)
    launch(subtract_row_maximum, x, 10, 60, 61, grid=(5,))
    assert_array_equal(x, expected)


@triton.jit
def tally(bins, counts):
    at = tl.load(bins + tl.arange(0, 8))
    tl.atomic_add(counts + at, 1, mask=at < 3)


def test_masked_atomic_ignores_wild_lanes(launch):
    counts = np.zeros(3, np.int32)
    launch(tally, np.array([2, 2**30, 0, 2, 2**29, 2, 77, 0], np.int32), counts)
    assert_array_equal(counts, [2, 0, 3])


@triton.jit
def reverse_or_first(x, out, n):
    i = tl.arange(0, 16)
    back = tl.load(x + (n - 1 - i), mask=i < n, other=0)
    tl.store(out + i, tl.where(back % 2 == 1, back, tl.load(x + 0 * i, mask=i < 4, other=-1)))


def test_negative_and_zero_strides(launch):
    out = np.zeros(16, np.int32)
    launch(reverse_or_first, np.arange(20, 27, dtype=np.int32), out, 7)
    assert_array_equal(out, [20, 25, 20, 23, -1, 21, *[-1] * 10])


@triton.jit
def late_cast(x, stride):
    tl.store(x + ((tl.program_id(0) + 2) * stride).to(tl.int64) + tl.arange(0, 8), 1)


def test_wrapped_offset_is_kept_and_reported(launch):
    with pytest.raises(tilenpu.DeviceError, match=str(-(2**31))):
        launch(late_cast, np.zeros(8, np.int32), 2**30)


@triton.jit
def python_remainder(x, divisor):
    at = x + tl.arange(0, 16)
    rest = tl.load(at) % divisor
    tl.store(at, tl.where((rest != 0) & ((rest < 0) != (divisor < 0)), rest + divisor, rest))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float16, np.float32])
def test_booleans_compare_lane_by_lane(launch, dtype):
    x = np.arange(-8, 8).astype(dtype)
    launch(python_remainder, x, -4)
    assert_array_equal(x, np.arange(-8, 8) % -4)


@triton.jit
def copy_bytes(addresses, out):
    i = tl.arange(0, 16)
    tl.store(out + i, tl.load((tl.load(addresses) + i).to(tl.pointer_type(tl.uint8))))


def test_vector_of_integers_as_pointers(launch):
    source, out = tilenpu.asarray(np.arange(20, dtype=np.uint8)), np.zeros(16, np.uint8)
    launch(copy_bytes, np.array([source.data_ptr() + 3]), out)
    assert_array_equal(out, np.arange(3, 19))


@triton.jit
def widen(out, half: tl.float16, brain: tl.bfloat16):
    tl.store(out, half.to(tl.float32))
    tl.store(out + 1, brain.to(tl.float32))


def test_narrow_scalar_arguments(launch):
    out = np.zeros(2, np.float32)
    launch(widen, out, 1.5, -2.25)
    assert_array_equal(out, [1.5, -2.25])


@triton.jit
def store_and_reload(x):
    at = x + tl.arange(0, 8)
    tl.store(at, tl.load(at) * 2)
    tl.store(x + 1, tl.load(x + 7) + 1)
    tl.store(at, tl.load(at) + tl.load(x + 1))


def test_loads_see_earlier_stores(launch):
    x = np.arange(8, dtype=np.float32)
    launch(store_and_reload, x)
    assert_array_equal(x, np.array([0, 15, 4, 6, 8, 10, 12, 14]) + 15)


@triton.jit
def maybe_square(x, times):
    at = x + tl.arange(0, 8)
    tile = tl.load(at)
    if times > 2:
        tl.debug_barrier()
        tile = -tile
    for _ in range(times):
        tile *= tl.load(at)
    tl.store(at, tile + 1)


@pytest.mark.parametrize(("times", "sign"), [(0, 1), (3, -1)])
def test_skipped_branch_and_loop_of_no_trips(launch, times, sign):
    x = np.arange(8, dtype=np.float32)
    launch(maybe_square, x, times)
    assert_allclose(x, sign * np.arange(8) ** (times + 1) + 1)


@triton.jit
def map_slots(positions, table, slots, PAGE: tl.constexpr):
    i = tl.arange(0, 8)
    position = tl.load(positions + i)
    tl.store(slots + i, tl.load(table + position // PAGE) * PAGE + position % PAGE)


def test_table_lookup_works_and_explains_its_cost(launch):
    positions, table = RNG(0).integers(0, 16, 8, np.int32), np.array([7, 2, 9, 4], np.int32)
    slots = np.zeros(8, np.int32)
    remarks = launch(map_slots, positions, table, slots, 4).metadata.remarks
    assert_array_equal(slots, table[positions // 4] * 4 + positions % 4)
    (remark,) = [remark for remark in remarks if "one element at a time" in remark]
    assert "tl.gather" in remark
    assert "position // PAGE" in remark


@triton.jit
def stored_then_used_in_a_loop(x, y, n):
    i = tl.arange(0, 65536)
    v = tl.load(x + i)
    tl.store(y + i, v)
    for j in range(n):
        tl.store(y + 8 + i, v + j)


def test_an_oversize_tile_is_stored_before_a_loop_that_stores_too(launch):
    x, y = np.arange(65536, dtype="f"), np.zeros(65544, "f")
    launch(stored_then_used_in_a_loop, x, y, 2)
    assert_array_equal(y, [*x[:8], *(x + 1)])
