"""Addresses and masks of every shape reach the elements that NumPy says they do."""

import linecache
import random
from types import SimpleNamespace

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_array_equal

import tilenpu

ROWS, COLUMNS = 4, 8
REACH = 4096  # no random index is further from zero

TEMPLATE = """
def kernel(x, y, table, out, a, b, n, trips):
    r, c = tl.arange(0, {rows})[:, None], tl.arange(0, {columns})[None, :]
    zero = r * 0 + c * 0
    ids = tl.load(table + r)
    pointers, at, keep = x + {reach} + zero + ({0}), zero + ({1}), (zero == 0) & ({4})
    total = zero
    {loop}
        total += tl.load(pointers + at, mask=keep & ({5}), other={other})
        if trips % 2 == 0:
            pointers += {2}
        else:
            {change}
        trips -= 1
    tl.store(out + r * {columns} + c, total + tl.load(pointers, mask=keep, other=0))
"""
CHANGES = [
    "at = at + ({3})",
    "at = zero + ({3})",
    "keep = (zero == 0) & ({6})",
    "pointers = y + {reach} + zero + ({3})",
    "pointers = tl.where({6}, pointers, y + {reach} + ({3}))",
]


def random_index(rng, depth=2):
    if depth == 0:
        return rng.choice(["r", "c", "c", "a", "b", "ids", "(r * 8 + c)"])
    left, right = random_index(rng, depth - 1), random_index(rng, depth - 1)
    return rng.choice(
        [
            left,
            f"({left} + {right})",
            f"({left} - {right})",
            f"({left} * {rng.choice(['-1', '0', '2', '-3', 'b'])})",
            f"({left} << 1)",
            f"remainder({rng.choice('rc')} + {rng.choice('ab')}, n)",
            f"quotient({rng.choice('rc')} + {rng.choice('ab')}, n)",
            f"tl.where({random_mask(rng, 0)}, {left}, {right})",
        ]
    )


def random_mask(rng, depth=1):
    if depth == 0:
        step = rng.choice(["1", "1", "-1", "2", "-3", "b"])
        left = f"{random_index(rng, 0)} * {step} + {rng.randint(-3, 3)}"
        return f"({left} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {rng.choice('abn')})"
    left, right = random_mask(rng, 0), random_mask(rng, 0)
    return rng.choice([left, f"(~{left})", *(f"({left} {op} {right})" for op in "&*|^")])


def random_source(rng):
    parts = [random_index(rng) for _ in range(4)] + [random_mask(rng) for _ in range(3)]
    template = TEMPLATE.replace("{change}", rng.choice(CHANGES))
    loop = rng.choice(["for _ in range(trips):", "while trips > 0:"])
    other = rng.choice(["7", "c"])
    return template.format(*parts, rows=ROWS, columns=COLUMNS, reach=REACH, loop=loop, other=other)


def define(source, **scope):
    name = f"<kernel {hash(source)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    scope["__name__"] = __name__
    exec(compile(source, name, "exec"), scope)
    return scope["kernel"]


def on_numpy(source, memory):
    """The kernel as NumPy code, in which a pointer is an index into `memory`."""

    def load(at, mask=True, other=0):
        return np.where(mask, memory[at], other)

    return define(
        source.replace("pointers +=", "pointers = pointers +").replace(
            "total +=", "total = total +"
        ),
        tl=SimpleNamespace(arange=np.arange, where=np.where, load=load, store=memory.__setitem__),
        remainder=np.fmod,
        quotient=lambda a, b: (a - np.fmod(a, b)) // b,
    )


@triton.jit
def remainder(a, b):
    return a % b


@triton.jit
def quotient(a, b):
    return a // b


@pytest.mark.parametrize("seed", range(24))
def test_random_addresses_and_masks(launch, seed):
    rng = random.Random(seed)
    source = random_source(rng)
    kernel = triton.jit(
        define(source, tl=tl, remainder=remainder, quotient=quotient),
        do_not_specialize=["a", "b", "n", "trips"],
    )
    starts = [0, 2 * REACH, 4 * REACH, 4 * REACH + ROWS]
    for trips in (0, 3, 4):
        scalars = [rng.randint(-2, 9), rng.randint(-2, 3), rng.choice([3, 5, 11]), trips]
        memory = np.arange(starts[-1] + ROWS * COLUMNS, dtype=np.int32)
        memory[starts[2] : starts[3]] = [3, -1, 0, 6]
        arrays = [array.copy() for array in np.split(memory, starts[1:])]
        launch(kernel, *arrays, *scalars)
        on_numpy(source, memory)(*starts, *map(np.int32, scalars))
        assert_array_equal(arrays[-1], memory[starts[-1] :], f"{source}{scalars}")


@triton.jit
def rearranged(x, out):
    at = tl.arange(0, 4)[:, None] * 16 + tl.arange(0, 8)[None, :]
    flat = tl.arange(0, 32)
    tl.store(out + flat, tl.load(tl.reshape(x + at, [32])))
    tl.store(tl.reshape(out + 32 + flat, [8, 4]), tl.load(tl.trans(x + at), tl.trans(at < 35), -1))
    even, odd = tl.split(tl.reshape(x + flat, [16, 2]))
    tl.store(out + 64 + tl.arange(0, 16), tl.load(odd) * 100 + tl.load(even))


def test_pointers_are_rearranged_like_any_tile(launch):
    x, out = np.arange(64, dtype=np.int32), np.zeros(80, np.int32)
    launch(rearranged, x, out)
    block = x.reshape(4, 16)[:, :8]
    expected = [
        block.ravel(),
        np.where(block < 35, block, -1).T.ravel(),
        x[1:32:2] * 100 + x[:32:2],
    ]
    assert_array_equal(out, np.concatenate(expected))


@triton.jit
def through_table(table, out):
    rows, columns = tl.arange(0, 2), tl.arange(0, 8)
    pointers = tl.load(table + rows).to(tl.pointer_type(tl.float32))
    tl.store(out + rows[:, None] * 8 + columns, tl.load(pointers[:, None] + columns))


def test_pointer_table(launch):
    rows = [tilenpu.asarray(np.arange(start, start + 8, dtype=np.float32)) for start in (0, 50)]
    out = np.zeros((2, 8), np.float32)
    compiled = launch(through_table, np.array([row.data_ptr() for row in rows]), out)
    assert_array_equal(out, np.stack(rows))
    assert "one row at a time" in compiled.metadata.remarks[0]


@triton.jit
def move_addresses(addresses):
    i = tl.arange(0, 8)
    pointers = tl.load(addresses + i).to(tl.pointer_type(tl.int32))
    tl.store(addresses + i, tl.where(i < 4, pointers + i, pointers).to(tl.int64))


def test_misaligned_pointers_keep_their_bits_as_data(launch):
    addresses = np.arange(101, 109)
    launch(move_addresses, addresses)
    assert_array_equal(addresses, [101, 106, 111, 116, 105, 106, 107, 108])


@triton.jit
def halves_of_words(x, out):
    i = tl.arange(0, 8)
    tl.store(out + i, tl.load((x + i).to(tl.pointer_type(tl.int16)) + 1))


def test_pointer_cast_to_a_narrower_type(launch):
    x, out = np.arange(8, dtype=np.int32) * 0x30001, np.zeros(8, np.int16)
    launch(halves_of_words, x, out)
    assert_array_equal(out, x >> 16)


@triton.jit
def rotate_counting(x, old, shift, n):
    i = tl.arange(0, 16)
    tl.store(old + i, tl.atomic_add(x + (i + shift) % n, i, mask=i < n), mask=i < n)


def test_wrapped_atomic_returns_old_values_in_order(launch):
    x, old = np.arange(100, 113, dtype=np.int32), np.zeros(13, np.int32)
    launch(rotate_counting, x, old, 9, 13)
    assert_array_equal(old, np.roll(np.arange(100, 113), -9))
    assert_array_equal(x, np.arange(100, 113) + np.roll(np.arange(13), 9))


@triton.jit
def in_groups(x, ids, out, first, last, n, N: tl.constexpr, ALONG_ROWS: tl.constexpr):
    size = n if N is None else N
    i, j = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None], tl.arange(0, 16)[None, :]
    at = i // size * 160 + j if ALONG_ROWS else i // size + tl.load(ids + j) * 160
    tile = tl.load(x + at, (i >= first) & (i < last) & (j < 13), -1)
    if not ALONG_ROWS:
        tile = tl.load(x + tl.trans(at), tl.trans((i >= first) & (i < last) & (j < 13)), -1).T
    tl.store(out + i * 16 + j, tile)


@pytest.mark.parametrize("along_rows", [True, False])
@pytest.mark.parametrize(
    ("size", "dtype"), [(2, "i1"), (8, "i4"), (64, "f2"), (None, "i4"), (None, "f4")]
)
def test_neighbours_that_read_one_element(run, size, dtype, along_rows):
    x, ids = (np.arange(8000) % 101).astype(dtype), np.arange(16, dtype=np.int32)[::-1].copy()
    i, j = np.arange(96)[:, None], np.arange(16)
    for n in [size] if size else [4, 8, 5, 48]:
        for first, last in (0, 96), (7, 77):
            out = np.zeros((96, 16), dtype)
            run(in_groups, (3,), x, ids, out, first, last, n, size, along_rows)
            at = i // n * 160 + j if along_rows else i // n + ids * 160
            assert_array_equal(out, np.where((i >= first) & (i < last) & (j < 13), x[at], -1))


@triton.jit
def scatter_rows(x, starts, out):
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 128)[None, :]
    at = tl.load(starts + i)
    tl.store(out + at + j, tl.load(x + i * 128 + j), at >= 0)


def test_scattered_rows_that_overlap_keep_their_order(run):
    x = np.arange(64 * 128, dtype=np.int32).reshape(64, 128)
    for reach in 300, 5000, 100_000:
        starts = np.random.default_rng(0).integers(-reach // 9, reach, 64, dtype=np.int32)
        out, expected = np.zeros((2, reach + 128), np.int32)
        run(scatter_rows, (1,), x, starts, out, compile_mode="simd")
        for start, row in zip(starts[starts >= 0], x[starts >= 0], strict=True):
            expected[start : start + 128] = row
        assert_array_equal(out, expected)
