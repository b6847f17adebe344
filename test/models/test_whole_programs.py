import io
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tilenpu
from tilenpu import CompileError
from tilenpu._driver.source import Source
from tilenpu._runtime import saved
from tilenpu._support import progress

INPUTS = Path(__file__).parents[1] / "Inputs"
AFFINE = INPUTS / "affine.mlir"
X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(scope="module")
def program():
    return tilenpu.compile(AFFINE)


def assert_is_affine(program, x=X):
    with tilenpu.device(check=True) as device:
        y, same = program(x, 2.0)
    assert len(device.launches) == 1
    assert y.tolist() == (2 * x + [1, 2, 3, 4]).tolist()
    assert same.tolist() == x.tolist()
    assert not np.may_share_memory(same, x)


def host_only(signature, *lines):
    body = "\n".join(lines)
    return f"func.func @main{signature} attributes {{tile.host}} {{\n{body}\n}}"


class TestCalling:
    @pytest.mark.parametrize("x", [X, X[:1], X[::-1, ::-1], np.broadcast_to(X[0], (70, 4))])
    def test_any_size_and_layout(self, program, x):
        assert_is_affine(program, x)

    @pytest.mark.parametrize(
        ("inputs", "message"),
        [
            ((X,), r"takes 2 inputs \(0: float32\[\?, 4\]; 1: float32\), but got 1"),
            ((X.astype(float), 1), "input 0 must have the dtype float32, not float64"),
            ((X.T, 1), r"input 0 must have the shape \[\?, 4\], not \[4, 3\]"),
            ((X.tolist(), 1), "input 0 must be an array or a tensor, not list"),
            ((X, "1"), "input 1 must be a number, not str"),
        ],
    )
    def test_wrong_inputs(self, program, inputs, message):
        with pytest.raises(TypeError, match=rf"affine.mlir:\d+:1: error: .*{message}"):
            program(*inputs)

    def test_tensors_give_tensors(self, program):
        import torch

        y, _ = program(torch.ones(1, 4, requires_grad=True), 1)
        assert torch.equal(y, torch.tensor([[2.0, 3, 4, 5]]))

    def test_a_kernel_is_launched_and_a_whole_program_is_called(self, program):
        with pytest.raises(TypeError, match="is a whole program"):
            program.launch((1,), X, 1.0)
        with pytest.raises(TypeError, match="a kernel needs a grid"):
            tilenpu.load(INPUTS / "double-v1.tnpu")(X, X)

    def test_a_function_on_memrefs_writes_into_its_arguments(self):
        copy = tilenpu.compile("""func.func @f(%x: memref<4xf32>, %y: memref<4xf32>) {
            linalg.copy ins(%x : memref<4xf32>) outs(%y : memref<4xf32>)
            return }""")
        y = np.zeros((4, 2), np.float32)
        assert copy(X[0], y[:, 0]) == ()
        copy.launch((1,), X[1], y[:, 1])
        assert y.T.tolist() == X[:2].tolist()

    def test_stages_and_report(self, program):
        assert_is_affine(tilenpu.compile(program.ir("tile")))
        assert "hivm.hir.store" in program.ir("hivm")
        assert "define " in program.ir("llvm")
        assert program.report().startswith("UB of ")


class TestHostFunction:
    @pytest.mark.parametrize(
        ("op", "a", "b", "expected"),
        [
            ("arith.addi", 127, 1, -128),
            ("arith.divsi", -7, 2, -3),
            ("arith.remsi", -7, 2, -1),
            ("arith.floordivsi", -7, 2, -4),
            ("arith.ceildivsi", 7, 2, 4),
            ("arith.divui", -2, 2, 127),
            ("arith.shrui", -128, 7, 1),
        ],
    )
    def test_integers_wrap_and_round_as_in_mlir(self, op, a, b, expected):
        text = host_only("(%a: i8, %b: i8) -> i8", f"%r = {op} %a, %b : i8", "return %r : i8")
        assert tilenpu.compile(text)(a, b) == expected

    @pytest.mark.parametrize(("test", "expected"), [("olt", [1, 0, 0]), ("ule", [1, 0, 1])])
    def test_comparisons_with_nan(self, test, expected):
        lines = f"%r = arith.cmpf {test}, %a, %b : f32", "return %r : i1"
        compare = tilenpu.compile(host_only("(%a: f32, %b: f32) -> i1", *lines))
        assert [compare(a, 1) for a in (0, 2, np.nan)] == expected

    @pytest.mark.parametrize("index", [-1, 4])
    def test_it_cannot_read_outside_an_array(self, index):
        lines = "%r = memref.load %x[%i] : memref<4xf32>", "return %r : f32"
        read = tilenpu.compile(host_only("(%x: memref<4xf32>, %i: index) -> f32", *lines))
        assert read(X[1], 3) == 7
        with pytest.raises(ValueError, match=":2:6: error: the program cannot run on these inputs"):
            read(X[1], index)

    @pytest.mark.parametrize(
        ("type", "value", "dtype"),
        [
            ("bf16", "dense<[1.0, 2.0]>", ml_dtypes.bfloat16),
            ("f32", "dense_resource<r>", np.float32),
        ],
    )
    def test_constants(self, type, value, dtype):
        memref = f"memref<2x{type}>"
        text = f'memref.global "private" constant @c : {memref} = {value}\n'
        text += host_only(
            f"() -> {memref}", f"%c = memref.get_global @c : {memref}", f"return %c : {memref}"
        )
        text += '{-# dialect_resources: {builtin: {r: "0x040000000000803F00000040"}} #-}'
        constant = tilenpu.compile(text)()
        assert (constant.dtype, constant.tolist()) == (dtype, [1, 2])


class TestSaved:
    @pytest.fixture
    def path(self, program, tmp_path):
        program.save(tmp_path / "affine.tnpu")
        return tmp_path / "affine.tnpu"

    def test_round_trip(self, program, path):
        assert_is_affine(tilenpu.load(path))
        assert tilenpu.load(path).report() == program.report()

    def test_each_version_still_loads_and_needs_no_importer(self):
        script = f"""if True:
            import sys, pathlib, numpy, tilenpu
            program = tilenpu.load(pathlib.Path({str(INPUTS / "lookup-v2.tnpu")!r}))
            assert program(numpy.array([0, 299])).tolist() == [0.5, 299.5]
            x, y = numpy.ones((2, 8), "float32")
            tilenpu.load(pathlib.Path({str(INPUTS / "double-v1.tnpu")!r})).launch(1, x, y)
            assert y.tolist() == [2] * 8
            assert not {{"torch", "onnx"}} & set(sys.modules)"""
        subprocess.run([sys.executable, "-c", script], check=True)

    def test_any_cut_or_changed_byte_is_found(self, path):
        data = path.read_bytes()
        for at in [*range(1, 24), *range(24, len(data), 97), *range(len(data) - 130, len(data))]:
            for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x41]) + data[at + 1 :]):
                with pytest.raises(CompileError, match=r"truncated or damaged|newer|not a saved"):
                    saved.decode(damaged, "affine.tnpu")

    def test_a_host_function_that_calls_out_is_refused(self, path):
        text = "func.func private @abort()\n" + host_only(
            "()", "call @abort() : () -> ()", "return"
        )
        contents = replace(saved.decode(path.read_bytes(), ""), host=Source.from_text(text))
        path.write_bytes(saved.encode(contents))
        with pytest.raises(CompileError, match=r"'func\.call' cannot run in a host function"):
            tilenpu.load(path)

    def test_a_failed_save_keeps_the_old_file(self, path, monkeypatch):
        def disk_is_full(_):
            raise OSError(28, "No space left on device")

        monkeypatch.setattr(os, "fsync", disk_is_full)
        with pytest.raises(OSError, match=r"No space left on device: .*affine\.tnpu'"):
            tilenpu.load(INPUTS / "double-v1.tnpu").save(path)
        assert os.listdir(path.parent) == [path.name]
        assert_is_affine(tilenpu.load(path))


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_on_a_terminal_only(program, monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setenv("TERM", "xterm")
    program(X, 1)
    assert ("Running" in screen.getvalue()) == is_terminal
