"""Each thread's arithmetic, against NumPy."""

import operator
from random import Random

import ml_dtypes
import numpy as np
import pytest

THREADS = 96
NAMES = {
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "bfloat16": "bf16",
}
INTEGERS = [np.int8, np.int16, np.int32, np.int64]
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


def name(dtype):
    return NAMES[np.dtype(dtype).name]


@pytest.fixture
def evaluate(simt, run):
    """Runs each line, which makes `%r` from `%a` and `%b`, and gives a row of results for each."""

    def results(lines, a, b, dtype):
        given, rows = f"memref<?x{name(a.dtype)}, #gm>", f"memref<?x{THREADS}x{name(dtype)}, #gm>"
        body = f"%a = memref.load %x[%ti] : {given} %b = memref.load %y[%ti] : {given}\n"
        for row, line in enumerate(lines):
            body += line.replace("%r", f"%r{row}_").replace("$", name(a.dtype))
            body += f" memref.store %r{row}_, %out[%c{row}, %ti] : {rows}\n"
        out = np.zeros((len(lines), THREADS), dtype)
        run(simt({"x": given, "y": given, "out": rows}, body, THREADS), a, b, out)
        return dict(zip(lines, out, strict=True))

    return results


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_ops_wrap_at_their_own_width(evaluate, random, dtype):
    bits = 8 * np.dtype(dtype).itemsize
    a, b = random(THREADS, dtype), random(THREADS, dtype)
    a[:3], b[:48] = (0, -1, np.iinfo(dtype).min), b[:48] >> bits - 4 | 1
    b[b == 0] = 1

    def u(n):
        return n % 2**bits

    def truncated(x, y):
        return abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1)

    binary = {
        "addi": operator.add,
        "subi": operator.sub,
        "muli": operator.mul,
        "xori": operator.xor,
        "maxsi": max,
        "minui": lambda x, y: min(u(x), u(y)),
        "floordivsi": operator.floordiv,
        "divsi": truncated,
        "remsi": lambda x, y: x - truncated(x, y) * y,
        "divui": lambda x, y: u(x) // u(y),
        "remui": lambda x, y: u(x) % u(y),
        "ceildivsi": lambda x, y: -(-x // y),
        "ceildivui": lambda x, y: -(-u(x) // u(y)),
    }
    count = "%rk = arith.constant 7 : $ %rn = arith.andi %b, %rk : $"
    expected = {f"%r = arith.{op} %a, %b : $": function for op, function in binary.items()} | {
        f"{count} %r = arith.shli %a, %rn : $": lambda x, y: x << (y & 7),
        f"{count} %r = arith.shrsi %a, %rn : $": lambda x, y: x >> (y & 7),
        f"{count} %r = arith.shrui %a, %rn : $": lambda x, y: u(x) >> (y & 7),
        "%rl, %r = arith.mulsi_extended %a, %b : $": lambda x, y: x * y >> bits,
        "%rl, %r = arith.mului_extended %a, %b : $": lambda x, y: u(x) * u(y) >> bits,
        "%r = math.absi %a : $": lambda x, y: abs(x),
        "%r = math.ctpop %a : $": lambda x, y: u(x).bit_count(),
        "%r = math.ctlz %a : $": lambda x, y: bits - u(x).bit_length(),
        "%r = math.cttz %a : $": lambda x, y: (x & -x).bit_length() - 1 if x else bits,
        "%rc = arith.cmpi ugt, %a, %b : $ %r = arith.extui %rc : i1 to $": lambda x, y: u(x) > u(y),
        "%rc = arith.cmpi sge, %a, %b : $ %r = arith.extsi %rc : i1 to $": lambda x, y: -(x >= y),
        "%rc = arith.trunci %a : $ to i1 %r = arith.select %rc, %a, %b : $": lambda x, y: (
            x if x & 1 else y
        ),
    }
    for line, got in evaluate(list(expected), a, b, dtype).items():
        wanted = [u(expected[line](x, y)) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
        assert [u(n) for n in got.tolist()] == wanted, line


@pytest.mark.parametrize("dtype", FLOATS)
@np.errstate(all="ignore")
def test_float_ops_round_to_their_own_type(evaluate, random, dtype):
    a, b = random(THREADS, dtype), random(THREADS, dtype)
    a[:4], b[3:6] = (np.nan, np.inf, 0, np.nan), (np.nan, np.nan, a[5])
    x, y = a.astype(np.float64), b.astype(np.float64)
    binary = {"addf": x + y, "mulf": x * y, "divf": x / y, "remf": np.fmod(x, y)}
    binary |= {"maximumf": np.maximum(x, y), "minnumf": np.fmin(x, y)}
    unary = {"absf": abs(x), "roundeven": np.rint(x), "rsqrt": x**-0.5, "atan": np.arctan(x)}
    unary |= {op: getattr(np, op)(x) for op in ("exp", "exp2", "log", "sin", "tanh", "floor")}
    tests = {"oeq": x == y, "ogt": x > y, "one": (x < y) | (x > y), "une": x != y}
    tests |= {"ule": ~(x > y), "uno": np.isnan(x) | np.isnan(y)}
    as_float = "%r = arith.uitofp %rc : i1 to $"
    expected = {
        **{f"%r = arith.{op} %a, %b : $": value for op, value in binary.items()},
        **{f"%r = math.{op} %a : $": value for op, value in unary.items()},
        **{f"%rc = arith.cmpf {p}, %a, %b : $ {as_float}": value for p, value in tests.items()},
        f"%rc = math.isinf %a : $ {as_float}": np.isinf(x),
        f"%rc = ascend_dpx.isnan %a : ($) -> i1 {as_float}": np.isnan(x),
        "%rk = arith.constant -1.5 : $ %r = math.copysign %a, %rk : $": -abs(x),
        "%r = arith.negf %a : $": -x,
        "%rk = arith.constant 500.0 : $ %r = ascend_dpx.fma %a, %b, %rk : ($, $, $) -> $": x * y
        + 500,
    }
    for line, got in evaluate(list(expected), a, b, dtype).items():
        wanted = expected[line].astype(dtype).astype(np.float64)
        tolerance = 0 if line.startswith("%r = arith") else 2 * float(ml_dtypes.finfo(dtype).eps)
        np.testing.assert_allclose(got.astype(np.float64), wanted, tolerance, err_msg=line)


def test_conversions(evaluate, random):
    a = (random(THREADS, np.float32) * 30).astype(np.float64)

    def via(type, narrow="truncf", widen="extf", mode=""):
        return (
            f"%rn = arith.{narrow} %a {mode} : f64 to {type} %r = arith.{widen} %rn : {type} to f64"
        )

    nearest = a.astype(np.float16)
    toward_zero = np.where(abs(nearest) > abs(a), np.nextafter(nearest, np.float16(0)), nearest)
    expected = {
        via("f16"): nearest,
        via("f16", mode="toward_zero"): toward_zero,
        via("bf16"): a.astype(ml_dtypes.bfloat16),
        via("f8E4M3FN"): a.astype(ml_dtypes.float8_e4m3fn),
        via("f8E5M2"): a.astype(ml_dtypes.float8_e5m2),
        via("i16", "fptosi", "sitofp"): np.trunc(a),
        via("i32", "fptosi", "uitofp"): a.astype(np.int32).view(np.uint32),
        via("i64", "fptosi", "uitofp"): a.astype(np.int64).view(np.uint64),
        via("i64", "fptoui", "sitofp"): np.trunc(a.clip(0)),
    }
    for line, got in evaluate(list(expected), a, a, np.float64).items():
        np.testing.assert_array_equal(got, expected[line].astype(np.float64), line)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@np.errstate(all="ignore")
def test_arithmetic_on_the_thread_id_is_exact_where_it_overflows_too(evaluate, dtype):
    """The simulator keeps these values as formulas for as long as it can."""
    choose, limits, unsigned = Random(0).choice, np.iinfo(dtype), f"u{np.dtype(dtype).itemsize}"
    numbers = [0, 1, 2, 3, 5, 31, 32, 64, 96, 100, -1, -7, 2**24, limits.max - 40, limits.min + 40]
    ops = {
        "addi": np.add,
        "subi": np.subtract,
        "muli": np.multiply,
        "andi": np.bitwise_and,
        "divui": lambda x, y: x.view(unsigned) // np.maximum(y.view(unsigned), 1),
        "remsi": np.fmod,
        "cmpi slt,": np.less,
        "cmpi sge,": np.greater_equal,
        "cmpi eq,": np.equal,
        "cmpi ule,": lambda x, y: x.view(unsigned) <= y.view(unsigned),
    }
    expected = {}
    for _ in range(60):
        line, values = "%r0 = arith.index_cast %ti : index to $", [np.arange(THREADS, dtype=dtype)]
        for number in (choose(numbers), choose(numbers), choose(numbers)):
            line += f" %r{len(values)} = arith.constant {number} : $"
            values.append(np.full(THREADS, number, dtype))
        left = 0
        for op in (choose(list(ops)[:3]), choose(list(ops)), choose(list(ops))):
            right, result = choose(range(len(values))), f"%r{len(values)}"
            if op.startswith("cmpi"):
                line += f" {result}c = arith.{op} %r{left}, %r{right} : $"
                line += f" {result} = arith.extui {result}c : i1 to $"
            else:
                line += f" {result} = arith.{op} %r{left}, %r{right} : $"
            values.append(ops[op](values[left], values[right]).astype(dtype))
            left = len(values) - 1
        expected[f"{line} %r = arith.ori %r{left}, %r{left} : $"] = values[-1]
    unused = np.zeros(THREADS, dtype)
    for line, got in evaluate(list(expected), unused, unused, dtype).items():
        np.testing.assert_array_equal(got, expected[line], line)
