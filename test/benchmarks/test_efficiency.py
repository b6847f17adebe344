"""The efficiency benchmark still runs. It verifies each result, and its times are estimates."""

import importlib
import re
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")


@pytest.fixture
def ratios(monkeypatch, capsys):
    """Runs the benchmark, and returns its figures in order."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    monkeypatch.setenv("TRITON_DEFAULT_BACKEND", "tilenpu")

    def run(*arguments):
        importlib.import_module("benchmarks.efficiency.__main__").main(arguments)
        return list(map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out)))

    return run


@pytest.mark.parametrize("kernel", ["dequantize", "linear$"])
def test_merged_programs_are_nearer_the_limit(ratios, kernel):
    merged, kept, *_ = ratios("-k", kernel, "--tokens", "512")
    assert 1 < merged < kept / 2


def test_no_kernel_with_dots_beats_its_limit(ratios):
    assert min(ratios("-k", "decode|causal|experts", "--tokens", "256")) > 1
