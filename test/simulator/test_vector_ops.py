import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

NUMBERS = [np.int16, np.int32, np.int64, np.float16, np.float32]
SHAPE = (3, 101)  # More than one chunk of the inner loops, and ragged.


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("vadd", np.add),
        ("vsub", np.subtract),
        ("vmul", np.multiply),
        ("vmax", np.maximum),
        ("vmin", np.minimum),
    ],
)
def test_arithmetic(run_op, random, name, reference, dtype):
    a, b = random(SHAPE, dtype), random(SHAPE, dtype)
    if np.issubdtype(dtype, np.floating):
        a[0, 0] = b[0, 1] = np.nan
    assert_array_equal(run_op(name + " {ins} {outs}", [a, b], [(SHAPE, dtype)]), reference(a, b))


def test_scalar_on_either_side(run_op, random):
    a, scalar = random(SHAPE, np.float16), np.float16(1.7)
    assert_array_equal(run_op("vdiv {ins} {outs}", [a, scalar], [(SHAPE, a.dtype)]), a / scalar)
    assert_array_equal(run_op("vsub {ins} {outs}", [scalar, a], [(SHAPE, a.dtype)]), scalar - a)


@pytest.mark.parametrize(("shape", "axis"), [((1, 16), 0), ((8, 1), 1)])
def test_operands_broadcast(run_op, random, shape, axis):
    a, b = random((8, 16), np.float32), random(shape, np.float32)
    op = f"vmul {{ins}} {{outs}} broadcast = [{axis}]"
    assert_array_equal(run_op(op, [a, b], [(a.shape, a.dtype)]), a * b)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("vexp", np.exp),
        ("vln", np.log),
        ("vsqrt", np.sqrt),
        ("vrsqrt", lambda x: 1 / np.sqrt(x)),
        ("vrec", np.reciprocal),
        ("vabs", np.abs),
        ("vrelu", lambda x: np.maximum(x, 0)),
    ],
)
def test_functions(run_op, random, name, reference):
    x = random(SHAPE, np.float32)
    x[0, :4] = 0, np.inf, -np.inf, np.nan
    with np.errstate(all="ignore"):
        expected = reference(x.astype(np.float64))
    assert_allclose(run_op(name + " {ins} {outs}", [x], [(SHAPE, x.dtype)]), expected, rtol=5e-7)


def test_a_function_gives_one_result_in_every_lane(run_op, random):
    x = np.tile(random(19, np.float32), (9, 1))
    result = run_op("vexp {ins} {outs}", [x], [(x.shape, x.dtype)])
    assert_array_equal(result, np.tile(result[0], (9, 1)))


@pytest.mark.parametrize("dtype", [bool, np.int16, np.int64])
def test_bitwise(run_op, random, dtype):
    a, b = random(303, dtype), random(303, dtype)
    assert_array_equal(run_op("vand {ins} {outs}", [a, b], [(303, dtype)]), a & b)
    assert_array_equal(run_op("vor {ins} {outs}", [a, b], [(303, dtype)]), a | b)
    assert_array_equal(run_op("vnot {ins} {outs}", [a], [(303, dtype)]), ~a)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
@pytest.mark.parametrize("count", [5, 70])
def test_shifts(run_op, random, dtype, count):
    a, by = random(SHAPE, dtype), dtype(count)
    assert_array_equal(run_op("vshl {ins} {outs}", [a, by], [(SHAPE, dtype)]), a << by)
    assert_array_equal(run_op("vshr {ins} {outs}", [a, by], [(SHAPE, dtype)]), a >> by)


@pytest.mark.parametrize("mode", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_compare(run_op, random, mode):
    a, b = (random(SHAPE, np.float32).round() for _ in range(2))
    a[0, 0] = np.nan
    op = f"vcmp {{ins}} {{outs}} compare_mode = <{mode}>"
    assert_array_equal(run_op(op, [a, b], [(SHAPE, bool)]), getattr(a, f"__{mode}__")(b))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int64])
def test_select(run_op, random, dtype):
    mask, a, scalar = random(SHAPE, bool), random(SHAPE, dtype), dtype(-7)
    result = run_op("vsel {ins} {outs}", [mask, a, scalar], [(SHAPE, dtype)])
    assert_array_equal(result, np.where(mask, a, scalar))


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(
    ("kind", "reference", "dtype"),
    [
        ("sum", np.add, np.int32),
        ("prod", np.multiply, np.int64),
        ("max", np.maximum, np.float32),
        ("min", np.minimum, np.float16),
        ("xori", np.bitwise_xor, np.int32),
    ],
)
def test_reduce(run_op, random, kind, reference, dtype, axis):
    x = random((3, 5, 37), dtype)
    if np.issubdtype(dtype, np.floating):
        x[1, 2, 20] = np.nan
    expected = reference.reduce(x, axis, dtype, keepdims=True)
    op = f"vreduce <{kind}> {{ins}} {{outs}} reduce_dims = [{axis}]"
    assert_array_equal(run_op(op, [x], [(expected.shape, dtype)]), expected)


@pytest.mark.parametrize("length", [255, 256, 339, 1000])
def test_a_reduction_of_long_rows_takes_each_element_once(run_op, random, length):
    x = random((3, length), np.int32)
    op = "vreduce <sum> {ins} {outs} reduce_dims = [1]"
    assert_array_equal(run_op(op, [x], [((3, 1), x.dtype)]), x.sum(1, x.dtype, keepdims=True))


@pytest.mark.parametrize(
    ("kind", "value", "index"),
    [
        ("max_with_index_left", 9, 1),
        ("max_with_index_right", 9, 3),
        ("min_with_index_left", 0, 2),
        ("min_with_index_right", 0, 4),
    ],
)
def test_reduce_with_index_breaks_ties(run_op, kind, value, index):
    op = f"vreduce <{kind}> {{ins}} {{outs}} reduce_dims = [0]"
    x = np.float32([5, 9, 0, 9, 0, 5])
    assert run_op(op, [x], [(1, np.float32), (1, np.int32)]) == [value, index]


@pytest.mark.parametrize("axis", [0, 1])
def test_scans(run_op, random, axis):
    x = random((5, 24), np.int32)
    op = f"vcumprod {{ins}} {{outs}} cum_dims = [{axis}] reverse = false"
    assert_array_equal(run_op(op, [x], [(x.shape, x.dtype)]), x.cumprod(axis, x.dtype))
    op = f"vcumsum {{ins}} {{outs}} cum_dims = [{axis}] reverse = true"
    expected = np.flip(np.flip(x, axis).cumsum(axis, x.dtype), axis)
    assert_array_equal(run_op(op, [x], [(x.shape, x.dtype)]), expected)


def test_sort_is_stable_and_puts_nan_on_top(run_op):
    x = np.float32([2, np.nan, 1, 2, -np.inf] + [-np.inf] * 27)
    op = "vsort {ins} {outs} descending = true sort_axis = 0"
    values, indices = run_op(op, [x], [(32, np.float32), (32, np.int32)])
    assert_array_equal(indices, [1, 0, 3, 2, *range(4, 32)])
    assert_array_equal(values, x[indices])


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64])
def test_rearranging(run_op, random, dtype):
    x = random((3, 5, 6), dtype)
    op = "vtranspose {ins} {outs} permutation = [2, 1, 0]"
    assert_array_equal(run_op(op, [x], [((6, 5, 3), dtype)]), x.T)
    op = "vflip {ins} {outs} flip_axis = 2"
    assert_array_equal(run_op(op, [x], [(x.shape, dtype)]), np.flip(x, 2))
    op = "vbrc {ins} {outs} broadcast_dims = [1]"
    row = x[:, :1].copy()
    assert_array_equal(run_op(op, [row], [(x.shape, dtype)]), row.repeat(5, 1))


def test_interleaving(run_op, random):
    x = random(16, np.float32)
    even, odd = x[::2].copy(), x[1::2].copy()
    op = "vinterleave {ins} {outs} interleave_channel_nums = 2"
    assert_array_equal(run_op(op, [even, odd], [(16, x.dtype)]), x)
    op = "vdeinterleave {ins} {outs} channel_num = 2 index_mode = <CHANNEL_1>"
    assert_array_equal(run_op(op, [x], [(8, x.dtype)]), odd)


def test_gather(run_op, random):
    x, indices = random((3, 10), np.float16), random((3, 7), np.int32) % 10
    op = "vgather ins(%v0 : {types[0]}) indices(%v1 : {types[1]}) {outs}"
    result = run_op(op, [x, indices], [((3, 7), x.dtype)])
    assert_array_equal(result, np.take_along_axis(x, indices, 1))


def test_arange(run_op):
    result = run_op("varange offset[%c3] strides[%c1, %c2] {outs}", [], [((2, 4), np.float32)])
    assert_array_equal(result, [[3, 5, 7, 9], [4, 6, 8, 10]])
