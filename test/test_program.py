import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilenpu
from tilenpu import CompileError
from tilenpu._runtime import program

INPUTS = Path(__file__).parent / "Inputs"
DOUBLE = INPUTS / "double.mlir"


def assert_doubles(program):
    x, y = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    with tilenpu.device(program.target, check=True):
        assert program.launch((1,), x, y).name == "double"
    np.testing.assert_array_equal(y, 2 * x)


def test_import_loads_no_mlir_and_starts_no_thread():
    script = (
        "import sys, threading, tilenpu, tilenpu.compat; tilenpu.CompileError;"
        "assert 'torch_mlir' not in sys.modules and threading.active_count() == 1"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("source", [DOUBLE, DOUBLE.read_text()], ids=["path", "text"])
def test_compile_and_launch(source):
    assert_doubles(tilenpu.compile(source))


def test_printed_hivm_is_the_whole_program():
    hivm = tilenpu.compile(DOUBLE, target="Ascend910B4").ir("hivm")
    loaded = tilenpu.load(hivm)
    assert (loaded.target, loaded.ir("hivm")) == ("Ascend910B4", hivm)
    assert_doubles(loaded)


def test_compile_leaves_finished_hivm_alone():
    hivm = tilenpu.compile(DOUBLE).ir("hivm")
    assert tilenpu.compile(hivm).ir("hivm") == hivm


def test_stages():
    program = tilenpu.compile(DOUBLE)
    assert "define " in program.ir("llvm")
    with pytest.raises(ValueError, match="no 'tile' stage"):
        program.ir("tile")
    with pytest.raises(ValueError, match="unknown stage 'ptx'"):
        program.ir("ptx")


def test_target_precedence(monkeypatch):
    attribute = 'hacc.target = #hacc.target<"Ascend910B2">'
    named = f"module attributes {{{attribute}}} {{\n{DOUBLE.read_text()}}}"
    assert tilenpu.compile(DOUBLE).target == "Ascend910B1"
    monkeypatch.setenv("TILENPU_TARGET", "Ascend910B3")
    assert tilenpu.compile(DOUBLE).target == "Ascend910B3"
    assert tilenpu.compile(named).target == "Ascend910B2"
    assert tilenpu.compile(named, target="Ascend910B4").target == "Ascend910B4"


def test_a_fault_names_the_source_line_after_saving(tmp_path):
    unsynchronised = "\n".join(
        line for line in tilenpu.compile(DOUBLE).ir("hivm").splitlines() if "set_flag" not in line
    )
    tilenpu.load(unsynchronised).save(tmp_path / "stuck.tnpu")
    with pytest.raises(tilenpu.DeviceError, match=r"deadlock.*\n.*hivm.hir.wait_flag"):
        assert_doubles(tilenpu.load(tmp_path / "stuck.tnpu"))


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        ("func.func @f() {\n  oops\n}", {}, r":2:3: error: .*\n  oops\n  \^"),
        ("", {}, "no kernel"),
        (str(DOUBLE), {}, "a str is MLIR text"),
        (INPUTS / "double-v1.tnpu", {}, "is a saved program"),
        (DOUBLE, {"target": "Ascend9"}, "unknown target 'Ascend9'"),
        (DOUBLE, {"multibufer": True}, "unknown option 'multibufer'"),
        (DOUBLE, {"multibuffer": "no"}, "'multibuffer' must be bool"),
        (DOUBLE, {"num_warps": 0}, "must be positive"),
        (DOUBLE, {"compile_mode": "fast"}, "unknown compile_mode 'fast'"),
        (DOUBLE, {"compile_mode": "simt_only"}, "needs SIMT, which Ascend910B1 does not have"),
    ],
)
def test_compile_refuses(source, keywords, message):
    with pytest.raises(CompileError, match=message):
        tilenpu.compile(source, **keywords)


def test_load_refuses_unfinished_hivm():
    with pytest.raises(CompileError, match=r"double.mlir:5:11: error: 'memref.alloc' does not"):
        tilenpu.load(DOUBLE)


def test_a_file_from_windows_reads_like_a_clean_one(tmp_path):
    path = tmp_path / "核.mlir"
    path.write_text("// 加倍\n" + DOUBLE.read_text().rstrip(), encoding="utf-8-sig", newline="\r\n")
    assert tilenpu.compile(path).ir("hivm") == tilenpu.compile(DOUBLE).ir("hivm")


class TestSaved:
    @pytest.fixture
    def path(self, tmp_path):
        tilenpu.compile(DOUBLE).save(tmp_path / "double.tnpu")
        return tmp_path / "double.tnpu"

    def test_round_trip(self, path):
        assert tilenpu.load(path).ir("hivm") == tilenpu.compile(DOUBLE).ir("hivm")
        assert_doubles(tilenpu.load(path))

    def test_version_1_still_loads(self):
        assert_doubles(tilenpu.load(INPUTS / "double-v1.tnpu"))

    @pytest.mark.parametrize("length", [1, 8, 12, 100, -1])
    def test_truncated(self, path, length):
        path.write_bytes(path.read_bytes()[:length])
        with pytest.raises(CompileError, match="truncated or damaged"):
            tilenpu.load(path)

    def test_newer(self, path):
        data = path.read_bytes()
        path.write_bytes(data[:8] + bytes([99]) + data[9:])
        with pytest.raises(CompileError, match=r"newer tilenpu.*version 99"):
            tilenpu.load(path)


class TestCache:
    @pytest.fixture(autouse=True)
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.setenv("TILENPU_CACHE_DIR", str(tmp_path / "cache"))
        return tmp_path / "cache"

    @pytest.fixture
    def compilations(self, monkeypatch):
        calls, compile_source = [], program.compile_source
        monkeypatch.setattr(
            program, "compile_source", lambda *args: calls.append(args) or compile_source(*args)
        )
        return calls

    def test_only_the_same_request_hits(self, compilations, tmp_path, monkeypatch):
        path = tmp_path / "kernel.mlir"
        path.write_text(DOUBLE.read_text())
        tilenpu.compile(path)
        assert_doubles(tilenpu.compile(path))
        assert len(compilations) == 1
        tilenpu.compile(path, target="Ascend910B4")
        tilenpu.compile(path, multibuffer=False)
        path.write_text(DOUBLE.read_text().replace("vadd", "vmul"))
        assert "vmul" in tilenpu.compile(path).ir("hivm")
        monkeypatch.setattr("tilenpu._driver.cache.fingerprint", lambda: "another compiler")
        tilenpu.compile(path)
        assert len(compilations) == 5

    def test_off(self, folder):
        tilenpu.compile(DOUBLE, cache=False)
        assert not folder.exists()

    def test_a_damaged_entry_is_replaced(self, folder, compilations):
        tilenpu.compile(DOUBLE)
        (entry,) = folder.iterdir()
        entry.write_bytes(entry.read_bytes()[:40])
        assert_doubles(tilenpu.compile(DOUBLE))
        tilenpu.compile(DOUBLE)
        assert len(compilations) == 2

    def test_a_folder_that_cannot_be_made(self, folder):
        folder.write_text("a file is in the way")
        assert_doubles(tilenpu.compile(DOUBLE))

    def test_concurrent_writers_leave_one_entry(self, folder):
        with ThreadPoolExecutor(4) as pool:
            texts = set(pool.map(lambda _: tilenpu.compile(DOUBLE).ir("hivm"), range(4)))
        assert (len(texts), len(os.listdir(folder))) == (1, 1)


def test_scalar_atomics_and_a_strided_store_of_an_earlier_release_still_run():
    counter, out = np.zeros(1, np.int32), np.zeros((3, 8, 2), np.int32)
    tilenpu.load(Path(__file__).parent / "Inputs/tickets-910b.hivm").launch((3,), counter, out)
    assert counter[0] == 3
    assert (out[..., 0] == np.arange(24).reshape(3, 8)).all()
    assert not out[..., 1].any()
