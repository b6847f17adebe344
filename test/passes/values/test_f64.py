"""f64 in integer arithmetic, bit for bit against the host's."""

import numpy as np
import pytest

_EDGES = [0, 5e-324, 1e-310, 2.0**-1022, 1e-40, 0.5 - 2**-54, 0.5, 1, 1 + 2**-52, 1.5, 2.5, 3]
_EDGES += [65520, 2.0**52 - 0.5, 2.0**53, 1e39, np.finfo(float).max, np.inf, np.nan]


def operands():
    random, edges = np.random.default_rng(0), np.array([*_EDGES, *np.negative(_EDGES)])
    wild = random.integers(-(2**63), 2**63, (2, 1024)).view(float)
    near = random.standard_normal((2, 1024)) * 2.0 ** random.integers(-30, 30, (2, 1024))
    tiny = random.standard_normal((2, 604)) * [[1e-308], [1]]
    return np.hstack([np.reshape(np.meshgrid(edges, edges), (2, -1)), wild, near, tiny])


def assert_same_bits(found, expected):
    np.testing.assert_array_equal(found, expected)
    if expected.dtype.kind == "f":
        assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


_OPS = {
    "arith.addf %x0, %x1": np.add,
    "arith.subf %x0, %x1": np.subtract,
    "arith.mulf %x0, %x1": np.multiply,
    "arith.divf %x0, %x1": np.divide,
    "arith.cmpf olt, %x0, %x1": np.less,
    "arith.cmpf une, %x0, %x1": np.not_equal,
    "math.sqrt %x0": lambda x, _: np.sqrt(x),
    "math.floor %x0": lambda x, _: np.floor(x),
    "math.ceil %x0": lambda x, _: np.ceil(x),
    "math.trunc %x0": lambda x, _: np.trunc(x),
    "math.roundeven %x0": lambda x, _: np.rint(x),
    "math.round %x0": lambda x, _: np.where(abs(x) % 1 == 0.5, x + np.sign(x) / 2, np.rint(x)),
}


@pytest.fixture
def chip():
    return "Ascend910B"


@pytest.mark.parametrize("op", _OPS)
@np.errstate(all="ignore")
def test_arithmetic(evaluate, op):
    expected = _OPS[op](*operands())
    assert_same_bits(*evaluate(f"%y0 = {op} : !x0", operands(), [expected]), expected)


@pytest.mark.parametrize(("op", "reference"), [("maximumf", np.maximum), ("minnumf", np.fmin)])
def test_extremes(evaluate, op, reference):
    expected = reference(*operands())
    [found] = evaluate(f"%y0 = arith.{op} %x0, %x1 : !x0", operands(), [expected])
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("op", "source", "target"),
    [
        *(("truncf", "float64", narrow) for narrow in ("float32", "float16")),
        *(("extf", narrow, "float64") for narrow in ("float32", "float16")),
        *(("sitofp", integer, "float64") for integer in ("int64", "int8")),
        ("uitofp", "uint64", "float64"),
        ("fptosi", "float64", "int64"),
    ],
)
@np.errstate(all="ignore")
def test_conversions(evaluate, op, source, target):
    x = operands()[0]
    if op == "fptosi":
        x = np.where(abs(x) < 2.0**63, x, 0)
    x = (x.view(np.int64) if "int" in source else x).astype(source)
    expected = x.astype(target)
    assert_same_bits(*evaluate(f"%y0 = arith.{op} %x0 : !x0 to !y0", [x], [expected]), expected)
