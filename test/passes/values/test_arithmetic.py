"""Each decomposition of tile-legalize, run on edge values and compared with NumPy."""

import math
import operator

import ml_dtypes
import numpy as np
import pytest

bf16 = ml_dtypes.bfloat16
INTEGERS = [np.int8, np.int16, np.int32, np.int64]
FLOATS = [np.float16, bf16, np.float32, np.float64]
RELATIONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def pairs(values, dtype):
    return [each.ravel() for each in np.meshgrid(*[np.array(values, dtype)] * 2)]


def edge_integers(dtype):
    limits = np.iinfo(dtype)
    return [limits.min, limits.min + 1, -77, -8, -1, 0, 1, 5, 8, 100, limits.max]


def unsigned(x):
    return x.view(f"u{x.itemsize}")


def check(evaluate, inputs, cases, prelude="", **tolerance):
    """`cases` maps an op, written with RESULT for its result's type, to its values."""
    lines = [f"%y{k} = {op.replace('RESULT', f'!y{k}')}" for k, op in enumerate(cases)]
    results = evaluate("\n".join([prelude, *lines]), inputs, list(cases.values()))
    for (op, want), got in zip(cases.items(), results, strict=True):
        if tolerance:
            np.testing.assert_allclose(got, want, err_msg=op, **tolerance)
        else:
            exact = np.float64 if want.dtype == bf16 else want.dtype
            np.testing.assert_array_equal(got.astype(exact), want.astype(exact), err_msg=op)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic(evaluate, dtype):
    a, b = pairs(edge_integers(dtype), dtype)
    ua, ub, remainder = unsigned(a), unsigned(b), np.fmod(a, 8)
    binary = {
        "addi": a + b,
        "subi": a - b,
        "muli": a * b,
        "andi": a & b,
        "ori": a | b,
        "xori": a ^ b,
        "maxsi": np.maximum(a, b),
        "minsi": np.minimum(a, b),
        "maxui": np.maximum(ua, ub),
        "minui": np.minimum(ua, ub),
    }
    by_eight = {
        "divsi": (a - remainder) // 8,
        "remsi": remainder,
        "divui": ua // 8,
        "remui": ua % 8,
    }
    by_three = {"shli": a << 3, "shrsi": a >> 3, "shrui": ua >> 3}
    cases = {f"arith.{name} %x0, %x1 : !x0": want for name, want in binary.items()}
    cases |= {f"arith.{name} %x0, %eight : !x0": want for name, want in by_eight.items()}
    cases |= {f"arith.{name} %x0, %three : !x0": want for name, want in by_three.items()}
    cases |= {"math.absi %x0 : !x0": abs(a), "arith.subi %three, %x0 : !x0": 3 - a}
    for name, relation in RELATIONS.items():
        signs = {"": (a, b)} if name in ("eq", "ne") else {"s": (a, b), "u": (ua, ub)}
        cases |= {f"arith.cmpi {s}{name}, %x0, %x1 : !x0": relation(*xs) for s, xs in signs.items()}
    cases["arith.select %x2, %x0, %x1 : !x2, !x0"] = np.where(a % 3 == 0, a, b)
    prelude = "%eight = arith.constant dense<8> : !x0\n%three = arith.constant dense<3> : !x0"
    check(evaluate, [a, b, a % 3 == 0], cases, prelude)


def test_mask_arithmetic(evaluate):
    a, b = pairs([False, True], bool)
    cases = {
        "arith.xori %x0, %x1 : !x0": a ^ b,
        "arith.addi %x0, %x1 : !x0": a ^ b,
        "arith.cmpi eq, %x0, %x1 : !x0": a == b,
        "arith.cmpi ult, %x0, %x1 : !x0": a < b,
        "arith.cmpi slt, %x0, %x1 : !x0": a > b,
        "arith.select %x0, %x1, %true : !x0, !x0": ~a | b,
        "arith.extsi %x0 : !x0 to RESULT": -a.astype(np.int64),
        "arith.uitofp %x0 : !x0 to RESULT": a.astype(bf16),
        "arith.uitofp %x1 : !x0 to RESULT": b.astype(np.float64),
    }
    check(evaluate, [a, b], cases, "%true = arith.constant dense<true> : !x0")


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_arithmetic(evaluate, dtype):
    a, b = pairs([-np.inf, -7.5, -0.3, 0, 0.5, 1.5, 3, 1000, np.inf, np.nan], dtype)
    binary = {
        "addf": a + b,
        "subf": a - b,
        "mulf": a * b,
        "divf": a / b,
        "remf": np.fmod(a, b),
        "maximumf": np.maximum(a, b),
        "minimumf": np.minimum(a, b),
        "maxnumf": np.fmax(a, b),
        "minnumf": np.fmin(a, b),
    }
    unary = {"absf": abs(a), "floor": np.floor(a), "ceil": np.ceil(a), "roundeven": np.rint(a)}
    cases = {f"arith.{name} %x0, %x1 : !x0": want for name, want in binary.items()}
    cases |= {f"math.{name} %x0 : !x0": want for name, want in unary.items()}
    unordered = np.isnan(a) | np.isnan(b)
    for name, relation in RELATIONS.items():
        cases[f"arith.cmpf o{name}, %x0, %x1 : !x0"] = relation(a, b) & ~unordered
        cases[f"arith.cmpf u{name}, %x0, %x1 : !x0"] = relation(a, b) | unordered
    cases |= {"arith.negf %x0 : !x0": -a, "arith.cmpf uno, %x0, %x1 : !x0": unordered}
    cases["arith.select %x2, %x0, %x1 : !x2, !x0"] = np.where(a > 0, a, b)
    check(evaluate, [a, b, a > 0], cases)


@pytest.mark.parametrize("source", INTEGERS)
def test_casts_of_integers(evaluate, source):
    x = np.array(edge_integers(source), source)
    cases = {}
    for k, to in enumerate(INTEGERS + FLOATS):
        signed, plain = x.astype(to), unsigned(x).astype(to)
        if to in FLOATS:
            casts = {"sitofp": signed, "uitofp": plain}
        elif signed.itemsize > x.itemsize:
            casts = {"extsi": signed, "extui": plain}
        else:
            casts = {"trunci": signed} if to is not source else {}
        cases |= {f"arith.{op} %x0 : !x0 to RESULT // {k}": want for op, want in casts.items()}
    check(evaluate, [x], cases)


@pytest.mark.parametrize("source", FLOATS)
def test_casts_of_floats_to_integers(evaluate, source):
    signed = np.array([-127.5, -1.75, -0.5, 0, 0.9, 2.5, 126], source)
    large = np.array([0, 0.9, 1.5, 127, 128, 200, 255], source)
    cases = {}
    for k, to in enumerate(INTEGERS):
        cases[f"arith.fptosi %x0 : !x0 to RESULT // {k}"] = signed.astype(float).astype(to)
        cases[f"arith.fptoui %x1 : !x1 to RESULT // {k}"] = large.astype(int).astype(to)
    check(evaluate, [signed, large], cases)


def test_functions_are_accurate(evaluate):
    sizes = np.concatenate([np.geomspace(1e-20, 80, 400), np.linspace(0, 5, 400), [np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    exact = x.astype(np.float64)
    functions = {
        "erf": np.vectorize(math.erf)(exact),
        **{name: getattr(np, name)(exact) for name in ("tanh", "exp2", "log2", "sin")},
        "rsqrt": 1 / np.sqrt(exact),
    }
    cases = {f"math.{name} %x0 : !x0": want.astype(np.float32) for name, want in functions.items()}
    check(evaluate, [x], cases, rtol=1e-6)


@pytest.mark.parametrize("outlier", [49_999, 1e7, -3e38, np.inf])
def test_sines_and_cosines(evaluate, outlier):
    angles = np.random.default_rng(0).uniform(-1, 1, 1000) * np.geomspace(1e-6, 5e4, 1000)
    x = np.float32([0, outlier, *angles, *np.arange(1, 31_000, 50) * np.pi / 2])
    exact = {"sin": np.sin(x.astype(float)), "cos": np.cos(x.astype(float))}
    cases = {f"math.{name} %x0 : !x0": np.float32(want) for name, want in exact.items()}
    check(evaluate, [x], cases, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("outlier", [(-6, 3), (1e9, 0.7), (2, np.inf), (1, 0), (3.4e38, 3e35)])
def test_float_remainders_are_exact(evaluate, outlier):
    random = np.random.default_rng(0)
    b = np.float32(random.standard_normal(2000))
    a = b * np.float32([*random.uniform(-4000, 4000, 1000), *random.integers(-4000, 4000, 1000)])
    a[0], b[0] = outlier
    check(evaluate, [a, b], {"arith.remf %x0, %x1 : !x0": np.fmod(a, b)})


def test_integer_powers_in_one_kernel_after_another(evaluate):
    x, exponents = np.float32([2, -3]), np.int32([3, 2])
    for _ in range(2):
        check(evaluate, [x, exponents], {"math.fpowi %x0, %x1 : !x0, !x1": np.float32([8, 9])})


def test_powers_of_two_are_exact(evaluate):
    exponents = np.arange(-126, 128, dtype=np.float32)
    powers = np.ldexp(np.float32(1), exponents.astype(int))
    cases = {"math.exp2 %x0 : !x0": powers, "math.log2 %x1 : !x1": exponents}
    check(evaluate, [exponents, powers], cases)


@pytest.mark.parametrize("name", ["E4M3FN", "E5M2", "E4M3FNUZ", "E5M2FNUZ"])
def test_fp8_conversions(evaluate, name):
    dtype = getattr(ml_dtypes, f"float8_{name.lower()}")
    bits = np.arange(256).astype(np.int8)
    numbers = bits.view(dtype).astype(np.float32)
    finite = np.sort(numbers[np.isfinite(numbers)])
    between = np.resize(np.concatenate([(finite[1:] + finite[:-1]) / 2, finite * 0.9]), 512)
    prelude = f"""
        %given = arith.bitcast %x0 : !x0 to tensor<256xf8{name}>
        %rounded = arith.truncf %x1 : !x1 to tensor<512xf8{name}>"""
    cases = {
        f"arith.extf %given : tensor<256xf8{name}> to RESULT": numbers,
        f"arith.bitcast %rounded : tensor<512xf8{name}> to RESULT": between.astype(dtype).view(
            "i1"
        ),
    }
    check(evaluate, [bits, between], cases, prelude)


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_division_by_a_tile_is_exact(evaluate, dtype):
    """Floats find the quotient, so the hard cases are large numbers next to a multiple."""
    rng, (least, most) = np.random.default_rng(0), (np.iinfo(dtype).min, np.iinfo(dtype).max)
    a, b = rng.integers(least, most + 1, (2, 2048)) >> rng.integers(
        0, np.iinfo(dtype).bits, (2, 2048)
    )
    b[b == 0] = 1
    a[::2] = np.clip(a // b * b + rng.integers(-1, 2, 2048), least, most)[::2]
    a[:6], b[:6] = [most, least, least, most, most, 0], [1, 1, least, least, most - 1, -1]
    a[(a == least) & (b == -1)] = 0
    code = "%y0 = arith.divsi %x0, %x1 : !x0\n%y1 = arith.remsi %x0, %x1 : !x0"
    inputs = [a.astype(dtype), b.astype(dtype)]
    quotient, remainder = evaluate(code, inputs, inputs)
    np.testing.assert_array_equal(remainder, np.fmod(a, b))
    np.testing.assert_array_equal(quotient, (a - np.fmod(a, b)) // b)


@pytest.mark.parametrize("source", [np.float16, bf16, np.float32])
def test_clamped_floats_as_unsigned_bytes(evaluate, source):
    x = np.linspace(-40, 300, 1024).astype(source)
    prelude = """
        %low = arith.constant dense<0.0> : !x0
        %high = arith.constant dense<255.0> : !x0
        %above = arith.maximumf %x0, %low : !x0
        %between = arith.minimumf %above, %high : !x0
    """
    expected = x.astype(float).clip(0, 255).astype(np.uint8).view(np.int8)
    check(evaluate, [x], {"arith.fptoui %between : !x0 to RESULT": expected}, prelude)
