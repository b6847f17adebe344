"""Ops that depend on a tile's shape, on shapes that take the instruction and that take the loop."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import tilenpu

TYPES = {"i8": np.int8, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
SHAPES = [(2, 32, 32), (3, 5, 7)]


def sample(shape, dtype):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


def check(evaluate, inputs, cases):
    code = "\n".join(f"%y{k} = {op.replace('RESULT', f'!y{k}')}" for k, op in enumerate(cases))
    results = evaluate(code, inputs, list(cases.values()))
    for (op, want), got in zip(cases.items(), results, strict=True):
        np.testing.assert_array_equal(got.astype(float), want.astype(float), err_msg=op)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [bool, *TYPES.values()])
def test_movement(evaluate, shape, dtype):
    x = sample(shape, dtype)
    narrow = [x[:1], x[:, :1], x[:, :, :1], x[:1, :, :1], x[:1, :1, :1]]
    picks = np.random.default_rng(1).integers(0, shape[2], shape).astype(np.int32)
    cases = {"tile.join %x0, %x0 : !x0": np.stack([x, x], -1)}
    cases["tile.gather %x0[%x1] axis = 2 : !x0, !x1 -> RESULT"] = np.take_along_axis(x, picks, 2)
    for order in map(list, itertools.permutations(range(3))):
        cases[f"tile.transpose %x0 {order} : !x0 -> RESULT"] = x.transpose(order)
    cases |= {f"tile.flip %x0 axis = {axis} : !x0": np.flip(x, axis) for axis in range(3)}
    for k, each in enumerate(narrow, 2):
        cases[f"tile.broadcast %x{k} : !x{k} -> RESULT"] = np.broadcast_to(each, shape)
    for some in (dict(list(cases.items())[:7]), dict(list(cases.items())[7:])):
        check(evaluate, [x, picks, *narrow], some)


def combiner(op, element):
    return f"""{{ ^bb0(%a: {element}, %b: {element}):
        %c = arith.{op} %a, %b : {element}
        tile.yield %c : {element} }}"""


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("element", ["i8", "i32", "bf16", "f32"])
def test_reductions_scans_and_sorts(evaluate, shape, element):
    x = sample(shape, TYPES.get(element, np.int32))
    add, largest = ("addi", "maxsi") if element[0] == "i" else ("addf", "maxnumf")
    for axis in range(3):
        head, exact = f"%x0 axis = {axis}", x.astype(float)
        types = ": !x0 -> RESULT"
        cases = {
            f"tile.reduce {head} {types} {combiner(add, element)}": exact.sum(axis, keepdims=True),
            f"tile.reduce {head} {types} {combiner(largest, element)}": x.max(axis, keepdims=True),
            f"tile.scan {head} {types} {combiner(add, element)}": exact.cumsum(axis),
            f"tile.scan {head} {{reverse}} {types} {combiner(add, element)}": np.flip(
                np.flip(exact, axis).cumsum(axis), axis
            ),
            f"tile.sort {head} {{descending}} : !x0": -np.sort(-exact, axis),
        }
        check(evaluate, [x], {op: want.astype(x.dtype) for op, want in cases.items()})


def test_maximum_is_nan_only_if_every_element_is(evaluate):
    x = np.full((3, 8), np.nan, np.float32)
    x[0, 3], x[1, 5] = -2, -np.inf
    op = f"tile.reduce %x0 axis = 1 : !x0 -> RESULT {combiner('maxnumf', 'f32')}"
    check(evaluate, [x], {op: np.array([[-2], [-np.inf], [np.nan]], np.float32)})


def test_nan_loses_an_argmax_unless_there_is_nothing_else(evaluate):
    x = np.full((2, 8), np.nan, np.float32)
    x[0, 2:6] = 6, 8, 8, -np.inf
    code = """
        %max, %y0 = tile.reduce %x0, %x1 axis = 1 : !x0, !x1 -> tensor<2x1xf32>, !y0 {
        ^bb0(%a: f32, %i: i32, %b: f32, %j: i32):
          %wins = arith.cmpf ogt, %a, %b : f32
          %value = arith.select %wins, %a, %b : f32
          %index = arith.select %wins, %i, %j : i32
          tile.yield %value, %index : f32, i32
        }"""
    positions = np.indices(x.shape, np.int32)[1]
    assert evaluate(code, [x, positions], [positions[:, :1]])[0].tolist() == [[3], [0]]


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize(
    ("factor", "product"),
    [("i1", "i4"), ("f2", "f2"), (ml_dtypes.bfloat16, "f4"), ("f4", "f4"), ("f8", "f8")],
)
def test_dots_of_odd_sizes(evaluate, batch, factor, product):
    a, b = sample((*batch, 18, 35), factor), sample((*batch, 35, 5), factor)
    c = sample((*batch, 18, 5), product)
    want = (a.astype(float) @ b.astype(float) + c).astype(product)
    check(evaluate, [a, b, c], {"tile.dot %x0, %x1, %x2 : !x0, !x1 -> RESULT": want})


@pytest.mark.parametrize("trips", [0, 2])
def test_accumulator_starts_from_a_bias_even_if_its_loop_never_runs(evaluate, trips):
    a, bias = sample((16, 16), np.float16), sample((1, 16), np.float32)
    code = f"""
        %start = tile.broadcast %x1 : !x1 -> !y0
        %zero = arith.constant dense<0.0> : !y0
        %step = arith.constant 1 : index
        %trips = arith.constant {trips} : index
        %sum = scf.for %i = %origin to %trips step %step iter_args(%acc = %start) -> !y0 {{
          %next = tile.dot %x0, %x0, %acc : !x0, !x0 -> !y0
          scf.yield %next : !y0
        }}
        %y0 = arith.maxnumf %sum, %zero : !y0"""
    want = np.maximum(trips * (a @ a) + bias, 0)
    np.testing.assert_array_equal(evaluate(code, [a, bias], [want])[0], want)


def test_a_gather_reaches_all_of_a_large_tile_of_bytes():
    """The 950 indexes bytes with 16 bits."""
    text = """func.func @take(%table: memref<?xi8>, %ids: memref<?xi32>, %out: memref<?xi8>)
        attributes {tile.kernel} {
      %zero = arith.constant 0 : index  %one = arith.constant 1 : index
      %t = tile.load %table[%zero] strides[%one] : memref<?xi8> -> tensor<140000xi8>
      %i = tile.load %ids[%zero] strides[%one] : memref<?xi32> -> tensor<100xi32>
      %picked = tile.gather %t[%i] axis = 0 : tensor<140000xi8>, tensor<100xi32> -> tensor<100xi8>
      tile.store %picked, %out[%zero] strides[%one] : tensor<100xi8>, memref<?xi8>
      return }"""
    program = tilenpu.compile(text, target="Ascend950", compile_mode="simd")
    assert program.ir("hivm").count("ave.hir.vgather") == 3
    table, ids = (np.arange(140000) % 251).astype(np.int8), np.arange(100, dtype=np.int32) * 1411
    out = np.zeros(100, np.int8)
    with tilenpu.device("Ascend950", check=True):
        program.launch(1, table, ids, out)
    np.testing.assert_array_equal(out, table[ids])
