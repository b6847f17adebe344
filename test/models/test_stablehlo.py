"""StableHLO and TOSA. examples/frameworks compares with JAX and TensorFlow themselves."""

import subprocess

import numpy as np
import pytest
from torch_mlir._mlir_libs import _stablehlo

import tilenpu
from tilenpu import CompileError

X = np.random.default_rng(0).standard_normal((4, 6), np.float32)
W = np.random.default_rng(1).standard_normal((6, 50), np.float32)
DENSE = f"""func.func @main(%x: tensor<4x6xf32>) -> tensor<4x50xf32> {{
  %w = stablehlo.constant dense<"0x{W.tobytes().hex()}"> : tensor<6x50xf32>
  %p = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
       : (tensor<4x6xf32>, tensor<6x50xf32>) -> tensor<4x50xf32>
  %y = stablehlo.tanh %p : tensor<4x50xf32>
  return %y : tensor<4x50xf32>
}}"""


def run(text, *inputs):
    with tilenpu.device(check=True):
        return tilenpu.compile(text)(*inputs)


def portable(text):
    return _stablehlo.serialize_portable_artifact_str(text, "1.9.0")


@pytest.mark.parametrize("form", [str, portable])
def test_text_and_portable_bytecode(form):
    np.testing.assert_allclose(run(form(DENSE), X), np.tanh(X @ W), atol=1e-5)


def test_the_command_saves_the_weights(tmp_path):
    (tmp_path / "dense.mlirbc").write_bytes(portable(DENSE))
    subprocess.run(["tilenpu-compile", "dense.mlirbc"], cwd=tmp_path, check=True)
    np.testing.assert_allclose(tilenpu.load(tmp_path / "dense.tnpu")(X), np.tanh(X @ W), atol=1e-5)


def test_tosa():
    text = """func.func @main(%x: tensor<4x6xf32>) -> tensor<4x1xf32> {
      %one = "tosa.const"() {values = dense<1.0> : tensor<1x1xf32>} : () -> tensor<1x1xf32>
      %a = tosa.add %x, %one : (tensor<4x6xf32>, tensor<1x1xf32>) -> tensor<4x6xf32>
      %b = tosa.sigmoid %a : (tensor<4x6xf32>) -> tensor<4x6xf32>
      %y = "tosa.reduce_sum"(%b) {axis = 1 : i32} : (tensor<4x6xf32>) -> tensor<4x1xf32>
      return %y : tensor<4x1xf32>
    }"""
    np.testing.assert_allclose(run(text, X)[:, 0], (1 / (1 + np.exp(-X - 1))).sum(1), rtol=1e-5)


def test_unsigned_integers():
    text = """func.func @main(%x: tensor<1x2xui8>, %f: tensor<4xf32>)
        -> (tensor<1x1xi32>, tensor<4xui8>) {
      %p = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1]
           : (tensor<1x2xui8>, tensor<1x2xui8>) -> tensor<1x1xi32>
      %u = stablehlo.convert %f : (tensor<4xf32>) -> tensor<4xui8>
      return %p, %u : tensor<1x1xi32>, tensor<4xui8>
    }"""
    product, bytes = run(text, np.uint8([[200, 3]]), np.float32([-5, 200.7, 300, np.nan]))
    assert product.item() == 40009
    np.testing.assert_array_equal(bytes, np.uint8([0, 200, 255, 0]), strict=True)


def test_loops_and_branches():
    text = """func.func @main(%x: tensor<ui32>, %k: tensor<i32>) -> tensor<ui32> {
      %end = stablehlo.constant dense<100> : tensor<ui32>
      %n = stablehlo.while(%v = %x) : tensor<ui32> cond {
        %goes = stablehlo.compare LT, %v, %end : (tensor<ui32>, tensor<ui32>) -> tensor<i1>
        stablehlo.return %goes : tensor<i1>
      } do {
        %twice = stablehlo.add %v, %v : tensor<ui32>
        stablehlo.return %twice : tensor<ui32>
      }
      %y = "stablehlo.case"(%k) ({ stablehlo.return %end : tensor<ui32> },
        { stablehlo.return %n : tensor<ui32> }) : (tensor<i32>) -> tensor<ui32>
      return %y : tensor<ui32>
    }"""
    assert [run(text, 3, k).item() for k in (0, 1, -1)] == [100, 192, 192]


def test_top_k_is_in_total_order():
    text = """func.func @main(%x: tensor<1x5xf32>) -> (tensor<1x4xf32>, tensor<1x4xi32>) {
      %v, %i = chlo.top_k(%x, k = 4) : tensor<1x5xf32> -> (tensor<1x4xf32>, tensor<1x4xi32>)
      return %v, %i : tensor<1x4xf32>, tensor<1x4xi32>
    }"""
    x = np.float32([[-0.0, -3, 0, np.nan, 2]])
    values, places = run(text, x)
    assert places.tolist() == [[3, 4, 2, 0]]
    assert values.tobytes() == x[0, places].tobytes()


def test_a_scatter_drops_rows_that_are_out_of_range():
    text = """func.func @main(%x: tensor<4x6xf32>, %at: tensor<4x1xi32>) -> tensor<4x6xf32> {
      %y = "stablehlo.scatter"(%x, %at, %x) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %sum = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %sum : tensor<f32>
      }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
          inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
        : (tensor<4x6xf32>, tensor<4x1xi32>, tensor<4x6xf32>) -> tensor<4x6xf32>
      return %y : tensor<4x6xf32>
    }"""
    expected = X.copy()
    expected[2] += X[0] + X[3]
    np.testing.assert_allclose(run(text, X, np.int32([[2], [-1], [4], [2]])), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:200], r"dense\.mlirbc is .*damaged"),
        (
            lambda data: data.replace(b"v1.9.0", b"v9.9.0"),
            r"is StableHLO 9\.9\.0, and tilenpu reads",
        ),
    ],
)
def test_bad_bytecode(tmp_path, damage, message):
    (path := tmp_path / "dense.mlirbc").write_bytes(damage(portable(DENSE)))
    with pytest.raises(CompileError, match=message):
        tilenpu.compile(path)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("stablehlo.oops %p :", r"dense\.mlir:5:\d+: error: .*stablehlo\.oops"),
        (
            "stablehlo.custom_call @mine(%p) : (tensor<4x50xf32>) ->",
            r"dense\.mlir:5:8: error: 'stablehlo.custom_call @mine' of .* cannot be compiled",
        ),
    ],
)
def test_an_unknown_op_is_named_at_its_line(tmp_path, op, message):
    (path := tmp_path / "dense.mlir").write_text(DENSE.replace("stablehlo.tanh %p :", op))
    with pytest.raises(CompileError, match=message):
        tilenpu.compile(path)
