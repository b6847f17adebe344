"""The benchmark of operators still runs. It verifies each result, and its times are estimates."""

import importlib
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")


@pytest.mark.parametrize(
    "cases",
    [
        ["-k", "^(quantise|swiglu_backward|store)"],
        ["--images", "-k", "nearest|photos|bilinear_nv12"],
    ],
)
def test_no_operator_beats_its_limit(monkeypatch, capsys, cases):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    main = importlib.import_module("benchmarks.operators.__main__").main
    main([*cases, "--shrink", "32", "--check"])
    rows = [line.split("|") for line in capsys.readouterr().out.splitlines()[2:]]
    assert len(rows) == 4
    second = 5 if "--images" in cases else 6
    assert all(float(row[k]) > 1 for row in rows for k in (3, second))
