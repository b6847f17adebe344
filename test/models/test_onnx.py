import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from onnx.reference import ReferenceEvaluator

import tilenpu
from tilenpu import CompileError

WEIGHTS = np.random.default_rng(0).standard_normal((24, 16), np.float32)
X = np.random.default_rng(1).standard_normal((5, 24), np.float32)


def write(path, graph, opset=20, **keywords):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {graph}')
    if "weights" in graph:
        model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "weights"))
    onnx.save(model, path, **keywords)
    return path


DENSE = """dense (float[batch, 24] x) => (float[batch, 16] y) {
    product = MatMul(x, weights)
    y = Relu(product)
}"""


def assert_is_dense(program):
    for rows in (5, 2):
        with tilenpu.device(check=True):
            y = program(X[:rows])
        np.testing.assert_allclose(y, np.maximum(X[:rows] @ WEIGHTS, 0), atol=1e-4)


def test_a_dynamic_batch_and_named_inputs(tmp_path):
    program = tilenpu.compile(write(tmp_path / "dense.onnx", DENSE))
    assert_is_dense(program)
    with pytest.raises(
        ValueError, match=r"input 'x' must have the shape \[\?, 24\], not \[24, 5\]"
    ):
        program(X.T)


def test_inputs_by_name(tmp_path):
    graph = "g (float[2] self, float[2] b) => (float[2] y) { y = Sub(self, b) }"
    program, a, b = tilenpu.compile(write(tmp_path / "g.onnx", graph)), X[0, :2], X[1, :2]
    assert program(b=b, self=a).tolist() == program(a, b=b).tolist() == (a - b).tolist()
    for named, message in [
        ({"c": a}, "'c' is unknown: the inputs are 'self', 'b'"),
        ({"b": b}, "'self' is missing"),
    ]:
        with pytest.raises(tilenpu.ArgumentError, match=message):
            program(**named)
    with pytest.raises(tilenpu.ArgumentError, match="'self' is given twice"):
        program(a, self=a)


def test_support_lists_every_node_that_cannot_be_compiled(tmp_path):
    graph = """g (float[4] x, int64 axis) => (float[4] y) {
        sums = CumSum(x, axis)
        positive = Relu(sums)
        y = Bernoulli(positive)
    }"""
    write(tmp_path / "g.onnx", graph)
    command = ["tilenpu-compile", "--support", "g.onnx"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "g.onnx:1:1: error: 'CumSum' cannot be compiled" in done.stdout
    assert "g.onnx:3:1: error: 'Bernoulli' cannot be compiled" in done.stdout
    assert done.stdout.endswith("g.onnx: 2 of 3 nodes cannot be compiled\n")


def test_a_wrongly_declared_shape_is_not_believed(tmp_path):
    graph = "g (float[2] x) => (float y) { y = Neg(x) }"
    assert tilenpu.compile(write(tmp_path / "g.onnx", graph))(X[0, :2]).shape == (2,)


def test_the_command_saves_external_data_too(tmp_path):
    write(tmp_path / "dense.onnx", DENSE, save_as_external_data=True, location="dense.data")
    subprocess.run(["tilenpu-compile", "dense.onnx"], cwd=tmp_path, check=True)
    (tmp_path / "dense.data").unlink()
    assert_is_dense(tilenpu.load(tmp_path / "dense.tnpu"))
    with pytest.raises(CompileError, match=r"the external data of .*dense\.onnx cannot be read"):
        tilenpu.compile(tmp_path / "dense.onnx")


def test_the_cache_holds_no_weights(tmp_path):
    model = onnx.load(write(tmp_path / "dense.onnx", DENSE))
    tilenpu.compile(tmp_path / "dense.onnx")
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(0 * WEIGHTS, "weights"))
    onnx.save(model, tmp_path / "dense.onnx")
    assert not tilenpu.compile(tmp_path / "dense.onnx")(X).any()


def test_a_shape_that_only_folding_reveals(tmp_path):
    graph = """g (float[2, 3] x) => (float[1, 2, 3] y)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] three = {3}, int64[1] five = {5}> {
        sizes = Shape(x)
        end = Mod(five, three)
        kept = Slice(sizes, zero, end)
        longer = Concat <axis = 0> (kept, one)
        column = Reshape(x, longer)
        turned = Transpose <perm = [2, 0, 1]> (column)
        y = Neg(turned)
    }"""
    y = tilenpu.compile(write(tmp_path / "shapes.onnx", graph))(X[:2, :3])
    assert y.tolist() == [(-X[:2, :3]).tolist()]


def test_unsigned_types_and_an_old_opset(tmp_path):
    graph = "g (uint8[2] x) => (uint8[2, 1] y) { y = Unsqueeze <axes = [1]> (x) }"
    program = tilenpu.compile(write(tmp_path / "old.onnx", graph, opset=9))
    assert program(np.array([1, 200], np.uint8)).tolist() == [[1], [200]]
    with pytest.raises(TypeError, match="must have the dtype uint8, not int8"):
        program(np.zeros(2, np.int8))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is not an ONNX model"),
        (lambda data: data[:-1] + b"\x63", "has opset 99"),
        (lambda data: data[:100], "is truncated or damaged"),
        (lambda data: data.replace(b"Relu", b"Oops"), "not a valid ONNX model: .*Oops"),
    ],
)
def test_bad_files(tmp_path, damage, message):
    path = write(tmp_path / "dense.onnx", DENSE)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(CompileError, match=message):
        tilenpu.compile(path)


class TestNodesThatCannotBeCompiled:
    @pytest.fixture
    def path(self, tmp_path):
        graph = """g (float[4] x, int64 axis) => (float[4] y) {
            two = Constant <value = float {2}> ()
            doubled = Mul(x, two)
            [running] sums = CumSum(doubled, axis)
            y = Add(sums, two)
        }"""
        return write(tmp_path / "sums.onnx", graph)

    def test_are_named(self, path):
        message = r"sums.onnx:3:1: error: 'CumSum' cannot be compiled\n.*# node 'running'"
        with pytest.raises(CompileError, match=message):
            tilenpu.compile(path)

    def test_do_not_include_a_bug_of_ours(self, path, monkeypatch):
        monkeypatch.setattr("tilenpu._passes.fold_grid.FoldGrid.run", lambda *_: 1 / 0)
        with pytest.raises(CompileError, match=r"internal error.*ZeroDivisionError"):
            tilenpu.compile(path, cache=False, host_fallback=True)

    def test_run_on_the_host_if_asked_and_say_so(self, path, tmp_path):
        with pytest.warns(RuntimeWarning, match="'CumSum' runs on the host"):
            program = tilenpu.compile(path, host_fallback=True)
        assert "'CumSum' runs on the host" in program.remarks[0].message
        with tilenpu.device(check=True) as device:
            assert program(np.ones(4, np.float32), 0).tolist() == [4, 6, 8, 10]
        assert len(device.launches) == 2
        with pytest.raises(CompileError, match="runs ops on the host cannot be saved"):
            program.save(tmp_path / "sums.tnpu")


@pytest.mark.parametrize(
    "graph",
    [
        """g (uint8[2, 3, 4] x) => (float[2, 3, 4] y)
        <float[3] scale = {1, 2, 3}, uint8[3] zero = {0, 100, 200}> {
            y = DequantizeLinear(x, scale, zero) }""",
        """g (uint8[2, 3, 4] x) => (int32[2, 3, 1] y)
        <int8[4, 1] w = {1, -2, 3, 100}, uint8 zero = {200}> { y = MatMulInteger(x, w, zero) }""",
        """g (uint8[2, 3, 4] x) => (uint8[2, 3, 1] y)
        <uint8[4, 1] w = {1, 2, 3, 200}, uint8 zero = {130}, float s = {0.003}> {
            y = QLinearMatMul(x, s, zero, w, s, zero, s, zero) }""",
    ],
    ids=["dequantize", "integer_product", "quantised_product"],
)
def test_zero_points(tmp_path, graph):
    path = write(tmp_path / "quantised.onnx", graph)
    x = np.arange(0, 240, 10, np.uint8).reshape(2, 3, 4)
    [expected] = ReferenceEvaluator(onnx.load(path)).run(None, {"x": x})
    np.testing.assert_array_equal(tilenpu.compile(path)(x), expected, strict=True)


def test_a_form_that_would_give_wrong_values_is_refused(tmp_path):
    graph = """g (float[n] x) => (float[m] y) <int64[2] pads = {1, 1}> {
        y = Pad <mode = "wrap"> (x, pads)
    }"""
    with pytest.raises(
        CompileError, match=r"g.onnx:1:1: .*'wrap' on dynamic sizes or pads is not supp"
    ):
        tilenpu.compile(write(tmp_path / "g.onnx", graph))


def test_fp8_that_does_not_saturate(tmp_path):
    graph = "g (float[4] x) => (float8e5m2[4] y) { y = Cast <to = 19, saturate = 0> (x) }"
    y = tilenpu.compile(write(tmp_path / "g.onnx", graph))(np.float32([3, 61439, 61440, -1e9]))
    assert y.astype(float).tolist() == [3, 57344, np.inf, -np.inf]


def test_a_log_probability_near_zero(tmp_path):
    graph = "g (float[2] x) => (float[2] y) { y = LogSoftmax(x) }"
    y = tilenpu.compile(write(tmp_path / "g.onnx", graph))(np.float32([0, -20]))
    np.testing.assert_allclose(y, [-np.exp(-20), -20], rtol=1e-5)


@pytest.mark.parametrize(
    ("type", "body", "x", "want"),
    [
        ("uint8", "z = Constant<value = uint8 {5}>() y = Div(x, z)", [3, 200], [0, 40]),
        ("float", "z = Constant<value = float {2}>() y = Max(x, z)", [np.nan, 1], [np.nan, 2]),
        ("float", "z = Constant<value_ints = [1, -1]>() y = Pad(x, z)", [3, 4], [0, 3]),
        ("int32", "y = Neg(x)", [2**31 - 2, 1], [2 - 2**31, -1]),
        ("float", "y = Reciprocal(x)", [0, 2], [np.inf, 0.5]),
        ("float", "y = LpNormalization(x)", [0, 0], [0, 0]),
        ("float16", "y = LpNormalization(x)", [0, 300], [0, 1]),
        ("float", "z = Constant<value = float {3}>() y = Mod<fmod = 1>(x, z)", [1e10, -4], [1, -1]),
        (
            "float",
            'z = Constant<value_ints = [1, -1]>() y = Pad<mode = "edge">(x, z)',
            [3, 4],
            [3, 3],
        ),
    ],
)
def test_edge_cases_that_torch_mlir_lowers_wrongly(tmp_path, type, body, x, want):
    path = write(tmp_path / "g.onnx", f"g ({type}[2] x) => ({type}[2] y) {{ {body} }}")
    y = tilenpu.compile(path)(np.array(x, "float32" if type == "float" else type))
    np.testing.assert_array_equal(y, want)


@pytest.mark.parametrize("target", ["Ascend910B1", "Ascend950"])
def test_gelu_is_zero_far_below_zero(tmp_path, target):
    path = write(tmp_path / "g.onnx", "g (float[64] x) => (float[64] y) { y = Gelu(x) }")
    with tilenpu.device(target):
        assert not tilenpu.compile(path, target)(np.full(64, -1e30, np.float32)).any()
