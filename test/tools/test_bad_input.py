"""Bad input gets one message and a failing status. An exception that escapes fails the test."""

import re
import sys
from importlib import import_module
from pathlib import Path

import pytest

DOUBLE = Path(__file__).parents[1] / "Inputs" / "double.mlir"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("opt missing.mlir", "missing.mlir: No such file"),
        ("opt .", r"\.: Is a directory"),
        ("opt binary.npy", "binary.npy is not MLIR text in UTF-8"),
        ("opt double.mlir --no-such-pass", "unknown pass or option 'no-such-pass'"),
        ("opt double.mlir --cse --pass-pipeline=builtin.module(cse)", "cannot be used with"),
        ("opt double.mlir -o missing/out.mlir", "missing/out.mlir: No such file"),
        ("compile malformed.mlir", r"^malformed.mlir:2:3: error: .*\n  oops\n  \^$"),
        ("compile double.mlir --target=Ascend910B9", "unknown target 'Ascend910B9'"),
        ("compile double.mlir --fast", "unknown flag '--fast'"),
        ("compile double.mlir --enable-auto-multi-buffer=maybe", "takes true or false"),
        ("compile double.mlir --emit=tile", "has no 'tile' stage"),
        ("run double.mlir 8xf32", r"double.mlir:2:1: error: .*2 arguments"),
        ("run double.mlir 8xf32 8xi32", r"double.mlir:2:\d+: error: .*int32"),
        ("run double.mlir 8xf32 8xf32 --print 2", "cannot print argument 2"),
        ("run double.mlir 8xf32 --bisect-tolerance=1e-12", "2 arguments"),  # which is a number
        ("run double.mlir 8xf32 8xf32 --grid=-1", "grid"),
        ("run double.mlir 8xf32 8xf32 --profil", "unknown flag '--profil'"),
        ("run double.mlir binary.npy 8xf32", "cannot read the argument 'binary.npy'"),
        ("run missing.py", "missing.py: No such file"),
        ("run raises.py -- 7", r"^raises.py:2:1: error: ValueError: \['7'\]\nraise ValueError"),
        ("run malformed.py", "^malformed.py:1:6: error: SyntaxError"),
    ],
)
def test_one_message(line, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("double.mlir").write_text(DOUBLE.read_text())
    Path("malformed.mlir").write_text("func.func @f() {\n  oops\n}")
    Path("binary.npy").write_bytes(b"\xff\xfe\x00")
    Path("raises.py").write_text("import sys\nraise ValueError(sys.argv[1:])\n")
    Path("malformed.py").write_text("print(\n")
    tool, *words = line.split()
    monkeypatch.setattr(sys, "argv", [f"tilenpu-{tool}", *words])
    monkeypatch.setattr(sys, "path", sys.path.copy())

    assert import_module(f"tilenpu_tools.{tool}").main() == 1
    out, err = capsys.readouterr()
    assert (out, err.count("error:")) == ("", 1)
    assert re.search(message, err)
