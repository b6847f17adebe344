"""Scalar maths in plain arithmetic, against the host's in more digits."""

import math
import re

import numpy as np
import pytest

import tilenpu

_EDGES = [0, 5e-324, 1e-310, 1e-45, 1e-40, 1e-20, 0.25, 0.5, 1 - 2**-24, 1 - 2**-53, 1, 1 + 2**-52]
_EDGES += [1.5, math.pi / 2, 2, 2.5, 3, math.pi, 8, 10, 27, 88.7, 103, 709.7, 744, 1000, 2.0**23]
# The f32 and the f64 that are nearest to a multiple of pi / 2.
_EDGES += [16367173 * 2.0**72, 6381956970095103 * 2.0**797, 3e38, 1.7e308, np.inf, np.nan]
_COUNT = 2000

_EXACT = {
    "math.floor": np.floor,
    "math.ceil": np.ceil,
    "math.trunc": np.trunc,
    "math.roundeven": np.rint,
    "math.round": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "math.copysign": np.copysign,
    "arith.remf": np.fmod,
}
_NAMED_ALIKE = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan sinh cosh tanh"
_ROUNDED = {
    **{f"math.{name}": getattr(np, name) for name in _NAMED_ALIKE.split()},
    **{
        f"math.a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    "math.erf": np.vectorize(math.erf),
    "math.erfc": np.vectorize(math.erfc),
    "math.powf": np.power,
}
# The host's own erf is rounded to f64.
_LOOSER_IN_F64 = {"math.erf": 2, "math.erfc": 100, "math.powf": 8}


@np.errstate(all="ignore")
def operands(dtype, count):
    random, edges = np.random.default_rng(0), np.array([*_EDGES, *np.negative(_EDGES)])
    shape = (count, _COUNT)
    wild = random.integers(0, 256, (count, _COUNT * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    near = random.standard_normal(shape) * 2.0 ** random.integers(-3, 7, shape)
    pairs = np.reshape(np.meshgrid(*[edges] * count), (count, -1))
    return list(np.hstack([pairs, wild, near]).astype(dtype))


def evaluate(op, *inputs):
    """Applies the op to each element as a scalar, with the checker on."""
    names = [f"{array.dtype.kind}{8 * array.itemsize}" for array in inputs]
    size, count = len(inputs[0]), len(inputs)
    arrays = [f"memref<{size}x{name}, #hivm.address_space<gm>>" for name in [*names, names[0]]]
    loads = [f"%x{k} = memref.load %a{k}[%i] : {arrays[k]}" for k in range(count)]
    parameters = ", ".join(f"%a{k}: {type}" for k, type in enumerate(arrays))
    source = f"""module attributes {{tilenpu.level = "unfinished-hivm"}} {{
    func.func @kernel({parameters}) attributes {{hacc.entry}} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %size = arith.constant {size} : index
      scf.for %i = %c0 to %size step %c1 {{
        {" ".join(loads)}
        %y = {op} {", ".join(f"%x{k}" for k in range(count))} : {", ".join(dict.fromkeys(names))}
        memref.store %y, %a{count}[%i] : {arrays[count]}
      }}
      return
    }} }}"""
    program = tilenpu.compile(source, "Ascend910B1", cache=False)
    left = set(re.findall(r"math\.\w+|arith\.remf", program.ir("hivm")))
    assert left <= {"math.absf", "math.absi", "math.sqrt", "math.ctlz"}
    result = np.zeros_like(inputs[0])
    with tilenpu.device(check=True):
        program.launch(1, *inputs, result)
    return result


@np.errstate(all="ignore")
def units_off(found, exact):
    """The largest error in units of the last place. Special values must be the same."""
    expected = exact.astype(found.dtype)
    is_special = ~np.isfinite(expected) | (exact == 0)
    np.testing.assert_array_equal(found[is_special], expected[is_special])
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()
    return (abs(found - exact) / np.spacing(abs(expected)))[~is_special].max()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", _ROUNDED)
@np.errstate(all="ignore")
def test_functions(op, dtype):
    reference = _ROUNDED[op]
    inputs = operands(dtype, getattr(reference, "nin", 1))
    exact = reference(*(x.astype(np.longdouble) for x in inputs))
    allowed = _LOOSER_IN_F64.get(op, 1) if dtype == "float64" else 1
    assert units_off(evaluate(op, *inputs), exact) < allowed


@pytest.mark.parametrize(
    ("op", "dtype"),
    [*((op, "float32") for op in _EXACT), ("arith.remf", "float64"), ("arith.remf", "float16")],
)
@np.errstate(all="ignore")
def test_exact_functions(op, dtype):
    inputs = operands(dtype, getattr(_EXACT[op], "nin", 1))
    assert units_off(evaluate(op, *inputs), _EXACT[op](*(x.astype(float) for x in inputs))) == 0


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fma_keeps_what_the_product_rounds_away(dtype):
    step = np.finfo(dtype).eps
    cases = [
        (1 + step, 1 - step, -1, -(step**2)),
        (np.finfo(dtype).max, 2, -np.inf, -np.inf),
        (3, -5, 15, 0),
        (-0.0, 5, -0.0, -0.0),
        (np.inf, 0, 1, np.nan),
        (1.5, 2.5, 0.25, 4),
    ]
    *inputs, expected = np.array(cases, dtype).T.copy()
    assert units_off(evaluate("math.fma", *inputs), expected) == 0


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_powers_are_exact(dtype):
    bases, powers = (each.ravel() for each in np.meshgrid(np.arange(-10, 11), np.arange(8)))
    for op, exponents in (("math.powf", powers.astype(dtype)), ("math.fpowi", powers)):
        np.testing.assert_array_equal(evaluate(op, bases.astype(dtype), exponents), bases**powers)


def test_integer_powers():
    bases, powers = np.array([[3, -2, 0, 7, 1, -1, -1, 2], [21, 5, 0, 1, -4, -3, -2, -1]], np.int32)
    expected = [3**21 - 2**33, -32, 1, 7, 1, -1, 1, 0]
    np.testing.assert_array_equal(evaluate("math.ipowi", bases, powers), expected)
