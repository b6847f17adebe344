"""The benchmark of operators still runs. It verifies each result, and its times are estimates."""

import importlib
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")


def test_no_operator_beats_its_limit(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    main = importlib.import_module("benchmarks.operators.__main__").main
    main(["-k", "^(quantise|swiglu_backward|store)", "--shrink", "32", "--check"])
    rows = [line.split("|") for line in capsys.readouterr().out.splitlines()[2:]]
    assert len(rows) == 4
    assert all(float(row[k]) > 1 for row in rows for k in (3, 6))
