import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

HALVES = [-2.5, -1.5, -0.7, 0.5, 1.5, 2.2, 2.5]
WHOLE = {
    "rint": [-2, -2, -1, 0, 2, 2, 2],
    "round": [-3, -2, -1, 1, 2, 2, 3],
    "floor": [-3, -2, -1, 0, 1, 2, 2],
    "ceil": [-2, -1, 0, 1, 2, 3, 3],
    "trunc": [-2, -1, 0, 0, 1, 2, 2],
}


@pytest.fixture
def cast(run_op):
    def run(values, dtype, mode="rint", clause=""):
        op = f"vcast {{ins}} {{outs}} round_mode = <{mode}> {clause}"
        return run_op(op, [values], [(values.shape, dtype)])

    return run


@pytest.mark.parametrize("mode", WHOLE)
@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_rounding_to_an_integer(cast, dtype, mode):
    assert_array_equal(cast(np.float32(HALVES), dtype, mode), WHOLE[mode])


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("rint", [2048, 2052, -2048, np.inf, 0]),
        ("round", [2050, 2052, -2050, np.inf, 0]),
        ("floor", [2048, 2050, -2050, 65504, 0]),
        ("ceil", [2050, 2052, -2048, np.inf, 2**-24]),
        ("trunc", [2048, 2050, -2048, 65504, 0]),
        ("odd", [2050, 2050, -2050, 65504, 2**-24]),
    ],
)
def test_rounding_to_f16(cast, mode, expected):
    values = np.float32([2049, 2051, -2049, 1e6, 1e-10])
    assert_array_equal(cast(values, np.float16, mode), expected)


def test_rounding_a_wide_integer_to_f32(cast):
    values = np.int64([2**40 + 1, -(2**40) - 1])
    assert_array_equal(cast(values, np.float32, "ceil"), [2**40 + 2**17, -(2**40)])


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("count", [7, 8000])  # The first is too few for vector instructions.
def test_16_bit_floats_match_numpy(cast, random, dtype, count):
    special = np.float32([np.nan, -np.inf, 65519.9, 65520, 3e-8, 6.1e-5, -0.0])
    wide = np.concatenate([special, random(count - 7, np.int32).view(np.float32)])
    with np.errstate(all="ignore"):
        narrow = wide.astype(dtype)
        assert_array_equal(cast(wide, dtype).astype(np.float32), narrow.astype(np.float32))
        assert_array_equal(cast(narrow, np.float32), narrow.astype(np.float32))


def test_floats_saturate(cast):
    values = np.float32([3e9, -3e9, np.inf, np.nan])
    assert_array_equal(cast(values, np.int32, "trunc"), [2**31 - 1, -(2**31), 2**31 - 1, 0])
    assert_array_equal(cast(np.float16([300, -5]), np.uint8, "trunc"), [255, 0])
    assert_array_equal(cast(np.float32([1e30, -1e30]), np.int64), [2**63 - 1, -(2**63)])


def test_integers_saturate_or_wrap(cast):
    values = np.int32([70000, -70000, -5])
    assert_array_equal(cast(values, np.int16), [32767, -32768, -5])
    assert_array_equal(cast(values, np.int16, "truncwithoverflow"), values.astype(np.int16))


def test_signs(cast):
    assert_array_equal(cast(np.int8([-1, 5]), np.float16), [-1, 5])
    assert_array_equal(
        cast(np.int8([-1, 5]), np.float16, clause="cast = <cast_unsigned>"), [255, 5]
    )


def test_masks(cast):
    assert_array_equal(cast(np.array([True, False, True]), np.float16), [1, 0, 1])
    assert_array_equal(cast(np.int32([256, 0, -1]), bool), [True, False, True])


def test_floats_that_fit_32_bits(cast):
    values = np.float32([300.5, -300.5, np.nan, 2**31 - 128])
    assert_array_equal(cast(values, np.int16, "floor"), [300, -301, 0, 32767])
    assert_array_equal(cast(values, np.int64, "ceil"), [301, -300, 0, 2**31 - 128])
