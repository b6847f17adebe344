import math

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e5m2
from numpy.testing import assert_array_equal

import tilenpu

FLOATS = {"f16": np.float16, "bf16": bfloat16, "f32": np.float32, "f64": np.float64}


@pytest.fixture
def evaluate(kernel):
    """Runs `body`, which computes %r from %x and %y."""

    def run(body, type, dtype, x, y):
        out = f"memref<1x{type}, #gm>"
        program = kernel(
            f"%x: {type}, %y: {type}, %out: {out}", f"{body}\nmemref.store %r, %out[%c0] : {out}"
        )
        result = np.zeros(1, dtype)
        program.launch(1, x, y, result)
        return result[0]

    return run


@pytest.mark.parametrize("name", ["divsi", "remsi", "divui", "remui", "ceildivsi", "floordivsi"])
def test_division_never_traps(evaluate, name):
    body = f"%r = arith.{name} %x, %y : i32"
    evaluate(body, "i32", np.int32, 7, 0)
    evaluate(body, "i32", np.int32, -(2**31), -1)
    assert evaluate(body, "i32", np.int32, 7, 2) == {"rem": 1, "cei": 4}.get(name[:3], 3)


def test_division_by_minus_one(evaluate):
    assert evaluate("%r = arith.divsi %x, %y : i64", "i64", np.int64, 7, -1) == -7


def test_division_in_an_affine_map_never_traps(evaluate):
    body = "%r = affine.apply affine_map<()[a, b] -> (a floordiv b)>()[%x, %y]"
    evaluate(body, "index", np.int64, 7, 0)
    assert evaluate(body, "index", np.int64, -7, 2) == -4


@pytest.mark.parametrize("type", FLOATS)
def test_float_arithmetic_rounds_in_its_own_type(evaluate, type):
    dtype = FLOATS[type]
    body = f"%q = arith.divf %x, %y : {type}\n%r = arith.addf %q, %y : {type}"
    assert evaluate(body, type, dtype, 1.1, 3) == dtype(1.1) / dtype(3) + dtype(3)


@pytest.mark.parametrize("type", FLOATS)
@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("math.erf %x", math.erf(0.5)),
        ("math.rsqrt %x", 0.5**-0.5),
        ("math.tanh %x", math.tanh(0.5)),
        ("math.atan2 %x, %y", math.atan2(0.5, 3)),
        ("arith.remf %y, %x", 0),
        ("arith.maximumf %x, %y", 3),
    ],
)
def test_math(evaluate, type, op, expected):
    result = evaluate(f"%r = {op} : {type}", type, FLOATS[type], 0.5, 3)
    assert float(result) == pytest.approx(expected, rel=1e-2 if "16" in type else 1e-6)


def test_memrefs_pass_through_control_flow(kernel):
    program = kernel(
        "%x: !array, %y: !array, %n: index",
        """
        %ends:2 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %x, %q = %y) -> (!array, !array) {
          %value = arith.index_cast %i : index to i32
          memref.store %value, %p[%i] : !array
          scf.yield %q, %p : !array, !array
        }
        %long = arith.cmpi sgt, %n, %c2 : index
        %chosen = scf.if %long -> !array {
          scf.yield %ends#0 : !array
        } else {
          scf.yield %ends#1 : !array
        }
        %size = memref.dim %chosen, %c0 : !array
        %word = arith.index_cast %size : index to i32
        memref.store %word, %chosen[%c0] : !array
        """,
        types="!array = memref<?xi32, #gm>",
    )
    x, y = np.full(5, -1, np.int32), np.full(4, -1, np.int32)
    program.launch(1, x, y, 5)
    assert (x.tolist(), y.tolist()) == ([0, -1, 2, -1, 4], [4, 1, -1, 3])
    with pytest.raises(tilenpu.DeviceError, match="writes argument 1 at offset 5,"):
        program.launch(1, x, y, 6)


def test_views_of_views(kernel):
    program = kernel(
        "%x: memref<24xi32, #gm>, %y: memref<2x3xi32, #gm>",
        """
        %cube = memref.expand_shape %x [[0, 1, 2]] output_shape [2, 3, 4]
            : memref<24xi32, #gm> into memref<2x3x4xi32, #gm>
        %plane = memref.subview %cube[1, 0, 1] [1, 3, 2] [1, 1, 2]
            : memref<2x3x4xi32, #gm> to !plane
        %turned = memref.transpose %plane (i, j) -> (j, i) : !plane to !turned
        memref.copy %turned, %y : !turned to memref<2x3xi32, #gm>
        """,
        types="""!plane = memref<3x2xi32, strided<[4, 2], offset: 13>, #gm>
        !turned = memref<2x3xi32, strided<[2, 4], offset: 13>, #gm>""",
    )
    x, y = np.arange(24, dtype=np.int32), np.zeros((2, 3), np.int32)
    program.launch(1, x, y)
    assert_array_equal(y, x.reshape(2, 3, 4)[1, :, 1::2].T)


def test_an_atomic_gives_each_program_its_own_ticket(kernel):
    program = kernel(
        "%counter: memref<1xi64, #gm>, %seen: memref<?xi64, #gm>",
        """
        %ticket = memref.atomic_rmw addi %a1, %counter[%c0] : (i64, memref<1xi64, #gm>) -> i64
        %i = arith.index_cast %ticket : i64 to index
        memref.store %a1, %seen[%i] : memref<?xi64, #gm>
        """,
    )
    counter, seen = np.zeros(1, np.int64), np.zeros(20_000, np.int64)
    program.launch(20_000, counter, seen)
    assert counter == 20_000
    assert seen.all()


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("maxs", 6), ("maxu", -3), ("mins", -3), ("minu", 6), ("assign", -3), ("xori", -5)],
)
def test_kinds_of_atomic(kernel, kind, expected):
    program = kernel(
        "%x: memref<1xi16, #gm>, %value: i16",
        f"%old = memref.atomic_rmw {kind} %value, %x[%c0] : (i16, memref<1xi16, #gm>) -> i16",
    )
    x = np.int16([6])
    program.launch(1, x, -3)
    assert x == expected


def test_8_bit_floats_are_moved_but_not_computed_on(evaluate):
    choose = "%yes = arith.constant true\n%r = arith.select %yes, %y, %x : f8E5M2"
    assert evaluate(choose, "f8E5M2", float8_e5m2, 1, 1.5) == 1.5
    with pytest.raises(tilenpu.CompileError, match=r"'arith\.addf' on 8-bit floats"):
        evaluate("%r = arith.addf %x, %y : f8E5M2", "f8E5M2", float8_e5m2, 1, 1)
