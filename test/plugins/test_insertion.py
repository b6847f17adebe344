"""Passes put into the standard pipeline, and the caches' knowledge of them."""

import re
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import triton
import triton.language as tl

import tilenpu
from tilenpu._compile import options
from tilenpu.passes import Pass, load_plugin, option, remark, target_of

X = np.arange(256, dtype=np.float32)


@dataclass(frozen=True)
class Say(Pass, name="test-say"):
    word: str = option("", "what to say")
    arguments_alias: bool = option(False, "set by the pipeline")

    def run(self, module):
        remark(module, f"{self.word} {target_of(module).name}")
        if self.arguments_alias:
            print("arguments alias")


def run(program):
    y = np.zeros_like(X)
    program.launch(1, X, y)
    return y


def test_text_instances_and_classes(rows, wrong):
    for passes, factor in [("wrong-scale{factor=3}", 3), ([wrong.Scale(4), wrong.Scale], 8)]:
        program = tilenpu.compile(rows, insert_after={"tile-simplify": passes})
        np.testing.assert_array_equal(run(program), factor * (X + 1))
    np.testing.assert_array_equal(run(tilenpu.compile(rows)), X + 1)


def test_order_and_places(command):
    edits = (
        "--insert-after=tile-simplify#2=test-say --insert-before=tile-simplify=symbol-dce "
        "--replace-pass=hivm-mark-multi-buffer= --replace-pass=hivm-graph-sync-solver=sccp,test-say"
    )
    _, output = command(f"compile rows.mlir --emit=hivm {edits} --mlir-print-ir-before-all")
    order = " ".join(re.findall(r"IR Dump Before (\S+)", output))
    assert order.startswith("symbol-dce tile-simplify ")
    assert re.search("tile-legalize .*tile-simplify test-say .*hivm-prefetch sccp test-say", order)
    assert not re.search("mark-multi-buffer|hivm-inject-sync", order)


def test_an_anchor_that_does_not_run_is_a_warning(rows):
    program = tilenpu.compile(rows, insert_before={"tt-inline": Say("a"), "cse": Say("it's {b}")})
    assert [(each.severity, each.message) for each in program.remarks] == [
        ("remark", "it's {b} Ascend910B1"),
        ("warning", "insert_before names 'tt-inline', which does not run on this input"),
    ]


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"tile-simplfy": "cse"}, "no pass 'tile-simplfy'; did you mean 'tile-simplify'"),
        ({"test-say": "cse"}, "the standard pipeline has no pass 'test-say'"),
        ({"cse#0": "cse"}, "the runs of a pass count from 1"),
        ({"cse": "test-sai"}, "unknown pass or option 'test-sai'; did you mean 'test-say'"),
        ({"cse": print}, "expected a pass, or the text of a pipeline"),
        ({"cse": Say(arguments_alias=3)}, "takes <bool>, not '3'"),
        ("test-say", "takes PASS=NEW, as in tile-simplify=my-pass, not 'test-say'"),
        (Say(), "must be a dict from pass names to passes"),
    ],
)
def test_refused(rows, edits, message):
    with pytest.raises(tilenpu.CompileError, match=re.escape(message)):
        tilenpu.compile(rows, insert_after=edits)


def test_overlapping_arrays_reach_the_pass(rows, capsys, monkeypatch):
    program = tilenpu.compile(rows, insert_after={"cse": Say("overlap")})
    saved, x = program.to_bytes(), X.copy()
    assert not capsys.readouterr().out
    program.launch(1, x, x)
    assert capsys.readouterr().out == "arguments alias\n"

    monkeypatch.setattr(options, "_requested", set())  # as in another process
    with pytest.raises(tilenpu.CompileError, match="saved with inserted passes"):
        program.from_bytes(saved).launch(1, x, x)


@triton.jit
def double(x):
    tile = tl.load(x + tl.arange(0, 8))
    tl.store(x + tl.arange(0, 8), tile + tile)


def test_triton_launch(wrong):
    for factor in (None, 3, 5):
        x = tilenpu.asarray(np.ones(8, np.float32))
        double[(1,)](x, insert_after=factor and {"tt-inline": wrong.Scale(factor)})
        np.testing.assert_array_equal(x, 2 * (factor or 1))


def test_keys_cover_a_plugin_and_what_it_imports(tmp_path):
    (tmp_path / "helper.py").write_text("FACTOR = 2")
    (tmp_path / "plugin.py").write_text("def late():\n    import helper")
    script = """if True:
        import os, pathlib
        from triton.backends.compiler import GPUTarget
        from tilenpu._driver import cache
        from tilenpu._adapters.triton.compiler import Backend

        os.environ["TILENPU_PASS_PLUGINS"] = "plugin.py"
        for edited in (None, None, "helper.py", "plugin.py"):
            if edited:
                pathlib.Path(edited).write_text(pathlib.Path(edited).read_text() + "\\npass")
            if os.fork() == 0:
                print(Backend(GPUTarget("tilenpu", "", 32)).hash(), cache.key_for(), flush=True)
                os._exit(0)
            os.wait()
    """
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    for first, again, *edited in zip(*map(str.split, output.splitlines()), strict=True):
        assert first == again
        assert len({first, *edited}) == 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("class A(Pass, name='hivm-plan-memory'): ...", "2:1: error: .* already a pass named"),
        ("class A(Pass, name='a b'): ...", "2:1: error: .* must suit a flag"),
        ("class A(Dialect, name='tile'): ...", "2:1: error: .* already a dialect named 'tile'"),
        ("class A(Dialect, name='arith'): ...", "2:1: error: .* already a dialect named 'arith'"),
        ("class A(Pass, name='test-%'): ...", "cannot make pass 'test-%': .* abstract method"),
        ("class A(Pass, name='test-%'):\n a: int = option(1, '')", "needs @dataclass"),
        ("@frozen\nclass A(Pass, name='test-%'):\n a: dict = option(1, '')", "must be a bool, int"),
        ("@frozen\nclass A(Pass, name='test-%'):\n a: int", "needs the option a=<int>"),
    ],
)
def test_a_faulty_plugin(command, tmp_path, monkeypatch, body, message):
    monkeypatch.setattr("tilenpu._driver.passes._REGISTRY", dict(tilenpu._driver.passes._REGISTRY))
    monkeypatch.setattr("tilenpu._driver.plugins._files", {})
    imports = (
        "from tilenpu.passes import *; from tilenpu.dialects import *; import dataclasses; "
        "frozen = dataclasses.dataclass(frozen=True)\n"
    )
    (tmp_path / "faulty.py").write_text(imports + body.replace("%", "it"))
    status, output = command(f"opt rows.mlir --load-pass-plugin={tmp_path}/faulty.py --test-it")
    assert status == 1
    assert re.search(message.replace("%", "it"), output)


def test_a_plugin_is_loaded_once(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("tilenpu._driver.plugins._files", {})
    (plugin := tmp_path / "once.py").write_text("print('loaded')")
    load_plugin(plugin)
    load_plugin(plugin)
    __import__("once")
    assert capsys.readouterr().out == "loaded\n"
    plugin.write_text("pass")
    with pytest.raises(tilenpu.CompileError, match="has changed since it was loaded"):
        load_plugin(plugin)


def test_a_dialect_verifies_its_ops(command, tmp_path):
    for exponent, message in [
        (0, "power.mlir:2:.* needs a positive exponent"),
        (13, r"toy.py:\d+:.* a bug in the verifier"),
    ]:
        op = f"toy.power %x, {exponent} : tensor<8xf32>"
        (path := tmp_path / "power.mlir").write_text(
            f"func.func @f(%x: tensor<8xf32>) {{\n  %0 = {op}\n  return\n}}"
        )
        status, output = command(f"opt {path} --load-dialect-plugin=toy.py")
        assert status == 1
        assert re.search(message, output)


def test_a_bug_of_ours_leaves_a_reproducer(command, monkeypatch):
    monkeypatch.setattr("tilenpu._passes.memory.plan.PlanMemory.run", lambda *_: 1 / 0)
    message = "internal error in 'hivm-plan-memory': ZeroDivisionError"
    _, output = command("compile rows.mlir --emit=hivm")
    assert message in output
    replay = re.search(r"to reproduce it: tilenpu-(opt \S+ --run-reproducer)", output)[1]
    assert message in command(replay)[1]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("wrong-stray", "error: pass 'wrong-stray' built 'arith.constant' with no place for it"),
        ("wrong-delegate", r"wrong.py:\d+:9: error: unknown pass or option 'no-such-pass'"),
    ],
)
def test_a_beginner_s_mistake(command, name, message):
    status, output = command(f"opt rows.mlir --load-pass-plugin=wrong.py --{name}")
    assert status == 1
    assert re.search(message, output)
