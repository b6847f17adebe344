"""The parts of Triton's language that the frontend or the backend gives a meaning to."""

import math

import ml_dtypes
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from numpy.testing import assert_allclose, assert_array_equal
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

import tilenpu

RNG = np.random.default_rng


@triton.jit
def apply(x, out, FUNCTION: tl.constexpr, N: tl.constexpr):
    result = FUNCTION(tl.load(x + tl.arange(0, N)))
    tl.store(out + tl.arange(0, result.numel), tl.ravel(result))


@pytest.fixture
def evaluate(launch):
    def run(function, x, dtype=None, size=None):
        out = np.zeros(size or x.size, dtype or x.dtype)
        launch(apply, x, out, function, x.size)
        return out

    return run


@triton.jit
def orderings(x):
    rows = tl.reshape(x, [2, 8])
    top = tl.topk(rows, 4)
    first = tl.join(tl.sort(rows), tl.flip(rows, 0))
    return tl.join(first, tl.join(tl.sort(rows, descending=True), tl.interleave(top, top)))


@pytest.mark.parametrize("dtype", [np.float32, np.uint32])
def test_sort_topk_and_flip_are_single_ops(launch, dtype):
    x, out = RNG(0).integers(0, 2**32, (2, 8)).astype(dtype), np.zeros((2, 8, 4), dtype)
    compiled = launch(apply, x, out, orderings, 16)
    down = np.sort(x)[:, ::-1]
    assert_array_equal(out, np.stack([np.sort(x), down, x[::-1], down[:, :4].repeat(2, 1)], -1))
    assert "tile.reduce" not in compiled.asm["tile"]


@triton.jit
def merge(x):
    return tl.bitonic_merge(x)


def test_hypercube_sorting_network(evaluate):
    x = np.array([1, 4, 6, 9, 8, 5, 3, 0], np.float32)
    assert_array_equal(evaluate(merge, x), np.sort(x))


@triton.jit
def rearrange(x):
    picked = tl.gather(x, 7 - tl.arange(0, 8), 0)
    return tl.cat(picked, tl.histogram(x, 8, mask=x != 2), can_reorder=True)


@pytest.mark.filterwarnings("ignore:tl.cat")
def test_gather_histogram_and_cat(evaluate):
    x = np.array([1, 2, 2, 7, 1, 1, 0, 9], np.int32)
    assert_array_equal(evaluate(rearrange, x, size=16), [*x[::-1], 1, 3, 0, 0, 0, 0, 0, 1])


@triton.jit
def order_pair(a, b):
    if a > b:
        return b, a
    return a, b


@triton.jit
def order_pairs(x):
    return tl.map_elementwise(order_pair, x, pack=2)[0]


def test_map_elementwise_with_packs_and_early_return(evaluate):
    x = RNG(0).permutation(16).astype(np.int32)
    assert_array_equal(evaluate(order_pairs, x), np.sort(x.reshape(8, 2)).ravel())


@triton.jit(noinline=True)
def advance(pair, steps):
    if steps < 0:
        return pair[0]
    return pair[0] + steps * pair[1]


@triton.jit
def early_returns(pair, stop):
    pid = tl.program_id(0)
    if pid > 0:
        if pid == stop:
            return
        pid += 1
    tl.store(advance(pair, pid - 1), pid + 10)


def test_tuples_noinline_calls_and_early_returns(launch):
    out = np.zeros(8, np.int32)
    launch(early_returns, (tilenpu.asarray(out), 2), 2, grid=(4,))
    assert_array_equal(out, [10, 0, 12, 0, 0, 0, 14, 0])


@triton.jit
def atomics(x, old, FUNCTION: tl.constexpr):
    i = tl.arange(0, 8)
    values = ((i - 3) * 5).to(x.dtype.element_ty)
    tl.store(old + i, FUNCTION(x + i, values, mask=i < 6), mask=i < 6)


@pytest.mark.parametrize(
    ("name", "dtype", "combine"),
    [
        ("add", np.float16, np.add),
        ("max", np.float32, np.maximum),
        ("min", np.uint32, np.minimum),
        ("xor", np.int64, np.bitwise_xor),
        ("xchg", np.int32, lambda old, new: new),
    ],
)
def test_atomics_return_old_values(launch, name, dtype, combine):
    before = np.array([4, -20, 9, -1, 2, 30, 5, 6]).astype(dtype)
    x, old = before.copy(), np.zeros(6, dtype)
    launch(atomics, x, old, getattr(tl, f"atomic_{name}"))
    assert_array_equal(old, before[:6])
    assert_array_equal(x, [*combine(before[:6], (np.arange(-3, 3) * 5).astype(dtype)), 5, 6])


@triton.jit
def handshake(flags, seen):
    i = tl.arange(0, 2)
    tl.atomic_store(flags, tl.atomic_load(flags + 1) + 1)
    tl.store(seen + i, tl.atomic_poll(flags + i, 5, timeout_ns=1000))


@pytest.mark.skipif(not hasattr(tl, "atomic_load"), reason="new in Triton 3.9")
def test_atomic_load_store_and_poll(launch):
    flags, seen = np.array([0, 4], np.int32), np.zeros(2, np.int32)
    launch(handshake, flags, seen)
    assert_array_equal([flags, seen], [[5, 4], [1, 0]])


@triton.jit
def relay(flags):
    pid = tl.program_id(0)
    if pid == 0:
        while tl.load(flags + 1, volatile=True) == 0:
            pass
    tl.atomic_xchg(flags + pid, tl.atomic_add(flags + 2, 1) + 1, sem="release")


def test_loop_that_only_polls_waits(launch):
    flags = np.zeros(3, np.int32)
    launch(relay, flags, grid=(2,))
    assert_array_equal(flags, [2, 1, 2])


@triton.jit
def narrow(x, out, TYPE: tl.constexpr, ROUNDING: tl.constexpr):
    i = tl.arange(0, 8)
    tl.store(out + i, tl.load(x + i).to(TYPE, fp_downcast_rounding=ROUNDING).to(tl.float32))


@pytest.mark.parametrize(
    ("dtype", "rounding", "expected"),
    [
        (tl.float8e4nv, "rtne", [0, 1.25, -1.125, 0.3125, 448, -448, 2**-9, 1]),
        (tl.float8e5, "rtz", [0, 1, -1, 0.25, 896, -57344, 2**-9, 1]),
        (tl.float8e4b8, "rtne", [0, 1.25, -1.125, 0.3125, 240, -240, 2**-9, 1]),
        (tl.float8e4b15, "rtne", [0, 1.25, -1.125, 0.3125, 1.75, -1.75, 2**-9, 1]),
        (tl.bfloat16, "rtz", [0, 1.21875, -1.09375, 0.298828125, 1000, -99840, 2**-9, 1]),
    ],
    ids=str,
)
def test_narrow_floats_round_and_saturate(launch, dtype, rounding, expected):
    x = np.array([0, 1.225, -1.1, 0.3, 1000, -1e5, 2**-9, 1], np.float32)
    out = np.zeros(8, np.float32)
    launch(narrow, x, out, dtype, rounding)
    assert_array_equal(out, expected)


@triton.jit
def scaled_product(a, a_scale, b, b_scale, out):
    i, k = tl.arange(0, 16)[:, None], tl.arange(0, 64)
    scales = i * 2 + tl.arange(0, 2)
    left, right = tl.load(a + i * 64 + k), tl.load(b + tl.arange(0, 32)[:, None] * 16 + i.T)
    product = tl.dot_scaled(
        left, tl.load(a_scale + scales), "e4m3", right, tl.load(b_scale + scales), "e2m1"
    )
    tl.store(out + i * 16 + i.T, product)


def test_dot_scaled(launch):
    rng = RNG(0)
    a = rng.integers(-8, 8, (16, 64)).astype(ml_dtypes.float8_e4m3fn)
    codes = rng.integers(0, 16, (64, 16), dtype=np.uint8)
    a_scale, b_scale = rng.integers(125, 130, (2, 16, 2), dtype=np.uint8)
    out = np.zeros((16, 16), np.float32)
    launch(scaled_product, a.view(np.uint8), a_scale, codes[::2] | codes[1::2] << 4, b_scale, out)
    left = a.astype(float) * 2.0 ** (a_scale.repeat(32, 1) - 127.0)
    right = codes.view(ml_dtypes.float4_e2m1fn).astype(float).T * 2.0 ** (
        b_scale.repeat(32, 1) - 127.0
    )
    assert_array_equal(out, left @ right.T)


@triton.jit
def multiply_high(x):
    return tl.umulhi(x, ~x)


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_umulhi(evaluate, dtype):
    limit = int(np.iinfo(dtype).max)
    x = RNG(0).integers(0, limit, 8, dtype)
    assert evaluate(multiply_high, x).tolist() == [
        v * (limit - v) // (limit + 1) for v in x.tolist()
    ]


@triton.jit
def philox_of_zero(x):
    return tl.randint(0, x).to(tl.uint32, bitcast=True)


def test_rand_is_philox(evaluate):
    # The first word of Random123's known answer for philox4x32-10 with a zero key and counter.
    assert evaluate(philox_of_zero, np.zeros(2, np.uint32))[0] == 0x6627E8D5


@triton.jit
def copy_blocks(source, out, rows, columns):
    target = tl.make_tensor_descriptor(out, [rows, columns], [8, 1], [4, 8])
    for row in range(0, rows, 4):
        target.store([row, 0], source.load([row - 1, 4]))


def test_host_and_device_descriptors(launch):
    x, out = np.arange(48, dtype=np.float32).reshape(6, 8), np.zeros((8, 8), np.float32)
    source = TensorDescriptor(torch.from_numpy(x), [6, 8], [8, 1], [4, 8], padding="nan")
    launch(copy_blocks, source, out, 7, 6)
    expected = np.zeros((8, 8))
    expected[:7, :6] = np.nan
    expected[1:7, :4] = x[:, 4:]
    assert_array_equal(out, expected)


@triton.jit
def sum_blocks(x, out, n):
    block = tl.make_block_ptr(x, [n], [1], [0], [8], [0])
    total = tl.zeros([8], tl.float32)
    for _ in range(0, n, 8):
        total += tl.load(block, boundary_check=(0,), padding_option="zero")
        block = tl.advance(block, [8])
    tl.store(tl.make_block_ptr(out, [5], [1], [0], [8], [0]), total, boundary_check=(0,))


@pytest.mark.skipif(triton.__version__ >= "3.9", reason="removed in Triton 3.9")
@pytest.mark.filterwarnings("ignore:tl.make_block_ptr")
def test_block_pointers(launch):
    x, out = np.arange(19, dtype=np.float32), np.zeros(5, np.float32)
    launch(sum_blocks, x, out, 19)
    assert_array_equal(out, [x[start::8].sum() for start in range(5)])


@triton.jit
def checked(x):
    values = tl.load(x + tl.arange(0, 2))
    tl.device_print("x", values)
    tl.device_assert(values < 2**31, "too large")


def test_print_and_assert(launch, capfd):
    x = np.array([7, 2**32 - 1], np.uint32)
    with pytest.raises(tilenpu.DeviceError, match="too large") as caught:
        launch(checked, x, debug=True)
    assert caught.value.kind == "assertion"
    assert "pid (0, 0, 0) idx (1) x: 4294967295" in capfd.readouterr().out


@triton.jit
def call_library(x, y, out, NAME: tl.constexpr, ARITY: tl.constexpr):
    i = tl.arange(0, 8)
    if ARITY == 1:
        tl.store(out + i, getattr(libdevice, NAME)(tl.load(x + i)))
    else:
        tl.store(out + i, getattr(libdevice, NAME)(tl.load(x + i), tl.load(y + i)))


FLOATS = np.array([-2.5, -0.3, 1e-3, 0.5, 0.999, 1.5, 3.25, 17], np.float32)
FRACTIONS = np.array([-0.9999, -0.6, -0.1, 0, 1e-5, 0.4, 0.9, 0.999], np.float32)
INTEGERS = np.array([-77, -1, 0, 1, 6, 40, 2**20, 2**31 - 1], np.int32)
LIBRARY = {
    "tanh": (math.tanh, FLOATS),
    "fast_expf": (math.exp, FLOATS),
    "atan2": (math.atan2, FLOATS, FRACTIONS),
    "hypot": (math.hypot, FLOATS * 1e30, FLOATS[::-1] * 1e30),
    "remainder": (math.remainder, FLOATS, FLOATS[::-1]),
    "ldexp": (math.ldexp, FLOATS, INTEGERS % 100),
    "ilogb": (lambda x: math.frexp(x)[1] - 1, FLOATS),
    "lgamma": (math.lgamma, FLOATS),
    "tgamma": (math.gamma, FLOATS),
    "cospi": (lambda x: math.cos(math.pi * x), FLOATS),
    "cyl_bessel_i0": (np.i0, FLOATS),
    "float2int_rd": (math.floor, FLOATS),
    "isinf": (math.isinf, np.where(FLOATS > 1, np.inf, FLOATS)),
    "popc": (lambda x: (x % 2**32).bit_count(), INTEGERS),
    "ffs": (lambda x: (x & -x).bit_length(), INTEGERS),
    "mulhi": (lambda x, y: x * y >> 32, INTEGERS, INTEGERS[::-1]),
}


@pytest.mark.parametrize("name", LIBRARY)
def test_libdevice(launch, name):
    reference, *inputs = LIBRARY[name]
    out = np.zeros(8)
    launch(call_library, inputs[0].copy(), inputs[-1].copy(), out, name, len(inputs))
    assert_allclose(out, list(map(reference, *(x.tolist() for x in inputs))), 1e-5, 1e-7)


@pytest.mark.parametrize("name", ["j1", "y0", "y1"])
def test_bessel_functions(launch, name):
    exact = getattr(pytest.importorskip("mpmath"), f"bessel{name[0]}")
    x, out = (
        np.array([-2.5 if name[0] == "j" else 2.5, 0, 1e-3, 1, 7, 12.9, 13.1, 400]),
        np.zeros(8),
    )
    launch(call_library, x, x, out, name, 1)
    assert_allclose(out, [float(exact(int(name[1]), each)) for each in x], 0, 1e-10)


def test_erfinv_inverts_erf(launch):
    out = np.zeros(8)
    launch(call_library, FRACTIONS, FRACTIONS, out, "erfinv", 1)
    assert_allclose(list(map(math.erf, out)), FRACTIONS, 1e-6)


def test_nextafter_is_exact(launch):
    out = np.zeros(8, np.float32)
    launch(call_library, FRACTIONS, FLOATS, out, "nextafter", 2)
    assert_array_equal(out, np.nextafter(FRACTIONS, FLOATS))


def test_missing_library_function_is_named(launch):
    with pytest.raises(triton.CompilationError, match=r"does not implement libdevice\.erfcx"):
        launch(call_library, FLOATS, FLOATS, np.zeros(8), "erfcx", 1)
