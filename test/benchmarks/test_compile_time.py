"""The inputs that compile time is measured on are kernels that work."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tilenpu

ROOT = Path(__file__).parents[2]
A, B, C = np.random.default_rng(0).uniform(-1, 1, (3, 2, 64, 64)).astype(np.float16)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def wide(x):
    return x.astype(np.float32).reshape(-1, 64)


@pytest.mark.parametrize(
    ("name", "grid", "inputs", "sizes", "expected"),
    [
        ("add", 8, [wide(A), wide(B)], [A.size], wide(A) + wide(B)),
        ("softmax", 2, [wide(A)], [], softmax(wide(A))),
        ("matmul", 1, [A, B], [2], wide(np.hstack(A)).reshape(64, 128) @ wide(B)),
        ("attention", 2, [A, B, C], [2], softmax(wide(A) @ wide(B).T) @ wide(C)),
    ],
)
def test_linalg_inputs(name, grid, inputs, sizes, expected):
    out = np.zeros_like(expected)
    program = tilenpu.compile(ROOT / f"benchmarks/compile_time/inputs/{name}.mlir")
    program.launch(grid, *inputs, out, *sizes)
    assert_allclose(out, expected, atol=2e-3)


def test_growth_prints_a_factor_for_each_machine(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT)
    benchmark = importlib.import_module("benchmarks.compile_time.__main__")
    benchmark.main(["--only", "growth", "-k", "gathers", "--copies", "1"])
    [row] = (line for line in capsys.readouterr().out.splitlines() if "gathers" in line)
    assert row.count(", x ") == len(benchmark.MACHINES)
