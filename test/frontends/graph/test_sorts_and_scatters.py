"""The ops of the `graph` dialect."""

import numpy as np
import pytest

import tilenpu

TYPES = {"f16": np.float16, "f32": np.float32, "i8": np.int8, "i64": np.int64}


def run(text, target, *inputs):
    with tilenpu.device(target, check=True) as device:
        return tilenpu.compile(text, target)(*inputs), len(device.launches)


@pytest.mark.parametrize(
    ("element", "length", "count", "target", "launches"),
    [
        ("f32", 100, 100, "Ascend910B1", 1),
        ("f16", 4100, 7, "Ascend910B1", 2),
        ("i8", 3, 2, "Ascend950", 1),
        ("i64", 40, 40, "Ascend950", 1),
    ],
)
def test_sorts_are_stable(element, length, count, target, launches):
    x = np.random.default_rng(0).integers(-20, 20, (9, length)).astype(TYPES[element])
    x[0, 1] = np.nan if element[0] == "f" else 127
    source, results = (
        f"tensor<?x{length}x{element}>",
        f"tensor<?x{count}x{element}>, tensor<?x{count}xi32>",
    )
    text = f"""func.func @f(%x: {source}) -> ({results}) {{
      %values, %places = graph.sort %x {{descending}} : {source} -> {results}
      return %values, %places : {results}
    }}"""
    (values, places), launched = run(text, target, x)
    expected = np.argsort(-np.nan_to_num(x, nan=99), stable=True)[:, :count]
    np.testing.assert_array_equal(places, expected)
    np.testing.assert_array_equal(values, np.take_along_axis(x, expected, 1))
    assert launched == launches


@pytest.mark.parametrize("target", ["Ascend910B1", "Ascend950"])
@pytest.mark.parametrize(
    ("combiner", "combine"), [("addf", np.add), ("mulf", np.multiply), ("maximumf", np.maximum)]
)
def test_rows_are_combined(combiner, combine, target):
    random = np.random.default_rng(0)
    x, rows = (random.uniform(0.5, 1.5, (n, 70)).astype(np.float32) for n in (5, 40))
    at = random.integers(-1, 5, 40, np.int32)
    x[0, 0] = rows[at == 1, 1] = np.nan
    text = f"""func.func @f(%x: tensor<5x70xf32>, %rows: tensor<40x70xf32>, %at: tensor<40x1xi32>)
        -> tensor<5x70xf32> {{
      %y = graph.scatter %rows into %x[%at] {{axes = array<i64: -1, 1>, combiner = "{combiner}"}}
           : tensor<40x70xf32>, tensor<5x70xf32>, tensor<40x1xi32>
      return %y : tensor<5x70xf32>
    }}"""
    y, launched = run(text, target, x, rows, 70 * at[:, None])
    with np.errstate(invalid="ignore"):
        combine.at(x, at[at >= 0], rows[at >= 0])
    np.testing.assert_allclose(y, x, rtol=1e-5)
    assert launched == 2
