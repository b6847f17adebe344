"""The efficiency benchmark still runs. It verifies each result, and its times are estimates."""

import importlib
import re
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")


def test_merged_programs_are_nearer_the_limit(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    monkeypatch.setenv("TRITON_DEFAULT_BACKEND", "tilenpu")
    benchmark = importlib.import_module("benchmarks.efficiency.__main__")
    benchmark.main(["-k", "dequantize", "--tokens", "512"])
    merged, kept, *_ = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out))
    assert 1 < merged < kept / 2
