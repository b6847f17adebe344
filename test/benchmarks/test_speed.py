"""The speed benchmark still runs. It verifies each result that it times; no time is judged."""

import importlib
import re
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")


def test_launches_are_compared_side_by_side(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    monkeypatch.setenv("TRITON_DEFAULT_BACKEND", "tilenpu")
    speed = importlib.import_module("benchmarks.speed.__main__")
    speed.main(["--only", "launches", "-k", "^add$", "--small"])
    table = capsys.readouterr().out
    assert "| Kernel | Interpreter | Eager PyTorch | 910B | 950 | 950 SIMT |" in table
    assert re.search(r"\| add, 8M f32( \| [\d.,]+){5} \|", table)
