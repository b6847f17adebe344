"""What the layers of a transformer in ONNX are fused into."""

import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest

import tilenpu
from tilenpu._runtime.host.values import as_tuple

FUZZ = runpy.run_path(str(Path(__file__).with_name("onnx_fuzz.py")))
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


class Model:
    def __init__(self, folder, graph, target="Ascend910B1", opset=17, **weights):
        self.model = onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["" : {opset}]> {graph}'
        )
        for name, array in weights.items():
            self.model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        onnx.save(self.model, folder / "model.onnx")
        self.program = tilenpu.compile(folder / "model.onnx", target)

    def kinds(self, atol=1e-4, **inputs):
        """Of the kernels that it launches. Its results must be those of onnxruntime."""
        with tilenpu.device(self.program.target, check=True) as device:
            outputs = as_tuple(self.program(**inputs))
        for ours, theirs in zip(outputs, FUZZ["expected"](self.model, inputs), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=atol, strict=True)
        return [launch.name.partition("_")[0] for launch in device.launches]


def attention(batch, keys, type="float", more=""):
    return f"""g ({type}[{batch}, 2, 20, 24] q, {type}[{batch}, 2, {keys}, 24] k,
                  {type}[{keys}] mask) => ({type}[{batch}, 2, 20, 24] y {more}) {{
        turned = Transpose <perm = [0, 1, 3, 2]> (k)
        products = MatMul(q, turned)
        scores = Add(products, mask)
        weights = Softmax <axis = 3> (scores)
        y = MatMul(weights, k)
    }}"""


def operands(keys, dtype=np.float32):
    mask = np.where(np.arange(keys) < 0.6 * keys - 1, -np.inf, 0)  # all of the first tile
    arrays = {"q": normal(3, 2, 20, 24), "k": normal(3, 2, keys, 24), "mask": mask}
    return {name: array.astype(dtype) for name, array in arrays.items()}


@pytest.mark.parametrize("target", ["Ascend910B1", "Ascend950"])
def test_attention_of_any_length_is_one_launch(tmp_path, target):
    model = Model(tmp_path, attention("b", "n"), target)
    for keys in (1, 24, 300):
        assert model.kinds(**operands(keys)) == ["attention"]


def test_attention_in_halves(tmp_path):
    model = Model(tmp_path, attention(3, 24, "float16"))
    assert model.kinds(atol=0.05, **operands(24, np.float16)) == ["attention"]


def test_attention_in_an_old_opset(tmp_path):
    assert Model(tmp_path, attention(3, 200), opset=11).kinds(**operands(200)) == ["attention"]


def test_weights_that_are_returned_are_stored(tmp_path):
    model = Model(tmp_path, attention(3, 40, more=", float[3, 2, 20, 40] weights"))
    assert model.kinds(**operands(40)) == ["matmul", "reduce", "matmul"]


def test_a_softmax_of_the_other_axis_is_no_attention(tmp_path):
    model = Model(tmp_path, attention(3, 20).replace("axis = 3", "axis = 2"))
    assert "attention" not in model.kinds(**operands(20) | {"mask": normal(20)})


def test_a_batch_that_turns_out_to_be_one_is_broadcast(tmp_path):
    graph = "g (float[a, 5, 8] x, float[b, 8, 4] w) => (float[c, 5, 4] y) { y = MatMul(x, w) }"
    model = Model(tmp_path, graph)
    for a, b in ((3, 3), (1, 3), (3, 1)):
        assert model.kinds(x=normal(a, 5, 8), w=normal(b, 8, 4)) == ["matmul"]
    with pytest.raises(tilenpu.ArgumentError, match="the batches of the factors differ"):
        model.program(normal(2, 5, 8), normal(3, 8, 4))


def test_products_of_one_matrix_are_joined_with_their_biases(tmp_path):
    graph = """g (float[2, 9, 32] x) => (float[2, 9, 16] y) {
        p = MatMul(x, a)
        biased = Add(c, p)
        q = MatMul(x, b)
        shifted = Add(d, q)
        y = Max(biased, shifted)
    }"""
    weights = {"a": normal(32, 16), "b": normal(32, 16), "c": normal(16), "d": normal(1)}
    assert Model(tmp_path, graph, **weights).kinds(x=normal(2, 9, 32)) == ["matmul", "elementwise"]


@pytest.mark.parametrize(("target", "rows"), [("Ascend910B1", "n"), ("Ascend950", 130)])
def test_dynamic_quantisation_takes_no_launch_of_its_own(tmp_path, target, rows):
    graph = f"""g (float[{rows}, 72] x) => (int32[{rows}, 40] y) {{
        positive = Abs(x)
        bytes, scale, zero = DynamicQuantizeLinear(positive)
        y = MatMulInteger(bytes, w, zero)
    }}"""
    model = Model(tmp_path, graph, target, w=RANDOM.integers(-60, 60, (72, 40), np.int8))
    assert model.kinds(x=normal(130, 72)) == ["elementwise", "matmul"]


@pytest.mark.parametrize("source", ["Identity(x)", "MatMul(x, w)"])
def test_the_extremes_of_a_tensor_ignore_what_lies_past_its_end(tmp_path, source):
    graph = f"""g (float[131, 72] x) => (float[131, 72] y) {{
        z = {source}
        least = ReduceMin(z)
        y = Sub(z, least)
    }}"""
    model = Model(tmp_path, graph, w=np.eye(72, dtype=np.float32))
    assert len(model.kinds(x=abs(normal(131, 72)) + 1)) == 2


def test_sums_of_rows_and_of_columns_do_not_share_a_kernel(tmp_path):
    graph = """g (float[64, 96] x) => (float[64, 96] y) {
        rows = ReduceMean <axes = [1]> (x)
        columns = ReduceMean <axes = [0]> (x)
        y = Add(rows, columns)
    }"""
    assert Model(tmp_path, graph).kinds(x=normal(64, 96)) == ["reduce", "reduce"]
